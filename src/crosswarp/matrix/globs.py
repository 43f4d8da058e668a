"""Parsers for the patterns that users write. Each raises ValueError with the fix."""

import re

from crosswarp.matrix.values import relative_path

_ESCAPE_OR_SET = re.compile(r"\\.|\[[!^]?+(?P<members>\]?+(?>\[:\w+:\]|[^\]])*+)\]")
_RANGE = re.compile(r"(.)-(.)")
_CLASS = re.compile(r"\[:(\w+):\]")
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": " \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": " \t",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


def glob(text: str) -> str:
    """Check the sets in a glob, and spell out classes like `[:digit:]`, which git knows and Python doesn't."""

    def spell_out(match: re.Match[str]) -> str:
        if match[1] not in _CLASSES:
            raise ValueError(f"{text!r} has the class {match[0]}; list its characters instead")
        return _CLASSES[match[1]]

    def check_set(match: re.Match[str]) -> str:
        members = _CLASS.sub(spell_out, match["members"] or "")
        for first, last in _RANGE.findall(members):
            if first > last:
                advice = "a set matches one character, so write it like [0-9] or [a-zA-Z]"
                raise ValueError(f"{text!r} has the range {first}-{last}, which runs backwards; {advice}")
        return _CLASS.sub(spell_out, match[0])

    return _ESCAPE_OR_SET.sub(check_set, text)


def ignore_pattern(text: str) -> str:
    """Check a line in the syntax of .gitignore."""
    if text.startswith("#") or set(text).isdisjoint("[\\!"):  # the usual case, without a slow import
        return text
    from pathspec import GitIgnoreSpec

    pattern = glob(text)
    try:
        GitIgnoreSpec.from_lines([pattern])
    except (ValueError, re.error):
        advice = "a `!` or a `\\` needs something after it, and a set is written like [a-z]"
        raise ValueError(f"{text!r} is not a pattern; {advice}") from None
    return pattern


def input_pattern(text: str) -> str:
    path = glob(relative_path(text))
    return ignore_pattern(f"/{path}").removeprefix("/")
