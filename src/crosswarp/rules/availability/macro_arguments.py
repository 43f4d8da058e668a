"""Tells whether a word is passed to a macro of the project's that may never show it to the compiler.

#define LOAD(name) dlsym(library, #name)
LOAD(cudaThreadSynchronize);             needs no declaration
"""

import re

from crosswarp.preprocessor import Code, Project

_LOOK_BACK = 1000  # how many characters before a word are searched for the calls around it
_BRACKET = re.compile(r"(\w*)\s*\(|\)")


class MacroArguments:
    """Get it with `Project.cached`."""

    def __init__(self, project: Project) -> None:
        self._index = project.index
        self._definitions: dict[str, list[tuple[list[str], str]]] = {}

    def macro_hiding(self, code: Code, offset: int) -> str | None:
        """Name a macro around an offset that has a definition which drops, quotes or pastes that argument."""
        open_calls: list[re.Match[str]] = []
        for bracket in _BRACKET.finditer(code.text, max(offset - _LOOK_BACK, 0), offset):
            if bracket[0] != ")":
                open_calls.append(bracket)
            elif open_calls:
                open_calls.pop()
        for call in open_calls:
            name = call[1]
            if not name or not self._index.is_defined(name):
                continue
            position = len(code.split(call.end(), offset, ",")) - 1
            if any(_hides(parameters, body, position) for parameters, body in self._definitions_of(name)):
                return name
        return None

    def _definitions_of(self, name: str) -> list[tuple[list[str], str]]:
        """List the parameters and the body of each function-like definition."""
        if name not in self._definitions:
            pattern = rb"define[ \t]+%s\([^)]*\)(?:[^\n\\]|\\\r?[\s\S])*" % name.encode("latin-1")
            self._definitions[name] = []
            for _, text in self._index.search(pattern):
                parameters, _, body = text.partition("(")[2].partition(")")
                self._definitions[name].append((re.findall(r"\w+|\.\.\.", parameters), body))
        return self._definitions[name]


def _hides(parameters: list[str], body: str, position: int) -> bool:
    if not parameters:
        return False
    parameter = parameters[min(position, len(parameters) - 1)]
    if parameter == "...":
        return "__VA_ARGS__" not in body
    without_operators = re.sub(r"\w*\s*##\s*\w+|#\s*\w+", " ", body)
    return parameter not in re.findall(r"\w+", without_operators)
