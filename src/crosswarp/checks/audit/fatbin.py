"""nvcc's fat binaries. The format is not published: the tests hold this reader against nvcc and cuobjdump."""

import re
import struct
from collections.abc import Iterator

import lz4.block  # type: ignore[import-untyped]
import zstandard

from crosswarp.checks.audit.images import SMALL, Format, Image, MalformedError, Span, Unit

_MAGIC = 0xBA55ED50
_HEADER = struct.Struct("<I2xHQ")  # magic, header size, size of the entries
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")  # kind, header size, stored size, packed size, arch, flags, unpacked size
_KINDS = {1: Format.PTX, 2: Format.SASS, 8: Format.LTO}
_LZ4, _ZSTD, _ARCH_SPECIFIC, _FAMILY_SPECIFIC = 0x2000, 0x8000, 0x100000, 0x200000
_FUNCTION = {Format.SASS: re.compile(rb"\.text\.\w"), Format.PTX: re.compile(rb"\.entry\b|\.func\b")}


def read_fatbins(section: Span, *, relocatable: bool = False) -> Iterator[Unit]:
    offset = section.skip_padding(0)
    while offset < section.size:
        magic, header_size, size = section.unpack(_HEADER, offset)
        if magic != _MAGIC or header_size < _HEADER.size:
            raise MalformedError("its CUDA section holds something other than a fat binary")
        yield _unit(section.slice(offset + header_size, size), relocatable)
        offset = section.skip_padding(offset + header_size + size)


def _unit(entries: Span, relocatable: bool) -> Unit:
    images, empty, offset = [], True, 0
    while offset < entries.size:
        kind, header_size, stored, packed, arch, flags, unpacked = entries.unpack(_ENTRY, offset)
        if header_size < _ENTRY.size:
            raise MalformedError("a fat binary's entry is too short")
        payload = entries.slice(offset + header_size, stored)
        offset += header_size + stored
        if form := _KINDS.get(kind):
            suffix = "a" if flags & _ARCH_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else ""
            images.append(Image(form, f"sm_{arch}{suffix}"))
            empty = empty and _is_empty(form, payload, flags, packed, unpacked)
    return Unit(tuple(images), empty, relocatable)


def _is_empty(form: Format, payload: Span, flags: int, packed: int, unpacked: int) -> bool:
    if form not in _FUNCTION or max(payload.size, unpacked) > SMALL:
        return False
    code = payload.at(0, packed or payload.size)
    try:
        if flags & _LZ4:
            code = lz4.block.decompress(code, uncompressed_size=unpacked)
        elif flags & _ZSTD:
            code = zstandard.ZstdDecompressor().stream_reader(code).read(SMALL)
    except (lz4.block.LZ4BlockError, zstandard.ZstdError) as error:
        raise MalformedError(f"a compressed {form} image is damaged") from error
    # Code in a wrapping that we don't know is still code.
    legible = code.startswith(b"\x7fELF") or b".version" in code
    return legible and not _FUNCTION[form].search(code)
