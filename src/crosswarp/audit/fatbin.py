"""Reads nvcc's fat binaries. The format is not published, so the tests compare this reader with nvcc.

A section holds one fat binary for each source file, with zeros between them:

    header   magic number, size of the header, size of all its entries
    entry    kind (SASS, PTX or LTO), sizes, arch, flags
    image    its code, compressed or not
    entry    ...and so on, for each target
"""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import lz4.block  # type: ignore[import-untyped]
import zstandard

from crosswarp.audit.file_range import CHUNK_BYTES, ELF_MAGIC, FileRange, MalformedError
from crosswarp.audit.lz4_head import unpack_head
from crosswarp.audit.units import EMPTY_IMAGE_BYTES, Unit
from crosswarp.backends.device_code import Format, Image

_MAGIC = 0xBA55ED50
_HEADER = struct.Struct("<I2xHQ")  # magic, version (skipped), header size, total size of the entries
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")  # the fields of `_Entry`, in order; `x` skips bytes we don't need
_FORMAT_OF_KIND = {1: Format.PTX, 2: Format.SASS, 8: Format.LTO}

# An entry's flags
_LZ4 = 0x2000
_ZSTD = 0x8000
_ARCH_SPECIFIC = 0x100000  # as in sm_90a
_FAMILY_SPECIFIC = 0x200000  # as in sm_100f

# LZ4's best compression ratio. It limits the memory that we allocate if a stored size is corrupt.
_LZ4_BEST_RATIO = 255
_LZ4_HEAD_BYTES = 1024  # more than enough packed bytes for an ELF header

# A SASS (machine code) image is an ELF file. It records the virtual arch (`compute_N`) that it was compiled from:
# in the third byte of e_flags or, from ABI version 8 on, in an ELF note.
_SASS_HEADER = struct.Struct("<8xB39x2xB")  # EI_ABIVERSION (offset 8), the third byte of e_flags (offset 50)
_FIRST_ABI_WITH_NOTE = 8
# The note .note.nv.cuinfo: its type (1000, which is e8 03 00 00), its owner's name, a 2-byte version and a 2-byte arch.
_ARCH_NOTE = re.compile(rb"\xe8\x03\0\0NVIDIA Corp\0..(?P<arch>..)", re.DOTALL)
_ARCH_NOTE_BYTES = 20  # the length of a match

# What shows that an image defines a function: a section such as `.text.gemm` in SASS, and a directive in PTX.
_FUNCTION_PATTERNS = {Format.SASS: re.compile(rb"\.text\.\w"), Format.PTX: re.compile(rb"\.entry\b|\.func\b")}


class _Entry(NamedTuple):
    """The header before each image."""

    kind: int
    header_size: int
    stored_size: int
    """The image's size in the file, including padding."""
    packed_size: int
    """The image's compressed size, or 0 if it is not compressed."""
    arch: int
    """Such as 90 for sm_90."""
    flags: int
    unpacked_size: int

    @property
    def arch_name(self) -> str:
        if self.flags & _ARCH_SPECIFIC:
            return f"sm_{self.arch}a"
        if self.flags & _FAMILY_SPECIFIC:
            return f"sm_{self.arch}f"
        return f"sm_{self.arch}"


def read_fatbins(section: FileRange, *, relocatable: bool = False) -> Iterator[Unit]:
    """Read each fat binary of a section. Raises MalformedError if one is damaged."""
    offset = section.skip_padding(0)
    while offset < section.size:
        magic, header_size, size = section.unpack(_HEADER, offset)
        if magic != _MAGIC or header_size < _HEADER.size:
            raise MalformedError("its CUDA section holds something other than a fat binary")
        yield _read_unit(section.slice(offset + header_size, size), relocatable)
        offset = section.skip_padding(offset + header_size + size)


