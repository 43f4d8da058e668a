"""Runs one compiler command through ccache, with all that ccache would overlook added to its key.

usage: compile.py COMPILER ARGUMENT...

ccache learns a file's headers from one pass of the compiler, but a GPU compiler makes several. So after an edit to
`dep.h` below, which only the device's pass reads, ccache alone would return the old object file:

    #ifdef __CUDA_ARCH__
    #include "dep.h"
    #endif

It would do the same for a new header that shadows an old one. Here every `#include` counts, whatever guard stands
around it, and so do the names of all files that one could find.

It needs only Python 3.9's standard library. It starts once for each object file, so it avoids pathlib's slow import.
"""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator

_GAP = rb"(?: \s | /\*(?s:.*?)\*/ )*"  # spaces and comments
# Anything that makes the compiler read a file. The group is the file's name, and is empty if a macro gives that.
_INCLUDE = re.compile(
    rb"""
    (?: (?:\#|%:) GAP (?:include(?:_next)?|import|embed)\b    # `#include`; `%:` is another way to write `#`
      | __has_(?:include(?:_next)?|embed) GAP \(
      | \.incbin                                              # in inline assembly, where quotes are escaped
    ) GAP
    (?: \\?["<] ([^">\\\n]+) )?
    """.replace(b"GAP", _GAP),
    re.VERBOSE,
)
# A backslash that joins a line to the next.
_CONTINUATION = re.compile(rb"\\[ \t]*\r?\n")
# The start of the name of a variable that may change what a compiler does, such as NVCC_APPEND_FLAGS.
_COMPILER_VARIABLE = re.compile(
    r"NVCC|HIP|HCC|CUDA|ROCM|GCC|CCC|CPATH|\w+_INCLUDE_PATH|COMPILER_PATH|SOURCE_DATE_EPOCH|LD_|CROSSWARP_INHERITED"
)
# The name of a file or folder that builds make, such as `a.o`. These come and go as the build runs.
_BUILD_PRODUCT = re.compile(
    r".*\.(o|obj|d|a|so[.\d]*|pyc|whl|log|tmp|rsp|ninja|ii|cubin|fatbin)|\.ninja_\w+|CMakeFiles|\.cmake"
)
# An option that a path may follow with no space, as in `-Isrc`.
_INCLUDE_OPTION = re.compile(r"^-(I|isystem|iquote|idirafter|include|imacros)")
_RESPONSE_FILE_OPTIONS = ("--options-file", "-optf")
_OUTPUT_OPTIONS = ("-o", "-MF", "-MT", "--dependency-output")


def possible_paths(arguments: list[str]) -> Iterator[str]:
    """List every word, and part of a word, that may name an input. `-Ia,b` gives `a` and `b` as well as itself."""
    previous = ""
    for word in arguments:
        response_file = ""
        if word.startswith("@"):
            response_file = word[1:]
        elif previous in _RESPONSE_FILE_OPTIONS:
            response_file = word

        if os.path.isfile(response_file):  # it holds more arguments
            with open(response_file, errors="surrogateescape") as stream:
                yield from possible_paths(shlex.split(stream.read()))
        elif previous not in _OUTPUT_OPTIONS:
            yield word
            yield from re.split(r"[,=]", _INCLUDE_OPTION.sub("", word))
        previous = word


def named_paths(workspace: str, arguments: list[str], variables: list[tuple[str, str]]) -> set[str]:
    """Find the workspace's files and folders that the arguments or the variables name."""
    words = list(possible_paths(arguments))
    for _, value in variables:  # a list of options, or of folders
        words += possible_paths(re.split(r"[\s:]+", value))
    paths = set()
    for word in words:
        path = os.path.abspath(word)
        if os.path.exists(word) and path.startswith(workspace + os.sep):
            paths.add(path)
    return paths


def visible_files(folders: set[str]) -> set[str]:
    """List the files in these folders and behind their links. A link to a folder is listed too."""
    found: set[str] = set()
    entered: set[str] = set()
    for folder in sorted(folders):
        for parent, subfolders, names in os.walk(folder, followlinks=True):
            if os.path.islink(parent):
                found.add(parent)
            real_path = os.path.realpath(parent)
            if real_path in entered:  # links can form a loop
                subfolders.clear()
                continue
            entered.add(real_path)
            # os.walk enters those that are left in this list, in its order.
            subfolders[:] = sorted(name for name in subfolders if not _BUILD_PRODUCT.fullmatch(name))
            for name in names:
                if not _BUILD_PRODUCT.fullmatch(name):
                    found.add(os.path.join(parent, name))
    return found


