"""Signs that a file goes to another compiler than its suffix says: a plain one, NVRTC, clang, or nvcc for HIP."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from crosswarp.preprocessor.bdd import ALWAYS
from crosswarp.preprocessor.doubts import Doubt
from crosswarp.preprocessor.macro_state import Site, Special
from crosswarp.sources import files
from crosswarp.sources.build_scripts import Script, is_among, source_globs
from crosswarp.words import shown

if TYPE_CHECKING:
    from crosswarp.preprocessor.project import Project

_DEVICE = (".cu", ".hip")
_HIP_MACROS = ("HIP_VERSION", "HIP_VERSION_MAJOR", "HIP_VERSION_MINOR")


class _Compiler(NamedTuple):
    name: str
    lacks: tuple[str, ...]
    """Macros that may be undefined under it, though nvcc, hipcc, their headers or the build would define them."""
    in_sources: tuple[bytes, ...]
    """Patterns for a directive that shows a file to be written for it."""
    in_scripts: tuple[str, ...] = ()
    """Patterns for a build script's choice of it."""
    adds: tuple[str, ...] = ()
    """Macros that it may define on another backend than theirs."""


_RUN_TIME = _Compiler(
    "NVRTC or hipRTC",
    lacks=(
        *("CUDA_VERSION", "CUDART_VERSION", "__NVCC__", *_HIP_MACROS, "ROCM_VERSION", "TORCH_HIP_VERSION", "USE_ROCM"),
        *("ROCM_VERSION_MAJOR", "ROCM_VERSION_MINOR", "TORCH_VERSION_MAJOR", "TORCH_VERSION_MINOR"),
    ),
    in_sources=(rb"CC_RTC__\b",),
)
_COMPILERS = (
    _RUN_TIME,
    _Compiler(
        "clang's CUDA mode",
        lacks=("__CUDACC_VER_MAJOR__", "__CUDACC_VER_MINOR__", "__NVCC__", "__CUDA_ARCH_LIST__"),
        in_sources=(rb"__CUDA__\b", rb"__clang__\)? *&& *defined[ (]*__CUDA(?:CC|_ARCH)__"),
        in_scripts=(
            r"--(?:cuda-gpu-arch|cuda-path|offload-arch=sm_)",
            r"""-x[\s"',]*cuda\b""",
            r"CUDA(?:_COMPILER(?:_ID)?|CXX)\b.{0,60}[Cc]lang",
            r"cuda(?:_clang|:compiler=clang)",
        ),
    ),
    _Compiler(
        "HIP on NVIDIA or a CPU",
        lacks=(*_HIP_MACROS, "__HIP__", "__HIP_DEVICE_COMPILE__", "__HIP_PLATFORM_AMD__"),
        adds=(*_HIP_MACROS, "__HIPCC__", "__HIP_DEVICE_COMPILE__"),
        in_sources=(rb"__HIP_(?:PLATFORM_NV(?:IDIA|CC)|CPU_RT)__\b",),
        in_scripts=(r"HIP_PLATFORM(?:_NV(?:IDIA|CC)|\b.{0,20}\b(?:nvidia|nvcc)\b)", r"hip_cpu_rt"),
    ),
)

_OTHER_LANGUAGE = [
    re.compile(r"""LANGUAGE(?<!_LANGUAGE)\s+"?(?:CXX|C|\$\{\w+\})(?![\w])"""),
    re.compile(r"""-(?<!\w-)(?:x|-x|-language)[\s="',;]*(?:c\+\+|c)(?![\w+-])"""),
    re.compile(r"/T[Pp]\b"),
    re.compile(r"CXX_SOURCE_FILE_EXTENSIONS"),
]
_AS_CUDA = [re.compile(r'LANGUAGE(?<!_LANGUAGE)\s+"?CUDA\b'), re.compile(r"""-(?<!\w-)x[\s="',;]*cu\b""")]
_PROBE = re.compile(r"""/dev/null|[\s"']-(?:["']|\s|$)""")
_DEVICE_SUFFIX = re.compile(r"\.(?:cu|hip)\b")
_CXX_SUFFIX = re.compile(r"\.(?:cpp|cxx|cc|c)\b(?![.(])")
_COPY = re.compile(
    r"(?i)\b(?:cp|ln|mv|cat|sed|link|rename|replace|with_suffix|configure_file|(?:pat)?subst)\b|copy|symlink|create_link"
    r"|\.cu=%?\.c|\.c\w*\s*:\s*\S+\.(?:cu|hip)\b"
)
_WRITTEN_INCLUDE = re.compile(r"#include.*\.(?:cu|hip)\b")
_LOADERS = ("nvrtc", "hiprtc", "jitify", "rawkernel", "rawmodule", "cuda.core", "_compile_kernel")
_READS_A_FILE = re.compile(r"\bopen\(|read_(?:text|bytes)|Path\(|os\.path|#include|[Ll]oad\w*\(|[Cc]ompile\w*\(")
_EXTENSION_BUILD = re.compile(r"\bsetup\(|Extension\(")
_NO_CODE = re.compile(r"#\s*include.*|(?<!\S)(?://.*|/\*(?s:.*?)\*/)")
_STRING = re.compile(r""""[^"\n]*"|'[^'\n]*'""")


