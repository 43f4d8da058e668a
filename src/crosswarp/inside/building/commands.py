"""Reads the command lines of compilers.

A *driver* is the program that a build calls, such as g++, nvcc or hipcc. It starts a *front end* for each pass over a
source file: gcc's `cc1plus`, or `clang -cc1`. A front end's arguments are plain, and hold every flag that applies,
whichever script, response file or variable it came from.
"""

from __future__ import annotations

import os
import re
import shlex
from functools import cache

REAL_SUFFIX = ".real"
"""It ends the name of a compiler that has a wrapper."""
OUTPUT_OPTIONS = ("-o", "--output-file", "-MF", "-MT", "-MQ", "--dependency-output")
"""The options whose value names an output."""

# `gcc`, `g++-12`, `x86_64-conda-linux-gnu-cc`, `hipcc.bin`
_DRIVER = re.compile(
    r"(?:.+-)?(?:gcc|g\+\+|cc|c\+\+|(?:amd)?clang(?:\+\+)?|nvcc|hipcc)(?:-[\d.]+)?(?:\.bin|\.pl|\.real)?"
)
# nvcc's options for a response file: a file with more arguments. gcc's form is `@FILE`.
_RESPONSE_FILE_OPTIONS = ("--options-file", "-optf")
_PREPROCESS_ONLY_OPTIONS = {"-E", "--preprocess", "-M", "-MM", "--generate-dependencies"}
_INCLUDE_FOLDER_OPTIONS = ("-I", "-isystem", "-iquote", "-idirafter")
_LANGUAGE_BY_SUFFIX = {".c": "c", ".cu": "cuda", ".hip": "hip", ".cc": "c++", ".cpp": "c++", ".cxx": "c++"}
# CMake and Meson try the compiler out in these folders.
_PROBE_FOLDER = re.compile(r"/(?:CMakeFiles/(?:CMakeScratch|CMakeTmp|[^/]+/CompilerId\w+)|meson-private)(?:/|$)")


def is_driver(path: str) -> bool:
    return bool(_DRIVER.fullmatch(os.path.basename(path)))


@cache
def is_wrapper(path: str) -> bool:
    """Tell whether inside/wrap_compiler.py has put its script in a compiler's place."""
    return os.path.exists(os.path.realpath(path) + REAL_SUFFIX)


def is_front_end(arguments: list[str]) -> bool:
    """Tell whether a program may read sources. clang's driver may be its own front end, if it has only one pass."""
    name = os.path.basename(arguments[0])
    return name in ("cc1", "cc1plus") or arguments[1:2] == ["-cc1"] or ("clang" in name and is_driver(name))


def is_probe_folder(folder: str) -> bool:
    return bool(_PROBE_FOLDER.search(folder))


def only_preprocesses(arguments: list[str]) -> bool:
    previous = ""
    for word in arguments:
        if word in _PREPROCESS_ONLY_OPTIONS and previous not in ("-Xlinker", "--linker-options"):
            return True
        previous = word
    return False


def with_response_files(arguments: list[str], folder: str, files_read: list[str] | None = None) -> list[str]:
    """Replace each response file by the arguments in it, and add it to `files_read`. An unreadable one stays."""
    expanded: list[str] = []
    for word in _with_separate_response_files(arguments):
        follows_option = bool(expanded) and expanded[-1] in _RESPONSE_FILE_OPTIONS
        if not follows_option and not word.startswith("@"):
            expanded.append(word)
            continue
        path = os.path.join(folder, word.removeprefix("@"))
        try:
            with open(path, errors="surrogateescape") as stream:
                content = shlex.split(stream.read())
        except (OSError, ValueError):
            expanded.append(word)
            continue
        if follows_option:
            expanded.pop()
        if files_read is not None:
            files_read.append(os.path.realpath(path))
        expanded += with_response_files(content, folder, files_read)
    return expanded


def _with_separate_response_files(arguments: list[str]) -> list[str]:
    """Write nvcc's `--options-file=a` as two words."""
    words = []
    for word in arguments:
        option, has_value, value = word.partition("=")
        if has_value and option in _RESPONSE_FILE_OPTIONS:
            words += [option, value]
        else:
            words.append(word)
    return words


def option_values(arguments: list[str], options: tuple[str, ...]) -> list[tuple[str, str]]:
    """List the uses of these options in order, each with its value, whether written `-I a` or `-Ia`."""
    found = []
    words = iter(arguments)
    for word in words:
        if word in options:
            found.append((word, next(words, "")))
            continue
        for option in options:
            if word.startswith(option):
                found.append((option, word.removeprefix(option)))
    return found


def last_value(arguments: list[str], option: str) -> str | None:
    """Give the word after the last use of an option."""
    value = None
    for index, word in enumerate(arguments[:-1]):
        if word == option:
            value = arguments[index + 1]
    return value


def macros(arguments: list[str]) -> dict[str, str | None]:
    """Give the macros that a front end's `-D` and `-U` leave defined. A function-like one has the value None."""
    defined: dict[str, str | None] = {}
    words = []
    for word in arguments:  # only clang's driver, as its own front end, still has the form `-Wp,-DNAME`
        words += word.split(",") if word.startswith("-Wp,") else [word]
    for option, text in option_values(words, ("-D", "-U")):
        head, has_value, value = text.partition("=")
        name, has_parameters, _ = head.partition("(")
        if option == "-U":
            defined.pop(name, None)
        elif has_parameters:
            defined[name] = None
        else:
            defined[name] = value if has_value else "1"
    return defined


def include_folders(arguments: list[str]) -> list[str]:
    return [folder for _, folder in option_values(arguments, _INCLUDE_FOLDER_OPTIONS)]


def language(arguments: list[str], source: str) -> str:
    """Name a front end's language: `c`, `c++`, `cuda` (for nvcc), `hip`, or else clang's own name for it."""
    name = os.path.basename(arguments[0])
    if name == "cc1":
        return "c"
    if name == "cc1plus":
        return "cuda" if {"__NVCC__", "__CUDACC__"} <= macros(arguments).keys() else "c++"
    chosen = last_value(arguments, "-x")
    if chosen is None:  # a driver that is its own front end goes by the suffix
        chosen = _LANGUAGE_BY_SUFFIX.get(os.path.splitext(source)[1], "unknown")
    if chosen == "cuda":
        return "cuda" if "__NVCC__" in macros(arguments) else "clang-cuda"
    if chosen == "c++" and {"__NVCC__", "__CUDACC__"} <= macros(arguments).keys():  # nvcc, with clang for the host
        return "cuda"
    return chosen.removesuffix("-header")


def arch(arguments: list[str]) -> str | None:
    """Name the GPU arch of a front end's pass, such as `sm_90a`. None for a pass that makes host code."""
    if "-fcuda-is-device" in arguments:
        return last_value(arguments, "-target-cpu") or "unknown"
    if "--cuda-device-only" in arguments or "--offload-device-only" in arguments:
        chosen = option_values(arguments, ("--offload-arch=", "--cuda-gpu-arch="))
        return chosen[-1][1] if chosen else "unknown"
    defined = macros(arguments)
    number = defined.get("__CUDA_ARCH__")
    if not number or "__NVCC__" not in defined:
        return None
    name = f"sm_{number.removesuffix('0')}"
    if "__CUDA_ARCH_SPECIFIC__" in defined or any(macro.startswith("__CUDA_ARCH_FEAT_") for macro in defined):
        return f"{name}a"
    if "__CUDA_ARCH_FAMILY_SPECIFIC__" in defined:
        return f"{name}f"
    return name
