"""A bounded view of a file, through which device code is read without loading it all."""

import os
import struct
from dataclasses import dataclass
from typing import Any

ELF_MAGIC = b"\x7fELF"
CHUNK_BYTES = 1 << 16
_PAGE_BYTES = 4096


class MalformedError(Exception):
    """A binary is damaged. The message says how."""


@dataclass
class FileRange:
    """A range of an open file. It doesn't use mmap, whose pages would count against a container's memory."""

    descriptor: int
    start: int
    size: int
    position: int = 0
    """The offset of the next `read`, counted from `start`."""

    def slice(self, offset: int, size: int) -> "FileRange":
        """Take a part of this range. Raises MalformedError if it doesn't fit inside."""
        if size < 0 or offset + size > self.size:
            raise MalformedError("device code runs past the end of its section")
        return FileRange(self.descriptor, self.start + offset, size)

    def at(self, offset: int, size: int) -> bytes:
        """Read `size` bytes at `offset`, or as many as the range has there."""
        available = max(self.size - offset, 0)
        return os.pread(self.descriptor, min(size, available), self.start + offset)

    def read(self, size: int = CHUNK_BYTES, /) -> bytes:
        """Read the next bytes, as from a file."""
        data = self.at(self.position, size)
        self.position += len(data)
        return data

    def unpack(self, layout: struct.Struct, offset: int) -> tuple[Any, ...]:
        """Read the fields of a header at `offset`."""
        return layout.unpack(self.at(offset, layout.size))

    def skip_padding(self, offset: int) -> int:
        """Find the first byte from `offset` on that is not zero, or else the range's end."""
        while offset < self.size:
            page = self.at(offset, _PAGE_BYTES)
            rest = page.lstrip(b"\0")
            if rest:
                return offset + len(page) - len(rest)
            offset += _PAGE_BYTES
        return self.size