class Compilers:
    def __init__(self, project: "Project", scripts: list[Script]) -> None:
        self._project, self._scripts = project, scripts

    def doubts(self, path: str) -> Iterator[Doubt]:
        """Yield at most one doubt for each compiler that may get this file."""
        if path.endswith(_DEVICE):
            reasons = [reason for globs, reason in self._as_another_language if is_among(path, globs)]
            reasons += self._links.get(path, [])
            if reasons:
                yield Doubt(reasons[0], any_compiler=True)
        graph = self._project.includes
        for compiler, meant in self._meant_for.items():
            for source, sign in meant.items():
                if source in ("*", path):
                    yield self._doubt(compiler, f"the file may be compiled with {compiler.name} ({sign})")
                    break
                if graph.reach([source]) & graph.bits([path]):
                    includer = shown(source)
                    yield self._doubt(compiler, f"{includer} includes the file, and is for {compiler.name} ({sign})")
                    break

    def _doubt(self, compiler: _Compiler, reason: str) -> Doubt:
        macros = self._project.macros
        lacks = compiler.lacks
        if compiler is _RUN_TIME:  # the build's flags don't reach it
            lacks += tuple(sorted(macros.listed | {name for name in macros.version_names if not macros[name].backend}))
        sites = [(name, Site("", 0, ALWAYS, Special.UNDEFINED)) for name in lacks]
        sites += [(name, Site("", 0, ALWAYS, Special.UNKNOWN)) for name in compiler.adds]
        doubt = Doubt(reason, sites=tuple(sites))
        if not compiler.adds:
            return doubt
        hip_headers = frozenset(macros["HIP_VERSION"].headers)
        return replace(doubt, any_compiler=True, stand_ins=hip_headers)

    @cached_property
    def _as_another_language(self) -> list[tuple[list[str], str]]:
        """The globs of the `.cu` and `.hip` files that a script gives to another compiler, each with the reason."""
        found = []
        for script in self._scripts:
            for offset in _offsets(script, _OTHER_LANGUAGE):
                globs = script.sources(offset)
                start, end = script.statement(offset)
                # `c++ -x c++ -E /dev/null` only asks the compiler about itself.
                if globs or not _PROBE.search(script.text, start, end):
                    found.append((globs or ["*"], f"{script.place(offset)} may compile the file as C++"))
            for offset in _offsets(script, _AS_CUDA):
                globs = [glob for glob in script.sources(offset) if glob.endswith(".hip")]
                found.append((globs, f"{script.place(offset)} may compile the file as CUDA"))
            for match in _WRITTEN_INCLUDE.finditer(script.text):
                found.append((source_globs(match[0]), f"{script.place(match.start())} includes it in another file"))
            found += _copies(script)
        return found

    @cached_property
    def _links(self) -> dict[str, list[str]]:
        """For each file, the symlinks that give it another suffix."""
        root = self._project.root
        found: dict[str, list[str]] = {}
        for link in self._project.hidden.links:
            target = os.path.relpath(os.path.realpath(root / link), root)
            if posixpath.splitext(link)[1] != posixpath.splitext(target)[1] and link.endswith(files.C_FAMILY):
                reason = f"{shown(link)} is a link to the file, so another compiler may get it"
                found.setdefault(target, []).append(reason)
        return found

    @cached_property
    def _meant_for(self) -> dict[_Compiler, dict[str, str]]:
        """For each compiler, the files that are meant for it, each with the sign. `*` is every file."""
        index = self._project.index
        found: dict[_Compiler, dict[str, str]] = {}
        for compiler in _COMPILERS:
            meant = found[compiler] = {}
            for pattern in compiler.in_sources:
                for path, word in index.search(pattern):
                    meant.setdefault(path, f"{shown(path)} tests {word}")
            patterns = [re.compile(pattern) for pattern in compiler.in_scripts]
            for script in self._scripts:
                for offset in _offsets(script, patterns):
                    for path in self._named(script.sources(offset) or ["*"]):
                        meant.setdefault(path, f"see {script.place(offset)}")
        for loader, path in self._loaded_at_run_time():
            found[_RUN_TIME].setdefault(path, f"{shown(loader)} names it")
        return found

    def _named(self, globs: list[str]) -> list[str]:
        if "*" in globs:
            return ["*"]
        return [path for path in self._project.index.lines if is_among(path, globs)]

    def _loaded_at_run_time(self) -> Iterator[tuple[str, str]]:
        """Yield each program that may compile a source file at run time, with that file."""
        project = self._project
        loaders = [script for script in self._scripts if _is_python_loader(script)]
        in_c = {path for path, _ in project.index.search(rb"rtc\.h") + project.index.search(rb"jitify")}
        if in_c:
            # The file's name may be given to a wrapper, far from the call to the compiler.
            for path in sorted(in_c | project.index.naming_kernels):
                text = project.read_or_skip(path).decode("latin-1")
                loaders.append(Script(path, _NO_CODE.sub("", text)))
        for loader in loaders:
            # A sentence that mentions a file is a message, not a path.
            strings = " ".join(text for text in _STRING.findall(loader.text) if text.count(" ") < 2)
            globs = set(source_globs(strings))
            names = {glob for glob in globs if "*" not in glob}
            for name in sorted(names):
                for path in project.includes.by_name.get(name, ()):
                    yield loader.path, path
            # A computed name stands for the kernels beside the program, and in the folders that it names.
            computed = [glob for glob in globs - names if glob.endswith((*_DEVICE, ".cuh"))]
            if not computed:
                continue
            words = set(re.findall(r"[\w-]+", strings))
            for path in self._named(computed):
                folder = posixpath.dirname(path)
                if folder == posixpath.dirname(loader.path) or posixpath.basename(folder) in words:
                    yield loader.path, path


