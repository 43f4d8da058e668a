"""Runs one compiler command through ccache, with all that ccache would overlook added to its key.

ccache learns a file's headers from one pass of the compiler, so an edit that only another pass sees is a stale hit,
and so is a new header that shadows an old one. Here every `#include` counts, whatever guard stands around it.
It needs only Python 3.9's standard library.
"""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator

_GAP = rb"(?:\s|/\*(?s:.*?)\*/)*"
_INCLUDE = re.compile(
    rb"(?:(?:#|%:)" + _GAP + rb"(?:include(?:_next)?|import|embed)\b|__has_(?:include(?:_next)?|embed)" + _GAP + rb"\("
    rb"|\.incbin)" + _GAP + rb"""(?:\\?["<]([^">\\\n]+))?"""
)
_SETTINGS = re.compile(
    r"NVCC|HIP|HCC|CUDA|ROCM|GCC|CCC|CPATH|\w+_INCLUDE_PATH|COMPILER_PATH|SOURCE_DATE_EPOCH|LD_|CROSSWARP_INHERITED"
)
_PRODUCTS = re.compile(
    r".*\.(o|obj|d|a|so[.\d]*|pyc|whl|log|tmp|rsp|ninja|ii|cubin|fatbin)|\.ninja_\w+|CMakeFiles|\.cmake"
)


def expanded(arguments: list[str]) -> Iterator[str]:
    """With the words of response files, and with `-Ia,b` and `--x=y` taken apart."""
    for before, word in zip(["", *arguments], arguments):  # noqa: B905
        listing = word[1:] if word.startswith("@") else word if before in ("--options-file", "-optf") else ""
        if os.path.isfile(listing):
            with open(listing, errors="surrogateescape") as stream:
                yield from expanded(shlex.split(stream.read()))
        elif before not in ("-o", "-MF", "-MT", "--dependency-output"):
            yield word
            yield from re.split(r"[,=]", re.sub(r"^-(I|isystem|iquote|idirafter|include|imacros)", "", word))


def visible_files(folders: set[str]) -> set[str]:
    """List the files in these folders and behind their links. A link to a folder is listed too."""
    found: set[str] = set()
    entered: set[str] = set()
    for folder in sorted(folders):
        for parent, children, names in os.walk(folder, followlinks=True):
            if os.path.islink(parent):
                found.add(parent)
            real = os.path.realpath(parent)
            if real in entered:
                children.clear()
                continue
            entered.add(real)
            children[:] = sorted(name for name in children if not _PRODUCTS.fullmatch(name))
            found.update(os.path.join(parent, name) for name in names if not _PRODUCTS.fullmatch(name))
    return found


def reachable(sources: set[str], files: set[str]) -> dict[str, bytes]:
    """An include reaches every file of that name, and one whose name is a macro reaches them all."""
    by_name: dict[bytes, list[str]] = {}
    for path in files:
        by_name.setdefault(os.fsencode(os.path.basename(path)), []).append(path)
    digests = {}
    waiting = list(sources)
    while waiting:
        if (path := waiting.pop()) in digests or not os.path.isfile(path):
            continue
        with open(path, "rb") as stream:
            content = stream.read()
        digests[path] = hashlib.sha256(content).digest()
        for name in _INCLUDE.findall(re.sub(rb"\\[ \t]*\r?\n", b"", content)):
            for key in [name.rpartition(b"/")[2]] if name else list(by_name):
                waiting += by_name.pop(key, [])
    return digests


def key(workspace: str, arguments: list[str]) -> str:
    settings = sorted((name, value) for name, value in os.environ.items() if _SETTINGS.match(name))
    words = [*expanded(arguments), *(word for _, value in settings for word in expanded(re.split(r"[\s:]+", value)))]
    paths = {os.path.abspath(word) for word in words if word and os.path.exists(word)}
    paths = {path for path in paths if path.startswith(workspace + os.sep)}
    sources = {path for path in paths if os.path.isfile(path)}
    files = visible_files({os.path.join(workspace, "src"), *(paths - sources), *map(os.path.dirname, sources)})
    digests = reachable(sources, files)
    listing = sorted((os.path.relpath(path), digests.get(path)) for path in files | sources)
    links = sorted((os.path.relpath(path), os.readlink(path)) for path in files if os.path.islink(path))
    host = [os.path.realpath(shutil.which(name) or os.sep) for name in ("gcc", "g++")]
    return hashlib.sha256(ascii((listing, links, settings, host)).replace(workspace, "").encode()).hexdigest()


def main(command: list[str]) -> None:
    workspace = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    folder = os.environ["CROSSWARP_COMPILER_CACHE"]
    compiler = os.path.realpath(shutil.which(command[0]) or command[0])
    # Another cache, or a wrapper of the project's own, could do anything.
    plain = "ccache" not in os.path.basename(compiler) and not compiler.startswith(workspace + os.sep)
    plain &= "$" not in folder + workspace  # ccache would expand it
    if plain and os.path.isfile(compiler) and shutil.which("ccache") and os.access(folder, os.W_OK):
        settings = {
            "DIR": folder,
            "NAMESPACE": os.environ["CROSSWARP_COMPILER_KEY"] + key(workspace, command[1:]),
            "MAXSIZE": os.environ["CROSSWARP_COMPILER_CACHE_SIZE"],
            "TEMPDIR": os.path.join(workspace, "home/.ccache"),
            "BASEDIR": workspace,
            "NOHASHDIR": "1",
            "DEPEND": "1",
            "COMPILERCHECK": f"string:{compiler} {os.path.getsize(compiler)}",
            "SLOPPINESS": "include_file_ctime,include_file_mtime",  # every file has just been copied in
        }
        os.environ.update({f"CCACHE_{name}": value for name, value in settings.items()})
        command = ["ccache", *command]
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
