"""Prepares text for a record, which is stored and travels: it must hold no secret, and no path of this one job."""

from __future__ import annotations

import os

from crosswarp.inside.building.settings import WORKSPACE

_WORKSPACE_MARK = "{workspace}"
_MASK = "***"


class Redactor:
    def __init__(self, secrets: list[str]) -> None:
        self._secrets = secrets

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, _MASK)
        return text.replace(WORKSPACE, _WORKSPACE_MARK)

    def value(self, value: str | None) -> str | None:
        """Give a macro's value, or None if it is secret. A masked value would be taken for the real one."""
        if value is None or any(secret in value for secret in self._secrets):
            return None
        return self.text(value)

    def content(self, content: bytes | None) -> str | None:
        """Give a file's bytes as Latin-1, or None if they hold a secret."""
        if content is None or any(os.fsencode(secret) in content for secret in self._secrets):
            return None
        return content.replace(os.fsencode(WORKSPACE), _WORKSPACE_MARK.encode()).decode("latin-1")
