"""hipcc's offload bundles, as the Clang Offload Bundler's documentation lays them out."""

import struct
import zlib
from collections.abc import Iterator

import zstandard

from crosswarp.audit.images import SMALL, FileRange, MalformedError, Unit
from crosswarp.backends.device_code import Format, Image

_PLAIN = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED = b"CCOB"
_ENTRY = struct.Struct("<QQQ")  # offset, size, length of the id
_COMPRESSED_HEADERS = {1: struct.Struct("<8x4x8x"), 2: struct.Struct("<8xI4x8x"), 3: struct.Struct("<8xQ8x8x")}
_ZLIB = 0
_ALIGNMENT = 4096
_HEAD = 2 * SMALL
"""Enough of a bundle for its table and, if that is small, its first code object."""


def read_bundles(section: FileRange) -> Iterator[Unit]:
    offset = section.skip_padding(0)
    while offset < section.size:
        rest = section.slice(offset, section.size - offset)
        if rest.at(0, len(_COMPRESSED)) == _COMPRESSED:
            head, size = _decompress_head(rest)
            unit, _ = _unit(head)
        else:
            unit, size = _unit(rest.at(0, _HEAD))
        rest.slice(0, size)
        yield unit
        offset = section.skip_padding(offset + size)


def _decompress_head(rest: FileRange) -> tuple[bytes, int]:
    """The start of the bundle within, and the size of the compressed whole."""
    version, method = struct.unpack("<HH", rest.at(4, 4))
    if version not in _COMPRESSED_HEADERS:
        raise MalformedError(f"its HIP code is compressed in version {version} of the format; versions 1 to 3 are read")
    header = _COMPRESSED_HEADERS[version]
    # Version 1 doesn't record its size.
    later = (at for at in range(_ALIGNMENT, rest.size, _ALIGNMENT) if rest.at(at, 4) in (_COMPRESSED, _PLAIN[:4]))
    size = next(later, rest.size) if version == 1 else rest.unpack(header, 0)[0]
    body = rest.slice(header.size, size - header.size)
    try:
        if method == _ZLIB:
            return zlib.decompressobj().decompress(body.read(2 * _HEAD), _HEAD), size
        frames = zstandard.ZstdDecompressor(max_window_size=1 << 31).read_to_iter(body, write_size=_HEAD)
        head = b""
        while len(head) < _HEAD and (chunk := next(frames, b"")):
            head += chunk
        return head, size
    except (zlib.error, zstandard.ZstdError) as error:
        raise MalformedError("its compressed HIP code is damaged") from error


def _unit(head: bytes) -> tuple[Unit, int]:
    if not head.startswith(_PLAIN):
        raise MalformedError("its HIP section holds something other than an offload bundle")
    (count,) = struct.unpack_from("<Q", head, len(_PLAIN))
    at = end = len(_PLAIN) + 8
    images, has_kernel = [], []
    for _ in range(count):
        offset, size, length = _ENTRY.unpack_from(head, at)
        at += _ENTRY.size + length
        end = max(end, at, offset + size)
        # kind-arch-vendor-os[-environment]-target, where the target may hold dashes of its own.
        name = head[at - length : at].decode(errors="replace")
        if size and not name.startswith("host-"):
            target = name[name.index("gfx") :] if "gfx" in name else name.rpartition("-")[2]
            images.append(Image(Format.GFX, target))
            code = head[offset : offset + size]
            if len(code) == size and code.startswith(b"\x7fELF"):
                has_kernel.append(b".kd\0" in code)
    return Unit(tuple(images), empty=bool(has_kernel) and not any(has_kernel)), end
