"""A step's log: bounded in size, and free of the secrets that the step was given."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Self
from urllib.parse import unquote

HEAD_BYTES = 32 << 20
TAIL_BYTES = 1 << 20
SHORTEST_SECRET = 8
_NOISE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Without the colours and control codes that would act on a terminal."""
    return _NOISE.sub("", text)


def _mirror_logins() -> list[str]:
    """Installers print their mirror's address, and not all of them hide the password or token in it."""
    addresses = " ".join(value for name, value in os.environ.items() if name.startswith(("CROSSWARP_", "PIP_")))
    logins = re.findall(r"://([^/\s]+)@", addresses) + re.findall(r"://[^/\s]+/t/([^/\s]+)/", addresses)
    return [form for login in logins for form in (login, unquote(login), login.rpartition(":")[2])]


def masked(text: str) -> str:
    for secret in _mirror_logins():
        text = text.replace(secret, "***") if len(secret) >= SHORTEST_SECRET else text
    return text


class Log:
    def __init__(self, path: Path, secrets: Iterable[str] = ()) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._file = path.open("wb", buffering=0)
        secrets = [*secrets, *_mirror_logins()]
        lines = (line.encode(errors="surrogateescape") for secret in secrets for line in secret.splitlines())
        self._secrets = sorted((line for line in lines if len(line) >= SHORTEST_SECRET), key=len, reverse=True)
        self._pending = b""
        self._size = 0
        self._tail = bytearray()

    def hide_secrets(self, text: str) -> str:
        """Mask text that leaves the step by another way than this log."""
        return self._mask(text.encode(errors="replace")).decode(errors="replace")

    def _mask(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret, b"***")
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
