"""Makes the PTX statements that ptxas is asked about, from the patterns in instructions_probes.txt.

That file's header explains the notation. The matrix products are in instructions_matrix.py, because the sizes of their
operands take arithmetic.
"""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ci.facts import instructions_matrix
from crosswarp.catalog.instructions import PtxForm

_REGISTER_BY_BITS = {8: "c", 16: "h", 32: "r", 64: "d", 128: "q"}
DECLARATIONS = ".reg .pred p<8>; .reg .b8 c<16>; .reg .b16 h<16>; .reg .b32 r<300>; .reg .b64 d<32>;"
"""The registers that the statements use. A statement declares its own of 128 bits, which older targets lack."""

_OPERAND = re.compile(r"(?<![\w%.])(?P<kind>[pchrdqTUV])(?:\*(?P<count>\d+))?(?!\w)")


class Probe(NamedTuple):
    """One PTX statement."""

    name: str
    """The instruction or the special register that it asks about."""
    statement: str
    pattern: str
    """The pattern that it comes from."""


def all_probes() -> list[Probe]:
    probes = []
    for pattern in _patterns_in_file():
        for line in expand(pattern):
            probes.append(_probe(line, pattern))
    for pattern, line in instructions_matrix.products():
        probes.append(_probe(line, pattern))
    return probes


def _patterns_in_file() -> Iterator[str]:
    lists: dict[str, str] = {}
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        pattern = re.sub(r"\$[A-Z_]+(?![A-Z_]| =)", lambda name: lists[name[0]], line)
        name, is_list, value = pattern.partition(" = ")
        if is_list:
            lists[name] = f"({value})"
        else:
            yield pattern


def expand(pattern: str) -> list[str]:
    """List the lines that a pattern stands for: `a(.b|)` is `a.b` and `a`. Choices may be nested."""
    finished: list[str] = []  # the lines of the current choice's earlier options
    lines = [""]
    enclosing: list[tuple[list[str], list[str]]] = []
    for token in re.split(r"([(|)])", pattern):
        if token == "(":
            enclosing.append((finished, lines))
            finished, lines = [], [""]
        elif token == "|":
            finished, lines = finished + lines, [""]
        elif token == ")":
            options = finished + lines
            finished, starts = enclosing.pop()
            lines = [start + option for start in starts for option in options]
        else:
            lines = [line + token for line in lines]
    return lines


def _probe(line: str, pattern: str) -> Probe:
    name, _, operands = line.partition(" ")
    form = PtxForm.parse(name)
    numbers = {letter: count() for letter in "pchrdq"}

    def registers(operand: re.Match[str]) -> str:
        letter, length = _register_kind(operand["kind"], form)
        length = int(operand["count"] or length)
        names = [f"{letter}{next(numbers[letter])}" for _ in range(length or 1)]
        if length:
            return "{" + ",".join(names) + "}"
        return names[0]

    statement = f"{name} {_OPERAND.sub(registers, operands)}".strip().replace("!", "|")
    if next(numbers["q"]):
        statement = f"{{ .reg .b128 q<8>; {statement}; }} mov.b32 r0, 0"
    special_register = re.search(r"%\w+", operands)
    if special_register:
        name = special_register[0]
    return Probe(name, statement, pattern)


def _register_kind(kind: str, form: PtxForm) -> tuple[str, int]:
    """Give the letter of an operand's registers, and how many there are in its vector, or 0 if it is no vector."""
    if kind.islower():
        return kind, 0
    ptx_type = form.types[-1] if kind == "U" else form.types[0]
    length = 0
    for modifier in form.modifiers:
        if kind == "V" and re.fullmatch(r"v\d", modifier):
            length = int(modifier[1:])
    return _REGISTER_BY_BITS[instructions_matrix.bits(ptx_type)], length
