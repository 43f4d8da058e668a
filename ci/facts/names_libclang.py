"""A pinned libclang, and the calls that its Python bindings lack or make slowly."""

import ctypes
import functools
import re
import subprocess
import sys
from pathlib import Path

from clang import cindex  # type: ignore[import-untyped]
from clang.cindex import Cursor, CursorKind, TranslationUnit  # type: ignore[import-untyped]

from ci.facts import toolkits, wheels
from crosswarp.inside import conda_install

MAJOR = 21
VERSION = "21.1.8"
_KEEP_GOING = 0x200  # after a missing include, which is otherwise the end
_CONTINUE = 1
_UNWANTED = {CursorKind.MACRO_INSTANTIATION.value}


class _RangeList(ctypes.Structure):
    _fields_ = (("count", ctypes.c_uint), ("ranges", ctypes.POINTER(cindex.SourceRange)))


_Visitor = ctypes.CFUNCTYPE(ctypes.c_int, Cursor, Cursor, ctypes.c_void_p)


@functools.cache
def _library() -> ctypes.CDLL:
    folder = wheels.CACHE / f"libclang-{VERSION}"
    with wheels.filling(folder) as scratch:
        if scratch:
            installer = [sys.executable, "-P", conda_install.__file__, str(toolkits.CACHE / "conda")]
            subprocess.run([*installer, str(scratch), f"libclang13={VERSION}"], check=True, stdout=sys.stderr)
    path = str(folder / "lib/libclang.so.13")
    cindex.Config.set_library_file(path)

    # A second handle, so that these signatures don't replace the bindings' own.
    library = ctypes.CDLL(path)
    library.clang_visitChildren.argtypes = [Cursor, _Visitor, ctypes.c_void_p]
    library.clang_getAllSkippedRanges.restype = ctypes.POINTER(_RangeList)
    library.clang_Cursor_getVarDeclInitializer.restype = Cursor
    library.clang_getOverloadedDecl.restype = Cursor
    library.clang_getCString.restype = ctypes.c_char_p
    library.clang_getIncludedFile.restype = cindex.c_object_p
    return library


@functools.cache
def system_flags() -> list[str]:
    """Give the include flags for a pinned standard library, so that this machine's own doesn't matter."""
    command = [str(toolkits.host_compiler()), "-E", "-v", "-x", "c++", "/dev/null"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    searched = log.partition("#include <...>")[2].partition("End of search list")[0]
    folders = [Path(folder).resolve() for folder in re.findall(r"^ (/.*)$", searched, re.MULTILINE)]
    standard_library = [folder for folder in folders if "c++" in folder.parts]
    c_library = [folder for folder in folders if "sysroot" in folder.parts]
    # gcc's intrinsics headers only suit gcc, so clang's take their place.
    flags = ["-nostdinc"]
    for folder in [*standard_library, resource_folder() / "include", *c_library]:
        flags += ["-isystem", str(folder)]
    return flags


def resource_folder() -> Path:
    return toolkits.clang(MAJOR).parent.parent / f"lib/clang/{MAJOR}"


def include_flags(flags: list[str], folders: list[Path]) -> list[str]:
    """Give all the include flags for a compilation with `flags` that also searches `folders`."""
    found = [f"-I{folder}" for folder in folders]
    if "hip" in flags:
        found += ["-isystem", str(resource_folder() / "include/cuda_wrappers")]
    return found + system_flags()


def parse(includes: list[str], flags: list[str], folders: list[Path]) -> TranslationUnit:
    """Parse a file that includes some headers, without the bodies of functions."""
    _library()
    text = "".join(f"#include <{name}>\n" for name in includes)
    options = TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD | TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
    arguments = [*flags, *include_flags(flags, folders), "-w", "-ferror-limit=0"]
    return cindex.Index.create().parse("all.cpp", arguments, [("all.cpp", text)], options | _KEEP_GOING)


def children(parent: Cursor) -> list[Cursor]:
    """List a cursor's children, apart from the uses of macros, of which torch has hundreds of thousands."""
    found = []

    def visit(child: Cursor, _parent: Cursor, _data: None) -> int:
        if child._kind_id not in _UNWANTED:
            child._tu = parent._tu
            found.append(child)
        return _CONTINUE

    _library().clang_visitChildren(parent, _Visitor(visit), None)
    return found


def skipped_ranges(unit: TranslationUnit) -> list[tuple[str, int, int]]:
    """List the file, first line and last line of each stretch that the preprocessor left out."""
    ranges = _library().clang_getAllSkippedRanges(unit).contents
    found = []
    for skipped in ranges.ranges[: ranges.count]:
        start = skipped.start
        if start.file:
            found.append((start.file.name, start.line, skipped.end.line))
    return found


def has_default(parameter: Cursor) -> bool:
    initializer = _library().clang_Cursor_getVarDeclInitializer(parameter)
    return bool(initializer._kind_id != CursorKind.INVALID_FILE.value)


def is_inline_namespace(cursor: Cursor) -> bool:
    return bool(_library().clang_Cursor_isInlineNamespace(cursor))


def is_invalid(cursor: Cursor) -> bool:
    return bool(_library().clang_isInvalidDeclaration(cursor))


def used_declarations(using: Cursor) -> list[Cursor]:
    """List what a using-declaration brings in. That is nothing if it depends on a template argument."""
    overloads = using.referenced
    if overloads is None:
        return []
    found = []
    for index in range(_library().clang_getNumOverloadedDecls(overloads)):
        declaration = _library().clang_getOverloadedDecl(overloads, index)
        declaration._tu = using._tu
        found.append(declaration)
    return found


class _String(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("flags", ctypes.c_uint))


def deprecation_message(cursor: Cursor) -> str | None:
    if cursor.availability != cindex.AvailabilityKind.DEPRECATED:
        return None
    message = _String()
    _library().clang_getCursorPlatformAvailability(cursor, None, ctypes.byref(message), None, None, None, 0)
    text: bytes = _library().clang_getCString(message) or b""
    return text.decode(errors="replace")


def included_file(directive: Cursor) -> str | None:
    """Give the path that an `#include` opened, or None if there is no such file."""
    handle = _library().clang_getIncludedFile(directive)
    return str(cindex.File(handle).name) if handle else None
