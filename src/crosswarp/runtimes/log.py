"""Writes a step's log, keeping it bounded in size and free of the secrets that the step was given."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from crosswarp.masking import MASK, secrets_for_log
from crosswarp.words import printable

# Of a longer output, the log keeps this much of the start and of the end.
HEAD_BYTES = 32 << 20
TAIL_BYTES = 1 << 20
_LAST_LINES_BYTES = 4096


class Log:
    """A log file. The head goes to disk as it comes; the tail is held in memory, and added by `close`."""

    def __init__(self, path: Path, passed_on: Mapping[str, str] = {}) -> None:
        """Start an empty log. `passed_on` has the variables that the step gets from the caller, which are masked."""
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._file = path.open("wb", buffering=0)
        self._secrets = [os.fsencode(secret) for secret in secrets_for_log(passed_on)]
        self._longest_secret = max(map(len, self._secrets), default=0)
        self._held_back = b""
        self._total_bytes = 0
        self._tail = bytearray()

    def write(self, data: bytes) -> None:
        """Add a chunk of output, which may end anywhere, even within a secret."""
        data = self._mask(self._held_back + data)
        # Hold back what the next chunk could turn into a secret. No secret spans lines, or is longer than the longest.
        last_line_start = data.rfind(b"\n") + 1
        safe_bytes = max(last_line_start, len(data) - self._longest_secret)
        self._store(data[:safe_bytes])
        self._held_back = data[safe_bytes:]

    def say(self, line: str) -> None:
        """Add a line of crosswarp's own."""
        self.write(f"{line}\n".encode(errors="replace"))

    def last_lines(self, count: int = 1) -> list[str]:
        """Give the last lines that aren't blank, fit to print. Another thread may be writing meanwhile."""
        text = self._tail[-_LAST_LINES_BYTES:].decode(errors="replace")
        lines = [line for line in printable(text).splitlines() if line.strip()]
        return lines[-count:]

    def hide_secrets(self, text: str) -> str:
        """Mask text that leaves the step by another way than this log, such as the names of its tests."""
        return self._mask(text.encode(errors="replace")).decode(errors="replace")

    def restart(self) -> None:
        """Throw away all that has been written."""
        self._file.seek(0)
        self._file.truncate()
        self._held_back = b""
        self._total_bytes = 0
        self._tail = bytearray()

    def close(self) -> None:
        """Write what is still in memory. Calling this again does nothing."""
        if self._file.closed:
            return
        with self._file:
            self._store(self._held_back)
            after_head = self._total_bytes - HEAD_BYTES
            if after_head > TAIL_BYTES:
                self._file.write(f"\n[crosswarp left out {after_head - TAIL_BYTES} bytes]\n".encode())
            if after_head > 0:
                self._file.write(self._tail[-after_head:])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _mask(self, data: bytes) -> bytes:
        """Mask secrets in bytes, since a step's output need not be text."""
        for secret in self._secrets:
            data = data.replace(secret, MASK.encode())
        return data

    def _store(self, data: bytes) -> None:
        room_in_head = HEAD_BYTES - self._total_bytes
        if room_in_head > 0:
            self._file.write(data[:room_in_head])
        self._total_bytes += len(data)
        self._tail += data
        del self._tail[:-TAIL_BYTES]
