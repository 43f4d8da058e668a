"""Checks the patterns that users write, so that a bad one is refused with its line instead of failing when matched.

Each function returns the pattern to use, or raises ValueError with the fix.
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
    """Check the sets in a glob, and spell out classes like `[:digit:]`, which git knows and Python doesn't."""

    def spell_out(character_class: re.Match[str]) -> str:
        name = character_class[1]
        if name not in _CLASS_MEMBERS:
            raise ValueError(f"{text!r} has the class {character_class[0]}; list its characters instead")
        return _CLASS_MEMBERS[name]

    def check_set(escape_or_set: re.Match[str]) -> str:
        members = _CLASS.sub(spell_out, escape_or_set["members"] or "")
        for first, last in _CHARACTER_RANGE.findall(members):
            if first > last:
                advice = "a set matches one character, so write it like [0-9] or [a-zA-Z]"
                raise ValueError(f"{text!r} has the range {first}-{last}, which runs backwards; {advice}")
        return _CLASS.sub(spell_out, escape_or_set[0])

    return _ESCAPE_OR_SET.sub(check_set, text)


def ignore_pattern(text: str) -> str:
    """Check a line in the syntax of .gitignore."""
    is_comment = text.startswith("#")
    can_be_wrong = "[" in text or "\\" in text or "!" in text
    if is_comment or not can_be_wrong:  # the usual case, without a slow import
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
