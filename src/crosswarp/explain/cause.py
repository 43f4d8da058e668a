"""Why a step failed."""

import hashlib
import re
from enum import StrEnum

import msgspec


class CauseKind(StrEnum):
    COMPILE = "compile"
    LINK = "link"
    TOOLCHAIN = "toolchain"
    TEST = "test"
    INFRASTRUCTURE = "infrastructure"
    UNKNOWN = "unknown"


class Cause(msgspec.Struct, frozen=True, kw_only=True):
    kind: CauseKind
    file: str | None
    """The project's own path where it could be traced, else the path as the log has it."""
    line: int | None
    message: str
    fingerprint: str
    """The same for the same mistake, whatever the line, the build folder or the compiler."""
    hint: str | None = None
    rule: str = "other"
    """What went wrong, by name: `undeclared`, `out-of-memory`."""
    test: str | None = None
    """The failing test, as its runner names it."""
    excerpt: str = ""
    log_line: int | None = None


_FOLDER = re.compile(r"(?<![\w.+@~/-])[\w.+@~/-]*/")
_TEMPORARY = re.compile(r"\btmpxft_[0-9a-f_-]+|\btmp[a-z0-9_]{8}\b|\bcc\w{6}(?=\.[os]\b)|-[0-9a-f]{6}(?=\.o\b)")
_NUMBER = re.compile(r"\b0x[0-9a-f]+\b|\b[0-9a-f]{12,}\b|\b\d+(?:\.\d+)*(?:e[-+]?\d+)?s?\b")
_PUNCTUATION = re.compile(r"\W+")


def essence(message: str) -> str:
    """A message without what differs from run to run: folders, temporary names, numbers and quotes."""
    for noise in (_FOLDER, _TEMPORARY, _NUMBER, _PUNCTUATION):
        message = noise.sub(" ", message)
    return message.strip()


def source_name(file: str) -> str:
    """The part of a path that neither a scratch folder nor hipify changes."""
    stem = file.rpartition("/")[2].partition(".")[0]
    return stem.lower().replace("cuda", "hip").removesuffix("_hip")


def make_cause(
    kind: CauseKind,
    message: str,
    *,
    file: str | None = None,
    line: int | None = None,
    hint: str | None = None,
    rule: str = "other",
    identity: str | None = None,
) -> Cause:
    """`identity` is what tells this mistake from others of its rule: by default, the file's name and the message."""
    if identity is None:
        identity = f"{source_name(file or '')} {essence(message)}"
    fingerprint = hashlib.sha256(f"{kind} {rule} {identity}".encode(errors="replace")).hexdigest()[:16]
    return Cause(kind=kind, file=file, line=line, message=message, fingerprint=fingerprint, hint=hint, rule=rule)
