"""Follows the variables of build scripts to the statements that set them.

`cp $src $out` doesn't show which files it copies. Tracing `out` finds `out=$stem.cpp`, and tracing `stem` in turn finds
`stem=kernel`. Nothing is evaluated: callers get the text of those statements, and search it for file names.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from crosswarp.guards.evidence.statements import Statement, lines_with, statement_at
from crosswarp.sources.build_scripts import Script

# Ways to set a variable in CMake. Each alternative captures some words, one of which is the variable's name.
_CMAKE_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:
        (?i: set | foreach | get_\w+ ) \s*\(\s* (\w+)                            # set(NAME
        | (?i: list | file ) \s*\(\s* [A-Z_]+ \s+ (\w+)                          # list(APPEND NAME
        | (?i: string | cmake_path | aux_source_directory ) \s*\( ([^)]*)        # string(REPLACE a b NAME
    )""",
    re.VERBOSE | re.MULTILINE,
)
# The same for make, shells and Python.
_NON_CMAKE_ASSIGNMENT = re.compile(
    r"""
    (?: ^ | ; | \bdo\b ) [ \t]* (?:export[ ])? (\w++)    # a name at the start of a statement, and then
        (?: [ \t]*[:+?]?=(?!=)                           # `=`, `:=`, `+=` or `?=`, but not `==`
          | \.(?:append|extend)\( )                      # or `.append(`
    | \bfor[ ] ([\w, ]+?) [ ]in\b                        # for name in, for a, b in
    """,
    re.VERBOSE | re.MULTILINE,
)
# A match of that slow pattern lies within a line that has one of these.
_NON_CMAKE_ASSIGNMENT_HINTS = ("=", ".append(", ".extend(", "for ")
_APPENDS = re.compile(r"APPEND|\+=")
# `$NAME`, `${NAME}` or `$(NAME)`.
_DOLLAR_NAME = re.compile(r"\$[{(]?(\w+)")
_STRING = re.compile(r""""[^"\n]*"|'[^'\n]*'""")
# A name that is not an attribute, a function or a keyword argument.
_BARE_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*\b(?!\s*[(=])")
# The variable in a format string such as `f"{name}.cpp"`.
_NAME_IN_BRACES = re.compile(r"\{(\w+)")
_KEYWORDS = frozenset(("for", "in", "if", "else", "and", "or", "not", "is", "with", "as", "return", "self"))
# `if(NAME STREQUAL`, which only reads the variable.
_CMAKE_COMPARISON = re.compile(r"\w+\s+(?:STREQUAL|MATCHES)\b")
# `set(NAME CXX)`, whose value is one literal word. It captures that word.
_CMAKE_PLAIN_SET = re.compile(r"""\s*(?i:set)\s*\(\s*\w+\s+"?(\w+)"?\s*(?:PARENT_SCOPE\s*)?\)""")


def trace_assignments(text: str, script: Script, other_scripts: list[Script]) -> list[str]:
    """List the statements that set the variables in `text`, then those that set the variables in them, and so on.

    `text` is a piece of `script`. An assignment in `other_scripts` counts if it appends to the variable, or if `script`
    never sets the variable. The variables in such an assignment are not traced further, since short names such as `src`
    would soon lead to every statement of the project.
    """
    found = []
    pending = list(_variables_read_by(text, script))
    seen = set(pending)
    while pending:
        name = pending.pop()
        own_assignments = [statement.text for statement in _assignments(name, script)]
        found += own_assignments
        for other in other_scripts:
            if other is script or name not in other.text:
                continue
            for statement in _assignments(name, other):
                if not own_assignments or _APPENDS.search(statement.text):
                    found.append(statement.text)
        new_names = _variables_read_by("\n".join(own_assignments), script) - seen
        seen |= new_names
        pending += new_names
    return found


def cmake_values(name: str, scripts: list[Script]) -> set[str | None]:
    """List the words that a CMake variable is set to. None stands for a value that can't be read.

    `set(LANG CXX)` gives "CXX". `set(LANG ${OTHER})` gives None, and so does a variable that no script sets.
    """
    values: set[str | None] = set()
    for script in scripts:
        if not script.is_cmake:
            if re.search(rf'{name}["=:]', script.text):  # set on CMake's command line, or in a preset
                values.add(None)
            continue
        for statement in _mentions(name, script):
            if statement.before.endswith("${") or _CMAKE_COMPARISON.match(statement.after):
                continue  # the statement only reads the variable
            plain = _CMAKE_PLAIN_SET.match(statement.text)
            values.add(plain[1] if plain else None)
    return values or {None}


def _variables_read_by(text: str, script: Script) -> set[str]:
    """List the variables that a piece of a script may read."""
    if script.is_python_like:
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
        is_inside_brackets = script.is_python_like and statement.before.strip()
        # Inside brackets, `name = ` is a keyword argument. Only a comprehension's `for` sets a variable there.
        if is_inside_brackets and not statement.after.startswith("for "):
            continue
        yield statement


@lru_cache(maxsize=64)
def _assignment_offsets(script: Script) -> dict[str, list[int]]:
    """For each variable, list where the script may set it."""
    offsets: dict[str, list[int]] = {}
    for match in _assignment_matches(script):
        words = "".join(match.groups(default=""))
        for name in re.findall(r"(?<![\w{])\w+", words):  # a word after `{`, as in `${NAME}`, is only read
            offsets.setdefault(name, []).append(match.start())
    return offsets


def _assignment_matches(script: Script) -> Iterator[re.Match[str]]:
    if script.is_cmake:
        yield from _CMAKE_ASSIGNMENT.finditer(script.text)
        return
    for start, end in lines_with(_NON_CMAKE_ASSIGNMENT_HINTS, script.text):
        yield from _NON_CMAKE_ASSIGNMENT.finditer(script.text, start, end)


def _mentions(name: str, script: Script) -> Iterator[Statement]:
    """Yield the statement around each use of a name as a whole word."""
    # The word boundary on the left is checked last, since a pattern that starts with plain text is far quicker.
    for match in re.finditer(rf"{name}\b(?<!\w{name})", script.text):
        yield statement_at(script, match.start())