def _is_python_loader(script: Script) -> bool:
    if not script.path.endswith(".py"):
        return False
    lowered = script.text.lower()
    if not any(word in lowered for word in _LOADERS):
        return False
    # A table of names may list NVRTC's in strings, and never call it.
    code = _STRING.sub("", lowered)
    if not any(word in code for word in _LOADERS):
        return False
    # A setup.py names its sources, and may link to NVRTC, without giving them to it.
    return bool(_READS_A_FILE.search(script.text)) and not _EXTENSION_BUILD.search(script.text)


def _offsets(script: Script, patterns: Iterable[re.Pattern[str]]) -> list[int]:
    return [match.start() for pattern in patterns for match in pattern.finditer(script.text)]


def _copies(script: Script) -> Iterator[tuple[list[str], str]]:
    """Yield the files that a script copies, links or renames to a C++ name."""
    if not _DEVICE_SUFFIX.search(script.text):
        return
    end = 0
    for match in _CXX_SUFFIX.finditer(script.text):
        if match.start() < end:
            continue
        start, end = script.statement(match.start())
        # A list of sources may well have a copy.cu.
        statement = re.sub(r"\w+(?=\.(?:cu|hip|c)\w*\b)", "_", script.text[start:end])
        if not _COPY.search(statement):
            continue
        # Where the statement names only the new suffix, the old one is elsewhere in the script.
        globs = script.sources(match.start())
        if set(globs) <= {"*.cpp", "*.cxx", "*.cc", "*.c"}:
            globs = source_globs(script.text)
        yield globs, f"{script.place(match.start())} may copy the file to a C++ name"
