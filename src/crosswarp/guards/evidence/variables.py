"""Follows the variables of build scripts to the statements that set them."""

import re
from collections.abc import Iterator
from functools import lru_cache

from crosswarp.guards.evidence.statements import Statement, lines_with, statement_at
from crosswarp.sources.build_scripts import Script

# Ways to set a variable. Each alternative captures the words among which the variable's name is.
_CMAKE_SETS = re.compile(
    r"""^[ \t]*(?:
        (?i: set | foreach | get_\w+ ) \s*\(\s* (\w+)                            # set(NAME
        | (?i: list | file ) \s*\(\s* [A-Z_]+ \s+ (\w+)                          # list(APPEND NAME
        | (?i: string | cmake_path | aux_source_directory ) \s*\( ([^)]*)        # string(REPLACE a b NAME
    )""",
    re.VERBOSE | re.MULTILINE,
)
_OTHERS_SET = re.compile(
    r"""(?: ^ | ; | \bdo\b ) [ \t]* (?:export[ ])? (\w++) (?: [ \t]*[:+?]?=(?!=) | \.(?:append|extend)\( )
    | \bfor[ ] ([\w, ]+?) [ ]in\b""",
    re.VERBOSE | re.MULTILINE,
)
# A match of that slow pattern lies within a line that has one of these.
_OTHERS_SET_HINTS = ("=", ".append(", ".extend(", "for ")
_ADDS = re.compile(r"APPEND|\+=")
_DOLLAR_NAME = re.compile(r"\$[{(]?(\w+)")
_STRING = re.compile(r""""[^"\n]*"|'[^'\n]*'""")
# A name that is not an attribute, a function or a keyword argument.
_BARE_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*\b(?!\s*[(=])")
_NAME_IN_BRACES = re.compile(r"\{(\w+)")
_KEYWORDS = frozenset(("for", "in", "if", "else", "and", "or", "not", "is", "with", "as", "return", "self"))
# `if(NAME STREQUAL`, which only reads the variable.
_CMAKE_COMPARISON = re.compile(r"\w+\s+(?:STREQUAL|MATCHES)\b")
_CMAKE_PLAIN_SET = re.compile(r"""\s*(?i:set)\s*\(\s*\w+\s+"?(\w+)"?\s*(?:PARENT_SCOPE\s*)?\)""")


def assignments_behind(text: str, script: Script, others: list[Script]) -> list[str]:
    """List the statements that set the variables in a piece of a script, then those that set theirs, and so on.

    A statement in one of the other scripts counts if it adds to the variable, or if this script never sets it. Its own
    variables are not followed, since short names such as `src` would soon lead to every statement of the project.
    """
    found = []
    pending = list(_names_in(text, script))
    seen = set(pending)
    while pending:
        name = pending.pop()
        own = [statement.text for statement in _assignments(name, script)]
        found += own
        for other in others:
            if other is script or name not in other.text:
                continue
            for statement in _assignments(name, other):
                if not own or _ADDS.search(statement.text):
                    found.append(statement.text)
        new_names = _names_in("\n".join(own), script) - seen
        seen |= new_names
        pending += new_names
    return found


def cmake_values(name: str, scripts: list[Script]) -> set[str | None]:
    """List the words that a CMake variable is set to. None stands for a value that can't be read."""
    values: set[str | None] = set()
    for script in scripts:
        if not script.is_cmake:
            if re.search(rf'{name}["=:]', script.text):  # set on CMake's command line, or in a preset
                values.add(None)
            continue
        for statement in _mentions(name, script):
            if statement.before.endswith("${") or _CMAKE_COMPARISON.match(statement.after):
                continue
            plain = _CMAKE_PLAIN_SET.match(statement.text)
            values.add(plain[1] if plain else None)
    return values or {None}


def _names_in(text: str, script: Script) -> set[str]:
    """List the variables that a piece of a script may read."""
    if script.is_bracketed:
        names = _BARE_NAME.findall(_STRING.sub("", text)) + _NAME_IN_BRACES.findall(text)
        return set(names) - _KEYWORDS
    names = _DOLLAR_NAME.findall(text)
    if script.is_cmake:
        # `foreach(file IN LISTS A B)` reads variables without a `$`.
        for lists in re.findall(r"\bLISTS\b([\w\s]*)", text):
            names += lists.split()
    return set(names)


def _assignments(name: str, script: Script) -> Iterator[Statement]:
    """Yield the statements of one script that set a variable."""
    for offset in _assignment_offsets(script).get(name, ()):
        statement = statement_at(script, offset)
        is_inside_brackets = script.is_bracketed and statement.before.strip()
        # There, `name = ` is a keyword argument.
        if not is_inside_brackets or statement.after.startswith("for "):
            yield statement


@lru_cache(maxsize=64)
def _assignment_offsets(script: Script) -> dict[str, list[int]]:
    """For each variable, list where the script may set it."""
    offsets: dict[str, list[int]] = {}
    for match in _assignment_matches(script):
        words = "".join(match.groups(default=""))
        for name in re.findall(r"(?<![\w{])\w+", words):
            offsets.setdefault(name, []).append(match.start())
    return offsets


def _assignment_matches(script: Script) -> Iterator[re.Match[str]]:
    if script.is_cmake:
        yield from _CMAKE_SETS.finditer(script.text)
        return
    for start, end in lines_with(_OTHERS_SET_HINTS, script.text):
        yield from _OTHERS_SET.finditer(script.text, start, end)


def _mentions(name: str, script: Script) -> Iterator[Statement]:
    # The word boundary on the left is checked last, since a pattern that starts with plain text is far quicker.
    for match in re.finditer(rf"{name}\b(?<!\w{name})", script.text):
        yield statement_at(script, match.start())
