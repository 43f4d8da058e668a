"""Reads hipcc's offload bundles, as the Clang Offload Bundler's documentation lays them out.

A bundle holds one source file's code for all AMD targets. In the ELF section, each bundle starts on a 4096-byte page:

    __CLANG_OFFLOAD_BUNDLE__, the number of entries
    for each entry: the offset and size of its code, and its id, such as hipv4-amdgcn-amd-amdhsa--gfx942
    the code of each entry

A compressed bundle is `CCOB`, a version, a method and some sizes, followed by all of the above, compressed.

Only the *head* (the first bytes) of a bundle is read, because the table of entries is there.
"""

import struct
import zlib
from collections.abc import Iterator

import zstandard

from crosswarp.audit.file_range import ELF_MAGIC, FileRange, MalformedError
from crosswarp.audit.units import EMPTY_IMAGE_BYTES, Unit
from crosswarp.backends.device_code import Format, Image

_PLAIN_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_ENTRY_COUNT = struct.Struct("<Q")
_ENTRY = struct.Struct("<QQQ")  # offset, size, length of the id
_ALIGNMENT = 4096
# Each kernel has a descriptor symbol, such as `gemm.kd`. So code without this text has no kernel.
_KERNEL_SYMBOL_ENDING = b".kd\0"

_COMPRESSED_MAGIC = b"CCOB"
_VERSION_AND_METHOD = struct.Struct("<4xHH")  # magic (skipped), version, compression method
# The header by format version: magic, version and method (8 bytes), the compressed bundle's size (not in version 1),
# the uncompressed size, and a hash (8 bytes). Only the compressed size is read.
_COMPRESSED_HEADERS = {1: struct.Struct("<8x4x8x"), 2: struct.Struct("<8xI4x8x"), 3: struct.Struct("<8xQ8x8x")}
_ZLIB = 0  # the other method is zstd
_LARGEST_ZSTD_WINDOW = 1 << 31  # zstd's maximum; its default limit could refuse a large bundle

# Enough of a bundle for its table and, if that is small, its first code object.
_HEAD_BYTES = 2 * EMPTY_IMAGE_BYTES


def read_bundles(section: FileRange) -> Iterator[Unit]:
    """Read each bundle of a section. Raises MalformedError if one is damaged."""
    offset = section.skip_padding(0)
    while offset < section.size:
        remaining = section.slice(offset, section.size - offset)
        if remaining.at(0, len(_COMPRESSED_MAGIC)) == _COMPRESSED_MAGIC:
            head, size = _unpack_head(remaining)
            unit, _ = _read_unit(head)  # the uncompressed size says nothing about where the next bundle starts
        else:
            unit, size = _read_unit(remaining.at(0, _HEAD_BYTES))
        if size > remaining.size:
            raise MalformedError("device code runs past the end of its section")
        yield unit
        offset = section.skip_padding(offset + size)


def _unpack_head(remaining: FileRange) -> tuple[bytes, int]:
    """Unpack the start of the compressed bundle with which `remaining` begins. Also give its compressed size."""
    version, method = remaining.unpack(_VERSION_AND_METHOD, 0)
    if version not in _COMPRESSED_HEADERS:
        raise MalformedError(f"its HIP code is compressed in version {version} of the format; versions 1 to 3 are read")
    header = _COMPRESSED_HEADERS[version]
    if version == 1:
        size = _start_of_next_bundle(remaining)  # version 1 doesn't store the compressed size
    else:
        (size,) = remaining.unpack(header, 0)

    body = remaining.slice(header.size, size - header.size)
    try:
        if method == _ZLIB:
            # Twice the output's size is enough input, even for data that doesn't compress.
            return zlib.decompressobj().decompress(body.read(2 * _HEAD_BYTES), _HEAD_BYTES), size
        return _unpack_zstd_head(body), size
    except (zlib.error, zstandard.ZstdError) as error:
        raise MalformedError("its compressed HIP code is damaged") from error


def _start_of_next_bundle(remaining: FileRange) -> int:
    """Find the next page that starts like a bundle, or else the section's end."""
    starts = (_COMPRESSED_MAGIC, _PLAIN_MAGIC)
    for offset in range(_ALIGNMENT, remaining.size, _ALIGNMENT):
        if remaining.at(offset, len(_PLAIN_MAGIC)).startswith(starts):
            return offset
    return remaining.size


def _unpack_zstd_head(body: FileRange) -> bytes:
    decompressor = zstandard.ZstdDecompressor(max_window_size=_LARGEST_ZSTD_WINDOW)
    head = b""
    for chunk in decompressor.read_to_iter(body, write_size=_HEAD_BYTES):
        head += chunk
        if len(head) >= _HEAD_BYTES:
            break
    return head


def _read_unit(head: bytes) -> tuple[Unit, int]:
    """Read a plain bundle from its first bytes. Also return the size of the whole bundle."""
    if not head.startswith(_PLAIN_MAGIC):
        raise MalformedError("its HIP section holds something other than an offload bundle")
    (count,) = _ENTRY_COUNT.unpack_from(head, len(_PLAIN_MAGIC))
    position = len(_PLAIN_MAGIC) + _ENTRY_COUNT.size
    bundle_size = position
    images = []
    complete_objects = []  # the code objects that lie within the head
    for _ in range(count):
        offset, size, id_length = _ENTRY.unpack_from(head, position)
        position += _ENTRY.size
        entry_id = head[position : position + id_length].decode(errors="replace")
        position += id_length
        bundle_size = max(bundle_size, position, offset + size)
        if not size or entry_id.startswith("host-"):  # no device code
            continue

        images.append(Image(Format.GFX, _target(entry_id)))
        code = head[offset : offset + size]
        if len(code) == size and code.startswith(ELF_MAGIC):
            complete_objects.append(code)

    # A code object that doesn't fit in the head is not searched: one that large is assumed to have a kernel.
    has_kernel = any(_KERNEL_SYMBOL_ENDING in code for code in complete_objects)
    return Unit(tuple(images), empty=bool(complete_objects) and not has_kernel), bundle_size


def _target(entry_id: str) -> str:
    """Take the arch from an entry's id: `gfx942` from `hipv4-amdgcn-amd-amdhsa--gfx942`.

    Splitting at the last dash is only the fallback, because an arch may have dashes, as `gfx9-4-generic` does.
    """
    if "gfx" in entry_id:
        return entry_id[entry_id.index("gfx") :]
    return entry_id.rpartition("-")[2]
