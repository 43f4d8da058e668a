"""Device code, and the bounded view of a file through which it is read."""

import os
import struct
from dataclasses import dataclass
from typing import Any

import msgspec

from crosswarp.backends.device_code import Image

SMALL = 1 << 16
"""An image with no kernel is a few kilobytes, so only one below this size is opened to look for one."""


class MalformedError(Exception):
    pass


class Unit(msgspec.Struct, frozen=True):
    """One source file's device code. The runtime picks an image from each unit on its own."""

    images: tuple[Image, ...]
    empty: bool = False
    """It defines no function: nvcc adds one such for its default arch whenever it links."""
    relocatable: bool = False


@dataclass
class FileRange:
    """A range of an open file. Not mmap, whose pages would count against a container's memory."""

    descriptor: int
    start: int
    size: int
    position: int = 0

    def slice(self, offset: int, size: int) -> "FileRange":
        if size < 0 or offset + size > self.size:
            raise MalformedError("device code runs past the end of its section")
        return FileRange(self.descriptor, self.start + offset, size)

    def at(self, offset: int, size: int) -> bytes:
        return os.pread(self.descriptor, max(min(size, self.size - offset), 0), self.start + offset)

    def read(self, size: int = SMALL, /) -> bytes:
        data = self.at(self.position, size)
        self.position += len(data)
        return data

    def unpack(self, layout: struct.Struct, offset: int) -> tuple[Any, ...]:
        return layout.unpack(self.at(offset, layout.size))

    def skip_padding(self, offset: int) -> int:
        while chunk := self.at(offset, 4096):
            rest = len(chunk.lstrip(b"\0"))
            offset += len(chunk) - rest
            if rest:
                return offset
        return self.size