def hash_included(sources: set[str], files: set[str]) -> dict[str, bytes]:
    """Hash the sources, and each of the files that they may include, however indirectly.

    An `#include` is taken to reach every file with that name, in any folder. One whose name is a macro reaches all.
    """
    unreached: dict[bytes, list[str]] = {}
    for path in files:
        name = os.fsencode(os.path.basename(path))
        unreached.setdefault(name, []).append(path)

    hashes = {}
    waiting = list(sources)
    while waiting:
        path = waiting.pop()
        if path in hashes or not os.path.isfile(path):
            continue
        with open(path, "rb") as stream:
            content = stream.read()
        hashes[path] = hashlib.sha256(content).digest()
        for included in _INCLUDE.findall(_CONTINUATION.sub(b"", content)):
            if included:
                names = [os.path.basename(included)]
            else:
                names = list(unreached)
            for name in names:
                waiting += unreached.pop(name, [])
    return hashes


def key(workspace: str, arguments: list[str]) -> str:
    """Hash all that may decide the object file and that ccache doesn't see for itself."""
    variables = sorted((name, value) for name, value in os.environ.items() if _COMPILER_VARIABLE.match(name))
    paths = named_paths(workspace, arguments, variables)
    sources = {path for path in paths if os.path.isfile(path)}
    include_folders = paths - sources
    source_folders = {os.path.dirname(path) for path in sources}
    files = visible_files({os.path.join(workspace, "src"), *include_folders, *source_folders})

    # Every file counts by its name, and those that may be included by their content too.
    hashes = hash_included(sources, files)
    listing = sorted((os.path.relpath(path), hashes.get(path)) for path in files | sources)
    links = sorted((os.path.relpath(path), os.readlink(path)) for path in files if os.path.islink(path))
    # A GPU compiler runs the gcc that it finds on PATH.
    host_compilers = [os.path.realpath(shutil.which(name) or os.sep) for name in ("gcc", "g++")]

    description = ascii((listing, links, variables, host_compilers))
    description = description.replace(workspace, "")  # each job's workspace has another path
    return hashlib.sha256(description.encode()).hexdigest()


def can_cache(compiler: str, workspace: str, cache: str) -> bool:
    """Tell whether ccache is there, and can be trusted with this compiler."""
    # Another cache, or a wrapper of the project's own, could do anything.
    if "ccache" in os.path.basename(compiler) or compiler.startswith(workspace + os.sep):
        return False
    if "$" in cache or "$" in workspace:  # ccache would take it for a variable
        return False
    if not shutil.which("ccache"):
        return False
    return os.path.isfile(compiler) and os.access(cache, os.W_OK)


def main(command: list[str]) -> None:
    tools_folder = os.path.dirname(os.path.abspath(__file__))
    workspace = os.path.dirname(tools_folder)
    cache = os.environ["CROSSWARP_COMPILER_CACHE"]
    compiler = os.path.realpath(shutil.which(command[0]) or command[0])
    if can_cache(compiler, workspace, cache):
        os.environ.update(
            CCACHE_DIR=cache,
            # ccache adds its namespace to its own key.
            CCACHE_NAMESPACE=os.environ["CROSSWARP_COMPILER_KEY"] + key(workspace, command[1:]),
            CCACHE_MAXSIZE=os.environ["CROSSWARP_COMPILER_CACHE_SIZE"],
            CCACHE_TEMPDIR=os.path.join(workspace, "home/.ccache"),
            # These two keep the workspace's path out of ccache's key.
            CCACHE_BASEDIR=workspace,
            CCACHE_NOHASHDIR="1",
            CCACHE_DEPEND="1",
            # By default it would compare the compiler's date, which differs between two installs of one package.
            CCACHE_COMPILERCHECK=f"string:{compiler} {os.path.getsize(compiler)}",
            # It distrusts files that are brand new, and every file has just been copied in.
            CCACHE_SLOPPINESS="include_file_ctime,include_file_mtime",
        )
        command = ["ccache", *command]
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
