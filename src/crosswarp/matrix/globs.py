"""Validates the globs in matrix.yaml, so that a bad one is reported with its line instead of failing when used.

Each function returns the pattern to use, or raises a ValueError that says how to fix it.
A "set" is a bracket expression, such as `[a-z]`.
"""

import re

from crosswarp.matrix.values import relative_path

_ESCAPE_OR_SET = re.compile(
    r"""
    \\.                                  # an escaped character; a `\[` starts no set
    | \[ [!^]?+                          # or a set, which may be negated: `[!a-z]`
      (?P<members>
        \]?+                             # a `]` that comes first is a member
        (?> \[:\w+:\] | [^\]] )*+        # classes and single characters
      ) \]
    """,
    re.VERBOSE,
)
_CHARACTER_RANGE = re.compile(r"(.)-(.)")  # a-z
_CLASS = re.compile(r"\[:(\w+):\]")  # [:digit:]
_CLASS_MEMBERS = {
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
    """Check the sets in a glob, and expand POSIX classes like `[:digit:]`, which git supports and Python doesn't."""

    def expand_class(character_class: re.Match[str]) -> str:
        name = character_class[1]
        if name not in _CLASS_MEMBERS:
            raise ValueError(f"{text!r} has the class {character_class[0]}; list its characters instead")
        return _CLASS_MEMBERS[name]

    def check_set(escape_or_set: re.Match[str]) -> str:
        members = _CLASS.sub(expand_class, escape_or_set["members"] or "")  # an escape has no members
        for first, last in _CHARACTER_RANGE.findall(members):
            if first > last:
                advice = "a set matches one character, so write it like [0-9] or [a-zA-Z]"
                raise ValueError(f"{text!r} has the range {first}-{last}, which runs backwards; {advice}")
        return _CLASS.sub(expand_class, escape_or_set[0])

    return _ESCAPE_OR_SET.sub(check_set, text)


def ignore_pattern(text: str) -> str:
    """Check a line in the syntax of .gitignore."""
    is_comment = text.startswith("#")
    has_special_characters = "[" in text or "\\" in text or "!" in text
    if is_comment or not has_special_characters:  # skip the slow import of `pathspec` in the usual case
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
    """Check an item of `inputs`, which is matched as a .gitignore line anchored at the project's top."""
    path = glob(relative_path(text))
    return ignore_pattern(f"/{path}").removeprefix("/")
