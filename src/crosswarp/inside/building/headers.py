"""Finds which macros a file may change, and which it tests. It errs towards finding one, and so ignores `#if`."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

_LARGEST_KEPT_BYTES = 64 << 10
_GAP = rb"(?:[ \t]|/\*(?s:.*?)\*/)*"  # spaces and /* comments */
_CHANGED = re.compile(rb'#%s(?:define|undef|pragma[ \t]+pop_macro[ \t]*\([ \t]*")%s(\w+)' % (_GAP, _GAP))
_CONDITION = re.compile(rb"#[ \t]*(?:el)?if(?:n?def)?\b(.*)")
_FLAG = re.compile(rb"-[DU]\s*(\w+)")
_NAME = re.compile(rb"\b[A-Za-z_]\w*")
_EMBEDS = re.compile(rb"#%sembed\b" % _GAP)


class MacroUse(NamedTuple):
    """What one file does with macros."""

    changed: frozenset[str]
    tested: frozenset[str]
    embeds_files: bool
    """Whether it may make the compiler copy another file's bytes, comments and all."""
    restores_macros: bool
    """Whether it has `_Pragma("pop_macro...")`, which changes a macro with no directive."""
    content: bytes | None
    """The file's bytes, if it is small."""


def read_macro_use(path: str, *, is_library: bool = False) -> MacroUse | None:
    """Scan a file, or return None if it can't be read. For a library's header, only `changed` is filled in."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as stream:
            content = stream.read()
    except OSError:
        return None
    joined = content.replace(b"\\\r\n", b"").replace(b"\\\n", b"").replace(b"%:", b"#")
    changed = frozenset(name.decode() for name in _CHANGED.findall(joined))
    if path.endswith(".cfg"):  # clang's own default flags
        changed = frozenset(name.decode() for name in _FLAG.findall(joined))
    if is_library:
        return MacroUse(changed, frozenset(), embeds_files=False, restores_macros=False, content=None)

    tested = frozenset(name.decode() for name in _NAME.findall(b"\n".join(_CONDITION.findall(joined))))
    embeds_files = b".incbin" in joined or bool(_EMBEDS.search(joined))
    kept_content = None
    if len(content) <= _LARGEST_KEPT_BYTES:
        kept_content = content
    return MacroUse(changed, tested, embeds_files, b"_Pragma" in joined and b"pop_macro" in joined, kept_content)
