"""A step's log: bounded in size, and free of the secrets that the step was given."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from crosswarp.masking import MASK, secrets_for_log
from crosswarp.words import printable

HEAD_BYTES = 32 << 20
TAIL_BYTES = 1 << 20


class Log:
    def __init__(self, path: Path, passed_on: Mapping[str, str] = {}) -> None:
        """`passed_on` has the variables that the step gets from the caller."""
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._file = path.open("wb", buffering=0)
        self._secrets = [os.fsencode(secret) for secret in secrets_for_log(passed_on)]
        self._pending = b""
        self._size = 0
        self._tail = bytearray()

    def hide_secrets(self, text: str) -> str:
        """Mask text that leaves the step by another way than this log."""
        return self._mask(text.encode(errors="replace")).decode(errors="replace")

    def _mask(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret, MASK.encode())
        return data

    def write(self, data: bytes) -> None:
        data = self._mask(self._pending + data)
        # Hold back what could be the start of a secret that the next chunk completes.
        cut = max(data.rfind(b"\n") + 1, len(data) - len(self._secrets[0])) if self._secrets else len(data)
        self._keep(data[:cut])
        self._pending = data[cut:]

    def restart(self) -> None:
        self._file.truncate(self._file.seek(0))
        self._pending, self._size, self._tail = b"", 0, bytearray()

    def say(self, line: str) -> None:
        self.write(f"{line}\n".encode(errors="replace"))

    def _keep(self, data: bytes) -> None:
        if self._size < HEAD_BYTES:
            self._file.write(data[: HEAD_BYTES - self._size])
        self._size += len(data)
        self._tail += data
        del self._tail[:-TAIL_BYTES]

    def last_lines(self, count: int = 1) -> list[str]:
        lines = printable(self._tail[-4096:].decode(errors="replace")).splitlines()
        return [line for line in lines if line.strip()][-count:]

    def close(self) -> None:
        if self._file.closed:
            return
        with self._file:
            self._keep(self._pending)
            if (beyond := self._size - HEAD_BYTES) > TAIL_BYTES:
                self._file.write(f"\n[crosswarp left out {beyond - TAIL_BYTES} bytes]\n".encode())
            if beyond > 0:
                self._file.write(self._tail[-beyond:])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
