"""What CMake files say."""

import re
import shlex

from crosswarp.backends import CUDA, ROCM, Backend
from crosswarp.versions import Version

_WORDS = {CUDA: ("CUDA", "NVIDIA"), ROCM: ("HIP", "ROCM", "AMD")}
_SWITCH = re.compile(r"\boption\s*\(\s*((?:\w+_)?(?:USE|WITH|ENABLE|BUILD)_(CUDA|HIP|ROCM))\s", re.IGNORECASE)
_SETTING = re.compile(r'\bset\s*\(\s*(\w+)\s+"?(\w*)"?\s+CACHE\s+STRING', re.IGNORECASE)


def without_comments(text: str) -> str:
    return re.sub(r'("(?>[^"\\\n]|\\.)*+")|#[^\n]*', lambda match: match[1] or "", text)


def arguments(text: str, backend: Backend) -> str:
    """Those that choose the backend, where the project has a switch or a setting for it."""
    own = _WORDS.get(backend, ())
    found = {name: "ON" if word.upper() in own else "OFF" for name, word in _SWITCH.findall(text)}
    for name, default in _SETTING.findall(text):
        tested = re.findall(rf'\b{name}}}?"?\s+STREQUAL\s+"?(\w+)', text)
        if values := [value for value in (default, *tested) if value.upper() in own]:
            found[name] = values[0]
        elif own and any(value.upper() in words for value in (default, *tested) for words in _WORDS.values()):
            found[name] = own[0].lower() if "".join([default, *tested]).islower() else own[0]
    if backend is ROCM and "hip::device" in text and not re.search(r"LANGUAGES?[^)]*\bHIP|_language\s*\(\s*HIP", text):
        found["CMAKE_CXX_COMPILER"] = "hipcc"  # the way from before CMake knew HIP
    return " ".join(f"-D{name}={value}" for name, value in found.items())


def oldest_cuda(text: str) -> Version | None:
    found = re.findall(r"find_package\s*\(\s*CUDA(?:Toolkit)?\s+([0-9]{1,3}(?:\.[0-9]{1,3})?)", text, re.IGNORECASE)
    return max((Version.parse(number).release for number in found), default=None)


def tools(text: str) -> tuple[str, ...]:
    """CMake 4 refuses a project that asks for less than 3.5."""
    floors = re.findall(r"cmake_minimum_required\s*\(\s*VERSION\s+([0-9]{1,3}\.[0-9]{1,3})", text, re.IGNORECASE)
    return ("cmake<4" if any(Version.parse(floor) < (3, 5) for floor in floors) else "cmake", "ninja")


def commands(text: str, folder: str, *, rocm: bool) -> list[str]:
    options = ["-DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON $CMAKE_ARGS"]
    if rocm:
        options.append('-DCMAKE_HIP_ARCHITECTURES="$PYTORCH_ROCM_ARCH" -DGPU_TARGETS="$PYTORCH_ROCM_ARCH"')
    last = ['cmake --install "$TMPDIR/build" --prefix "$CROSSWARP_OUT"']
    if not re.search(r"\binstall\s*\(\s*TARGETS\b", text, re.IGNORECASE):
        options.append(" ".join(f'-DCMAKE_{kind}_OUTPUT_DIRECTORY="$CROSSWARP_OUT"' for kind in ("LIBRARY", "RUNTIME")))
        last = []
    if re.search(r"\badd_library\s*\(\s*\S+\s+(STATIC|OBJECT)\b", text):  # the audit reads objects, and not archives
        last.append("""(cd "$TMPDIR/build"; find . -path '*.dir/*.o' -exec cp --parents -t "$CROSSWARP_OUT" {} +)""")
    configure = f'cmake -S {shlex.quote(folder)} -B "$TMPDIR/build" -G Ninja {options[0]}'
    return [*" \\\n  ".join([configure, *options[1:]]).split("\n"), 'cmake --build "$TMPDIR/build"', *last]
