"""Markdown in which other people's text stays text: it mentions nobody, closes nothing and leaves no fence."""

import re
from collections.abc import Iterable, Sequence

from crosswarp.masking import redact
from crosswarp.words import printable, some

BODY_BYTES = 65_536
"""Of an issue or a comment. GitHub counts characters, which are never more."""

# GitHub looks for these after rendering, so a backslash doesn't stop it.
_LIVE = re.compile(r"@(?=\w)|#(?=\d)|GH-(?=\d)|/(?:issues|pull)(?=/\d)", re.IGNORECASE)
_LINK = re.compile(r":(?=//)|\bwww(?=\.)", re.IGNORECASE)
_SYNTAX = re.compile(r"[\\`*_\[\]<>&~$#!]|^[-+=]|(?<=\d)[.)](?= |$)")
_SPAN = re.compile(r"`([^`]+)`")
_BREAK = "\\g<0>\u200b"


def clean(raw: str) -> str:
    return redact(printable(raw.encode(errors="replace").decode()))


def clip(raw: str, limit: int) -> str:
    return raw if len(raw) <= limit else raw[: limit - 1] + "…"


def defuse(markdown: str) -> str:
    """Breaks mentions and issue references with a space of no width."""
    return _LIVE.sub(_BREAK, markdown)


def plain(raw: str, limit: int = 1000) -> str:
    """One line, for where Markdown is not rendered."""
    return defuse(_line(raw, limit))


def code(raw: str, limit: int = 300) -> str:
    content = plain(raw, limit) or " "
    ticks = _ticks(content, 1)
    pad = " " * ("`" in content)
    return f"{ticks}{pad}{content}{pad}{ticks}"


def text(raw: str, limit: int = 1000) -> str:
    """One line of prose, in which `this` is still code."""
    parts = _SPAN.split(_line(raw, limit).replace("``", "` `"))
    return "".join(
        code(part, limit) if index % 2 else _SYNTAX.sub(r"\\\g<0>", _LINK.sub(_BREAK, defuse(part)))
        for index, part in enumerate(parts)
    )


def fence(raw: str, language: str = "text", limit: int | None = None) -> str:
    content = clean(raw).removesuffix("\n")
    content = clip(content, limit) if limit else content
    ticks = _ticks(content, 3)
    return f"{ticks}{language}\n{content}\n{ticks}"


def names(items: Sequence[str], most: int = 40) -> str:
    return some([code(item) for item in items], most)


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown already."""
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def fit(blocks: Iterable[str], limit: int) -> str:
    """Joins blocks, within `limit` bytes. One that doesn't fit is left out whole, so that no fence stays open."""
    notice = "*Parts are left out for length. The stored report has them all.*"
    kept, room, cut = [], limit - len(notice) - 2, False
    for block in filter(None, blocks):
        if (size := len(block.encode()) + 2) <= room:
            kept.append(block)
            room -= size
        else:
            cut = True
    return "\n\n".join(kept + [notice] * cut) + "\n"


def _line(raw: str, limit: int) -> str:
    return clip(" ".join(clean(raw).split()), limit)


def _ticks(content: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", content))])