def _read_unit(entries: FileRange, relocatable: bool) -> Unit:
    """Read the entries of one fat binary."""
    images = []
    has_function = False
    offset = 0
    while offset < entries.size:
        entry = _Entry(*entries.unpack(_ENTRY, offset))
        if entry.header_size < _ENTRY.size:
            raise MalformedError("a fat binary's entry is too short")
        stored = entries.slice(offset + entry.header_size, entry.stored_size)
        offset += entry.header_size + entry.stored_size
        if entry.kind not in _FORMAT_OF_KIND:  # not a kind of code that we know
            continue

        code = _StoredCode(entry, stored)
        images.append(Image(code.format, entry.arch_name, code.compiled_as()))
        if not has_function:  # `is_empty` decompresses the image, so stop asking once a function is found
            has_function = not code.is_empty()
    return Unit(tuple(images), empty=not has_function, relocatable=relocatable)


class _StoredCode:
    """One image as it is stored, compressed or not."""

    def __init__(self, entry: _Entry, stored: FileRange) -> None:
        self.entry = entry
        self.format = _FORMAT_OF_KIND[entry.kind]
        self.stored = stored

    def is_empty(self) -> bool:
        """Tell whether it is known to define no function."""
        size = max(self.stored.size, self.entry.unpacked_size)
        if self.format not in _FUNCTION_PATTERNS or size > EMPTY_IMAGE_BYTES:
            return False
        code = next(self._chunks(), b"")
        # An image that is neither ELF nor PTX text (which has `.version`) can't be searched, so it isn't called empty.
        is_known_format = code.startswith(ELF_MAGIC) or b".version" in code
        return is_known_format and not _FUNCTION_PATTERNS[self.format].search(code)

    def compiled_as(self) -> str:
        """Name the arch whose `#if` branches SASS was compiled from, if that is older than the arch that it runs on.

        `-gencode arch=compute_80,code=sm_90` gives `sm_80`. The usual `arch=compute_90,code=sm_90` gives "".
        """
        if self.format is not Format.SASS:
            return ""
        virtual_arch = self._virtual_arch()
        if virtual_arch and virtual_arch < self.entry.arch:
            return f"sm_{virtual_arch}"
        return ""

    def _virtual_arch(self) -> int | None:
        """Read the N of the `compute_N` that SASS was compiled from. None if the image doesn't record it."""
        chunks = self._chunks()
        chunk = b""
        if self.entry.flags & _LZ4:
            # `_chunks` would decompress a whole LZ4 image at once, and usually only the ELF header is needed.
            header = unpack_head(self.stored.at(0, _LZ4_HEAD_BYTES), _SASS_HEADER.size)
        else:
            chunk = next(chunks, b"")
            header = chunk
        if not header.startswith(ELF_MAGIC) or len(header) < _SASS_HEADER.size:
            return None
        abi_version, arch_in_flags = _SASS_HEADER.unpack_from(header)
        if abi_version < _FIRST_ABI_WITH_NOTE:
            return int(arch_in_flags)

        # Newer images record the arch in a note, which may be anywhere. Search one chunk at a time.
        while True:
            note = _ARCH_NOTE.search(chunk)
            if note:
                return int.from_bytes(note["arch"], "little")
            next_chunk = next(chunks, b"")
            if not next_chunk:
                return None
            chunk = chunk[-_ARCH_NOTE_BYTES:] + next_chunk  # the note may lie across two chunks

    def _chunks(self) -> Iterator[bytes]:
        """Decompress the image a piece at a time, so that the caller can stop early."""
        packed = self.stored.slice(0, self.entry.packed_size or self.stored.size)
        try:
            if self.entry.flags & _LZ4:
                size = min(self.entry.unpacked_size, _LZ4_BEST_RATIO * packed.size)
                yield lz4.block.decompress(packed.read(packed.size), uncompressed_size=size)
            elif self.entry.flags & _ZSTD:
                yield from zstandard.ZstdDecompressor().read_to_iter(packed, write_size=CHUNK_BYTES)
            else:
                yield from iter(packed.read, b"")  # until it reads nothing
        except (lz4.block.LZ4BlockError, zstandard.ZstdError) as error:
            raise MalformedError(f"a compressed {self.format} image is damaged") from error
