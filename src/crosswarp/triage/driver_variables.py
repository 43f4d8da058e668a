"""Finds the variables of a Makefile or a script whose values a revert changes.

    ALL = fp32 fp8              if the revert takes fp8 out of this line,
    export DTYPES = $(ALL)      both ALL and DTYPES change

A test that reads DTYPES from its environment then checks less, and still passes under the same name.
"""

import re
from collections import defaultdict

# An assignment to a variable. Its value is taken to be the rest of the line.
_ASSIGNMENT = re.compile(
    r"""
    (?<![\w-]) (?P<name> [A-Za-z_]\w* )        # a whole word, and not an option such as `--jobs=4`
    (?: ["']? \]? [ \t]* [:+?]{0,2} = (?!=)    # `X = 1`, `X += 1`, `X=1 pytest`, `env["X"] = "1"`
      | ["'] :                                 # `{"X": "1"}`
      | \} [ ]                                 # CMake's `set(ENV{X} 1)`
    )
    (?= (?P<value> .* ) )                      # not consumed, since a line may set several
    """,
    re.VERBOSE,
)
# A use of a variable: `$X`, `$(X)` or `${X}`.
_USE = re.compile(r"\$[({]?(\w+)")


def changed_variables(before: str, after: str) -> set[str]:
    """List the variables that are set differently in two versions of a file, and the variables derived from those."""
    old = _values_by_name(before)
    new = _values_by_name(after)
    changed = {name for name in old.keys() | new.keys() if old[name] != new[name]}
    # Add the variables whose values use a changed one, until there are no more.
    while True:
        derived = {name for name, values in old.items() if changed & used_variables(" ".join(values))}
        if derived <= changed:
            return changed
        changed |= derived


def used_variables(text: str) -> set[str]:
    """List the variables whose values go into this text."""
    return set(_USE.findall(text))


def _values_by_name(text: str) -> dict[str, list[str]]:
    """Map each variable to the values that it is given, in order. An unknown name gives an empty list."""
    values = defaultdict(list)
    for assignment in _ASSIGNMENT.finditer(text):
        values[assignment["name"]].append(" ".join(assignment["value"].split()))
    return values
