"""nvcc's fat binaries. The format is not published: the tests hold this reader against nvcc and cuobjdump."""

import re
import struct
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import lz4.block  # type: ignore[import-untyped]
import zstandard

from crosswarp.audit.images import SMALL, FileRange, MalformedError, Unit
from crosswarp.backends.device_code import Format, Image

_MAGIC = 0xBA55ED50
_HEADER = struct.Struct("<I2xHQ")  # magic, header size, size of the entries
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")  # kind, header size, stored size, packed size, arch, flags, unpacked size
_KINDS = {1: Format.PTX, 2: Format.SASS, 8: Format.LTO}
_LZ4, _ZSTD, _ARCH_SPECIFIC, _FAMILY_SPECIFIC = 0x2000, 0x8000, 0x100000, 0x200000
# A cubin names its virtual arch in the ELF header's flags or, from ABI version 8, in the note .note.nv.cuinfo.
_CUBIN = struct.Struct("<8xB39x2xB")  # ABI version, third byte of the flags
_CUINFO = re.compile(rb"\xe8\x03\0\0NVIDIA Corp\0..(..)", re.DOTALL)
_ELF = b"\x7fELF"
_LZ4_BEST_RATIO = 255
_FUNCTION = {Format.SASS: re.compile(rb"\.text\.\w"), Format.PTX: re.compile(rb"\.entry\b|\.func\b")}


def read_fatbins(section: FileRange, *, relocatable: bool = False) -> Iterator[Unit]:
    offset = section.skip_padding(0)
    while offset < section.size:
        magic, header_size, size = section.unpack(_HEADER, offset)
        if magic != _MAGIC or header_size < _HEADER.size:
            raise MalformedError("its CUDA section holds something other than a fat binary")
        yield _unit(section.slice(offset + header_size, size), relocatable)
        offset = section.skip_padding(offset + header_size + size)


def _unit(entries: FileRange, relocatable: bool) -> Unit:
    images, empty, offset = [], True, 0
    while offset < entries.size:
        kind, header_size, stored, packed, arch, flags, unpacked = entries.unpack(_ENTRY, offset)
        if header_size < _ENTRY.size:
            raise MalformedError("a fat binary's entry is too short")
        payload = entries.slice(offset + header_size, stored)
        offset += header_size + stored
        if form := _KINDS.get(kind):
            suffix = "a" if flags & _ARCH_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else ""
            code = _Code(form, payload, flags, packed, unpacked)
            virtual = code.virtual_arch()
            compiled_as = f"sm_{virtual}" if virtual and virtual < arch else ""
            images.append(Image(form, f"sm_{arch}{suffix}", compiled_as))
            empty = empty and code.is_empty()
    return Unit(tuple(images), empty, relocatable)


class _Code(NamedTuple):
    """One image as it is stored, compressed or not."""

    form: Format
    payload: FileRange
    flags: int
    packed: int
    unpacked: int

    def chunks(self) -> Iterator[bytes]:
        """Unpack it a piece at a time, so that a reader can stop early."""
        stored = self.payload.slice(0, self.packed or self.payload.size)
        try:
            if self.flags & _LZ4:
                size = min(self.unpacked, _LZ4_BEST_RATIO * stored.size)
                yield lz4.block.decompress(stored.read(stored.size), uncompressed_size=size)
            elif self.flags & _ZSTD:
                yield from zstandard.ZstdDecompressor().read_to_iter(stored, write_size=SMALL)
            else:
                yield from iter(stored.read, b"")
        except (lz4.block.LZ4BlockError, zstandard.ZstdError) as error:
            raise MalformedError(f"a compressed {self.form} image is damaged") from error

    def is_empty(self) -> bool:
        if self.form not in _FUNCTION or max(self.payload.size, self.unpacked) > SMALL:
            return False
        code = next(self.chunks(), b"")
        # Code in a wrapping that we don't know is still code.
        legible = code.startswith(_ELF) or b".version" in code
        return legible and not _FUNCTION[self.form].search(code)

    def virtual_arch(self) -> int | None:
        """Read the N of the `compute_N` that SASS was made from, if it says."""
        if self.form is not Format.SASS:
            return None
        chunks = self.chunks()
        head = next(chunks, b"")
        if not head.startswith(_ELF) or len(head) < _CUBIN.size:
            return None
        abi, in_flags = _CUBIN.unpack_from(head)
        if abi < 8:
            return int(in_flags)
        window = b""
        for chunk in chain([head], chunks):
            window = window[-32:] + chunk  # the note may lie across two chunks
            note = _CUINFO.search(window)
            if note:
                return int.from_bytes(note[1], "little")
        return None
