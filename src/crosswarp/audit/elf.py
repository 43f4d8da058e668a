"""Reads one Linux binary: its device code, the libraries that it needs, and its symbols."""

import os
import struct
from typing import IO, Any

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile
from msgspec.structs import replace

from crosswarp.audit.bundles import read_bundles
from crosswarp.audit.fatbin import read_fatbins
from crosswarp.audit.file_range import FileRange, MalformedError
from crosswarp.audit.model import Library

LOOSE_DEVICE_CODE = "it is device code outside a library"

_DEVICE_MACHINES = ("EM_CUDA", "EM_AMDGPU")
# How the names of sections start whose device code still awaits a device link.
_UNLINKED_SECTIONS = ("__CLANG_OFFLOAD_BUNDLE__hip", ".llvm.offloading")
# What pyelftools and struct raise for a damaged file.
_DAMAGE = (ELFError, ConstructError, struct.error, ValueError, OverflowError, OSError, AssertionError)

_SYMBOL = struct.Struct("<IBxH16x")  # where its name starts, binding and type, section
_GLOBAL_BINDING = 1  # as against a weak symbol, which may stay undefined
_VERSION_BYTES = 2
_VERSION_NUMBER_MASK = 0x7FFF  # the top bit marks a hidden version


def read_elf(stream: IO[bytes], library: Library) -> Library:
    """Fill in `library`, which has only its name so far. Damage is recorded in it, and never raised."""
    whole = FileRange(stream.fileno(), 0, os.fstat(stream.fileno()).st_size)
    try:
        return _read(ELFFile(stream), whole, library)
    except MalformedError as error:
        return replace(library, damaged=str(error))
    except _DAMAGE:
        return replace(library, damaged="it is cut short, or its tables are damaged")


class _Sections:
    """A binary's sections, by name."""

    def __init__(self, elf: ELFFile, whole: FileRange) -> None:
        self.by_name: dict[str, Any] = {section.name: section for section in elf.iter_sections()}
        self._whole = whole

    def range(self, name: str) -> FileRange:
        """Find a section's bytes. The range is empty if the file has no such section, or doesn't store it."""
        section = self.by_name.get(name)
        if section is None or section["sh_type"] == "SHT_NOBITS":
            return self._whole.slice(0, 0)
        return self._whole.slice(section["sh_offset"], section["sh_size"])

    def is_stored(self, name: str) -> bool:
        return self.range(name).size > 0

    def content(self, name: str) -> bytes:
        return self.range(name).read(self._whole.size)


def _read(elf: ELFFile, whole: FileRange, library: Library) -> Library:
    if elf["e_machine"] in _DEVICE_MACHINES:
        return replace(library, unread=LOOSE_DEVICE_CODE)
    if elf.elfclass != 64 or not elf.little_endian:
        return replace(library, unread="it is not a 64-bit little-endian binary")
    if not elf.num_sections():
        return replace(library, unread="its section table was stripped")

    sections = _Sections(elf, whole)
    soname, needed = _soname_and_needed(sections)
    imports, exports = _imports_and_exports(sections)
    units = (
        *read_fatbins(sections.range(".nv_fatbin")),
        *read_fatbins(sections.range("__nv_relfatbin"), relocatable=True),
        *read_bundles(sections.range(".hip_fatbin")),
    )
    return replace(
        library,
        units=units,
        soname=soname,
        needed=needed,
        imports=imports,
        exports=exports,
        executable=".interp" in sections.by_name,
        unread=_why_code_is_unread(sections),
    )


def _why_code_is_unread(sections: _Sections) -> str | None:
    """Say why the binary has device code that was not read, if it has."""
    for name in sections.by_name:
        is_elsewhere = name in (".nv_fatbin", ".hip_fatbin") and not sections.is_stored(name)
        if is_elsewhere or name.startswith(_UNLINKED_SECTIONS):
            return "its device code is stored elsewhere, or not linked yet"
    return None


def _soname_and_needed(sections: _Sections) -> tuple[str | None, tuple[str, ...]]:
    """Read the name by which others link the library, and the names of those that it links."""
    soname = None
    needed = []
    if sections.is_stored(".dynamic"):
        for tag in sections.by_name[".dynamic"].iter_tags():
            if tag.entry.d_tag == "DT_SONAME":
                soname = tag.soname
            elif tag.entry.d_tag == "DT_NEEDED":
                needed.append(tag.needed)
    return soname, tuple(needed)


def _imports_and_exports(sections: _Sections) -> tuple[dict[str, str | None], frozenset[str]]:
    """Read the dynamic symbols. They are unpacked here because pyelftools takes seconds over 100,000 of them."""
    names = sections.content(".dynstr")
    version_numbers = sections.content(".gnu.version")  # one for each symbol
    version_names = _version_names(sections)
    imports = {}
    exports = set()
    for index, (name_start, info, section) in enumerate(_SYMBOL.iter_unpack(sections.content(".dynsym"))):
        name = names[name_start : names.index(b"\0", name_start)].decode(errors="replace")
        binding = info >> 4
        if section:
            exports.add(name)
        elif binding == _GLOBAL_BINDING:
            at = index * _VERSION_BYTES
            number = int.from_bytes(version_numbers[at : at + _VERSION_BYTES], "little")
            imports[name] = version_names.get(number & _VERSION_NUMBER_MASK)
    return imports, frozenset(exports)


def _version_names(sections: _Sections) -> dict[int, str]:
    """Map the number of each version that the binary requires to its name, such as GLIBCXX_3.4.32."""
    names = {}
    if sections.is_stored(".gnu.version_r"):
        for _, versions in sections.by_name[".gnu.version_r"].iter_versions():
            for version in versions:
                names[version["vna_other"]] = version.name
    return names
