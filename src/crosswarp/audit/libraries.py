"""Finds the binaries in the files that a build left, wheels among them."""

import re
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from crosswarp.audit.elf import LOOSE_DEVICE_CODE_REASON, read_elf
from crosswarp.audit.file_range import ELF_MAGIC
from crosswarp.audit.model import Library
from crosswarp.errors import UsageError

_DEVICE_CODE_SUFFIXES = (".cubin", ".ptx", ".fatbin", ".hsaco")
_OTHER_SYSTEMS_SUFFIXES = (".pyd", ".dll", ".dylib")
_MACOS_MAGICS = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")  # Mach-O: 64-bit, and universal
# The content of a `.so` file that only points to another library. It isn't ELF, but it isn't damaged either.
_ALIAS_CONTENT = re.compile(
    rb"""\b(?:INPUT|GROUP)\ *\(    # a linker script: `INPUT(libk.so.1)` or `GROUP ( libk.so.1 )`
       | \A[\w./+-]+\.so[.\d]*\Z   # a zipped symlink, whose whole content is its target: `libk.so.1`""",
    re.VERBOSE,
)
_HEAD_BYTES = 4096  # enough to tell what kind of file it is
_COPY_BUFFER_BYTES = 1 << 20
# What zipfile raises for a damaged archive, an unknown compression or a password.
_DAMAGE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


def is_binary(file: Path) -> bool:
    """Tell whether a file is a wheel or an ELF file, the two kinds that `read_libraries` accepts."""
    with file.open("rb") as stream:
        return file.suffix == ".whl" or stream.read(len(ELF_MAGIC)) == ELF_MAGIC


def read_libraries(file: Path) -> list[Library]:
    """Read a Linux binary, or each binary in a wheel."""
    if not is_binary(file):
        raise UsageError(f"{file} is not a wheel, nor a Linux library, object or executable")
    if file.suffix != ".whl":
        with file.open("rb") as stream:
            return [read_elf(stream, Library(name=str(file)))]
    try:
        return _read_wheel(file)
    except _DAMAGE_ERRORS as error:
        raise UsageError(f"{file} is a damaged wheel: {error}") from None


def _read_wheel(file: Path) -> list[Library]:
    libraries = []
    with zipfile.ZipFile(file) as wheel:
        for member in wheel.infolist():
            with wheel.open(member) as stream:
                library = _read_member(stream, Library(name=member.filename, wheel=str(file)))
            if library:
                libraries.append(library)
    return libraries


def _read_member(stream: IO[bytes], library: Library) -> Library | None:
    """Read one file of a wheel into `library`. None if it is not a binary, nor named like one."""
    head = stream.read(_HEAD_BYTES)
    if head.startswith(ELF_MAGIC):
        # Copy it out, because reading ELF needs seeks, and each seek back in a zip member decompresses it again.
        with tempfile.TemporaryFile() as copy:
            copy.write(head)
            shutil.copyfileobj(stream, copy, _COPY_BUFFER_BYTES)
            copy.flush()
            return read_elf(copy, library)

    name = library.name
    if name.endswith(_DEVICE_CODE_SUFFIXES):
        return replace(library, why_unread=LOOSE_DEVICE_CODE_REASON)
    is_for_macos = name.endswith(".so") and head.startswith(_MACOS_MAGICS)
    if is_for_macos or name.endswith(_OTHER_SYSTEMS_SUFFIXES):
        return replace(library, why_unread="it is not a Linux library")
    if name.endswith(".so") and not _ALIAS_CONTENT.search(head):
        return replace(library, damage="it is empty, or is no library at all")
    return None
