"""What wheels, shared libraries and executables hold and need."""

import os
import re
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import msgspec
from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

from crosswarp.audit.bundles import read_bundles
from crosswarp.audit.fatbin import read_fatbins
from crosswarp.audit.images import FileRange, MalformedError, Unit
from crosswarp.backends.device_code import Format, Image
from crosswarp.errors import UsageError

_ELF = b"\x7fELF"
_SYMBOL = struct.Struct("<IBxH16x")  # name, binding and type, section
_GLOBAL = 1
_DEVICE_MACHINES = ("EM_CUDA", "EM_AMDGPU")
_LOOSE_CODE = (".cubin", ".ptx", ".fatbin", ".hsaco")
_FOREIGN = (".pyd", ".dll", ".dylib")
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
# A linker script, or a symlink that was zipped as its target's name.
_ALIAS = re.compile(rb"\b(?:INPUT|GROUP) *\(|\A[\w./+-]+\.so[.\d]*\Z")


class Library(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    """Its path within the wheel, or as given."""
    wheel: str | None = None
    units: tuple[Unit, ...] = ()
    soname: str | None = None
    needed: tuple[str, ...] = ()
    imports: dict[str, str | None] = {}
    """The symbols that it can't load without, each with its version."""
    exports: frozenset[str] = frozenset()
    executable: bool = False
    damaged: str | None = None
    unread: str | None = None
    """Why its device code, if it has any, is unknown."""

    @property
    def path(self) -> str:
        return f"{self.wheel}/{self.name}" if self.wheel else self.name

    @property
    def is_module(self) -> bool:
        """Whether Python imports it, which keeps its symbols from the libraries that don't link it."""
        return f"PyInit_{Path(self.name).name.partition('.')[0]}" in self.exports

    @property
    def code(self) -> list[Unit]:
        return [unit for unit in self.units if not unit.empty]

    @property
    def loaded(self) -> list[Unit]:
        """The units that the runtime loads: relocatable ones are only kept in case they need linking again."""
        return [unit for unit in self.code if not unit.relocatable] or self.code

    @property
    def images(self) -> set[Image]:
        ptx = {image for unit in self.code for image in unit.images if image.format is Format.PTX}
        return ptx.union(*(unit.images for unit in self.loaded))


def is_binary(file: Path) -> bool:
    """Whether `read_libraries` takes it."""
    with file.open("rb") as stream:
        return file.suffix == ".whl" or stream.read(4) == _ELF


def read_libraries(file: Path) -> list[Library]:
    if not is_binary(file):
        raise UsageError(f"{file} is not a wheel, nor a Linux library, object or executable")
    if file.suffix != ".whl":
        with file.open("rb") as stream:
            return [_read_elf(stream, Library(name=str(file)))]
    try:
        return list(_read_wheel(file))
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise UsageError(f"{file} is a damaged wheel: {error}") from None


def _read_wheel(file: Path) -> Iterator[Library]:
    with zipfile.ZipFile(file) as wheel:
        for member in wheel.infolist():
            library = Library(name=member.filename, wheel=str(file))
            with wheel.open(member) as stream:
                if (magic := stream.read(4)) == _ELF:
                    # ELF is read back to front, and a zip member can only seek by inflating again.
                    with tempfile.TemporaryFile() as copy:
                        copy.write(_ELF)
                        shutil.copyfileobj(stream, copy, 1 << 20)
                        copy.flush()
                        yield _read_elf(copy, library)
                elif member.filename.endswith(_LOOSE_CODE):
                    yield msgspec.structs.replace(library, unread="it is device code outside a library")
                elif member.filename.endswith(_FOREIGN) or (member.filename.endswith(".so") and magic in _MACH_O):
                    yield msgspec.structs.replace(library, unread="it is not a Linux library")
                elif member.filename.endswith(".so") and not _ALIAS.search(magic + stream.read(4096)):
                    yield msgspec.structs.replace(library, damaged="it is empty, or is no library at all")


def _read_elf(stream: IO[bytes], library: Library) -> Library:
    whole = FileRange(stream.fileno(), 0, os.fstat(stream.fileno()).st_size)
    try:
        return _parse(ELFFile(stream), whole, library)
    except MalformedError as error:
        return msgspec.structs.replace(library, damaged=str(error))
    except (ELFError, ConstructError, struct.error, ValueError, OverflowError, OSError, AssertionError):
        return msgspec.structs.replace(library, damaged="it is cut short, or its tables are damaged")


def _parse(elf: ELFFile, whole: FileRange, library: Library) -> Library:
    if elf["e_machine"] in _DEVICE_MACHINES:
        return msgspec.structs.replace(library, unread="it is device code outside a library")
    if elf.elfclass != 64 or not elf.little_endian:
        return msgspec.structs.replace(library, unread="it is not a 64-bit little-endian binary")
    if not elf.num_sections():
        return msgspec.structs.replace(library, unread="its section table was stripped")
    sections: dict[str, Any] = {section.name: section for section in elf.iter_sections()}

    def span(name: str) -> FileRange:
        section = sections.get(name)
        stored = section is not None and section["sh_type"] != "SHT_NOBITS"
        return whole.slice(sections[name]["sh_offset"], sections[name]["sh_size"]) if stored else whole.slice(0, 0)

    def content(name: str) -> bytes:
        return span(name).at(0, whole.size)

    tags = list(sections[".dynamic"].iter_tags()) if span(".dynamic").size else []
    required = sections[".gnu.version_r"].iter_versions() if span(".gnu.version_r").size else ()
    versions = {entry["vna_other"]: entry.name for _, entries in required for entry in entries}
    imports, exports = _symbols(content(".dynsym"), content(".dynstr"), content(".gnu.version"), versions)
    elsewhere = any(name in sections and not span(name).size for name in (".nv_fatbin", ".hip_fatbin"))
    unlinked = any(name.startswith(("__CLANG_OFFLOAD_BUNDLE__hip", ".llvm.offloading")) for name in sections)
    return msgspec.structs.replace(
        library,
        units=(
            *read_fatbins(span(".nv_fatbin")),
            *read_fatbins(span("__nv_relfatbin"), relocatable=True),
            *read_bundles(span(".hip_fatbin")),
        ),
        soname=next((tag.soname for tag in tags if tag.entry.d_tag == "DT_SONAME"), None),
        needed=tuple(tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"),
        imports=imports,
        exports=exports,
        executable=".interp" in sections,
        unread="its device code is stored elsewhere, or not linked yet" if elsewhere or unlinked else None,
    )


def _symbols(
    table: bytes, strings: bytes, version_table: bytes, versions: dict[int, str]
) -> tuple[dict[str, str | None], frozenset[str]]:
    """Unpacked here because pyelftools takes seconds over the 100,000 symbols of a large library."""
    imports, exports = {}, set()
    for index, (start, info, section) in enumerate(_SYMBOL.iter_unpack(table)):
        name = strings[start : strings.index(0, start)].decode(errors="replace")
        if section:
            exports.add(name)
        elif info >> 4 == _GLOBAL:
            imports[name] = versions.get(int.from_bytes(version_table[2 * index : 2 * index + 2], "little") & 0x7FFF)
    return imports, frozenset(exports)
