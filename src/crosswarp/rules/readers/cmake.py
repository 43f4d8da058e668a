"""Reads the conditions of CMake's `if`, `elseif` and `while` that test a toolkit's or torch's version.

`if(WIN32 AND CUDA_VERSION VERSION_LESS 12.4)` is split into tokens, and becomes a formula (see formulas.py): an AND
with two leaves. Nothing is known about `WIN32`. For the comparison, we imitate CMake's operator on every CUDA version
(see tabulation.py), and so learn the configurations in which it is true.
"""

import re

from msgspec import Struct
from msgspec.structs import replace

from crosswarp.backends import CUDA, ROCM
from crosswarp.preprocessor import Point, lexer
from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.formulas import AND, NOT, OPERATORS, OR, Formula, PartComparison, Syntax, VersionTest, mirrored
from crosswarp.rules.readers.tabulation import TORCH, Tabulator, padded


class _VersionVariable(Struct, frozen=True):
    """Describes a version variable that CMake or a package sets."""

    software: str
    """Whose version it holds: a backend's name, or TORCH."""
    length: int
    """How many numbers it has: 2 for 12.4, and 3 for 12.4.131."""


# CMAKE_HIP_COMPILER_VERSION is not here, since it holds clang's version.
VERSION_VARIABLES = {
    "CUDA_VERSION": _VersionVariable(CUDA.name, 2),
    "CUDA_VERSION_STRING": _VersionVariable(CUDA.name, 2),
    "CUDAToolkit_VERSION": _VersionVariable(CUDA.name, 3),
    "CMAKE_CUDA_COMPILER_VERSION": _VersionVariable(CUDA.name, 3),
    "HIP_VERSION": _VersionVariable(ROCM.name, 3),
    "hip_VERSION": _VersionVariable(ROCM.name, 3),
    "ROCM_VERSION": _VersionVariable(ROCM.name, 3),
    "ROCM_VERSION_DEV": _VersionVariable(ROCM.name, 3),
    "Torch_VERSION": _VersionVariable(TORCH, 3),
    "TORCH_VERSION": _VersionVariable(TORCH, 3),
}
SYMBOL_BY_WORD = {"LESS": "<", "LESS_EQUAL": "<=", "GREATER": ">", "GREATER_EQUAL": ">=", "EQUAL": "=="}
_SYNTAX = Syntax("AND", "OR", "NOT ", {op: word for word, op in SYMBOL_BY_WORD.items()})

# An operator's prefix says how it compares its two sides.
_AS_VERSIONS = "VERSION_"
_AS_STRINGS = "STR"
_AS_NUMBERS = ""  # plain `LESS` has no prefix
# `VERSION_LESS`, `STREQUAL` or `GREATER`.
OPERATOR = re.compile(rf"(?P<prefix>{_AS_VERSIONS}|{_AS_STRINGS}|{_AS_NUMBERS})(?P<word>{'|'.join(SYMBOL_BY_WORD)})")
# `CUDA_VERSION` or `${HIP_VERSION_MAJOR}`.
_VARIABLE = re.compile(rf"(?:\$\{{)?(?P<base>{'|'.join(VERSION_VARIABLES)})(?:_(?P<part>MAJOR|MINOR))?\}}?")
# `12`, `12.4` or `6.2.41134`. A number like 60200 is not matched: the project then uses its own encoding.
_VERSION = re.compile(r"[0-9]{1,2}(?:\.[0-9]{1,6}){0,2}")

# The possessive forms `++`, `*+` and `(?>...)` below only prevent slow backtracking.
# A string: `"text"`, or `[==[text]==]` with equally many `=` at both ends. An unclosed one runs to the end of the file.
_QUOTED = r'"(?>[^"\\]++|\\.)*+"?|\[(?P<level>=*+)\[.*?(?:\](?P=level)\]|\Z)'
# `#[==[text]==]` or `# text`.
_COMMENT = r"#\[(?P<depth>=*+)\[.*?(?:\](?P=depth)\]|\Z)|#[^\n]*+"
# `if(` at the start of a line. Comments, strings and escapes match too, so that an `if(` inside one is skipped.
_COMMAND = re.compile(rf"{_COMMENT}|{_QUOTED}|\\.|\n[ \t]*+(?P<name>(?i:if|elseif|while))[ \t]*+\(", re.DOTALL)
# A token: a string, a parenthesis or a bare word. Comments match too, without the `token` group, so they are skipped.
TOKEN = re.compile(rf'{_COMMENT}|(?P<token>{_QUOTED}|[()]|(?>[^\s()#"\\]++|\\.)++)', re.DOTALL)
# `message(FATAL_ERROR` or `message(SEND_ERROR`, after any space and comments. An `if` whose body starts so rejects
# unsupported versions. It is meant to be false on all supported ones, so it is never reported as dead.
_ERROR_MESSAGE = re.compile(r"(?>\s|#[^\n]*+)*+(?i:message)\s*\(\s*(?:FATAL|SEND)_ERROR")
_DEPTH_CHANGE = {"(": 1, ")": -1}


def read_conditions(file: CheckedFile) -> list[VersionTest]:
    """List the conditions that name a version variable."""
    if not any(name.encode() in file.data for name in VERSION_VARIABLES):
        return []
    text = lexer.decode(file.data)
    # Prepend a newline, because _COMMAND expects one before each command. The count of newlines before an offset is
    # then also its line number. `text_start` skips a byte order mark.
    text = "\n" + text[lexer.text_start(text) :]
    tabulator = Tabulator(file.project, mentions_torch_version="TORCH_VERSION" in text.upper())

    conditions: list[VersionTest] = []
    position = 0
    line = 0
    counted_to = 0
    while True:
        command = _COMMAND.search(text, position)
        if not command:
            return conditions
        position = command.end()
        if not command["name"]:  # a comment, a string or an escape
            continue
        tokens, position = _read_arguments(text, position)
        if not any(_VARIABLE.fullmatch(token.strip('"')) for token in tokens):
            continue
        # Count only the lines since the last condition, so that the file is scanned once.
        line += text.count("\n", counted_to, command.end())
        counted_to = command.end()
        conditions.append(
            VersionTest(
                formula=_formula(tokens, tabulator),
                line=line,
                source=_quote(text, command.start(), position),
                syntax=_SYNTAX,
                space=tabulator.space,
                may_be_dead=not _ERROR_MESSAGE.match(text, position),
            )
        )


def _read_arguments(text: str, start: int) -> tuple[list[str], int]:
    """Return a command's tokens, and the offset after its closing bracket. An unclosed command has no tokens.

    `start` is just after the command's `(`. `if(NOT (A OR B))` gives NOT, `(`, A, OR, B and `)`.
    """
    tokens: list[str] = []
    depth = 1
    for match in TOKEN.finditer(text, start):
        token = match["token"]
        if not token:
            continue
        depth += _DEPTH_CHANGE.get(token, 0)
        if depth == 0:
            return tokens, match.end()
        tokens.append(token)
    return [], len(text)


def _quote(text: str, start: int, end: int) -> str:
    """Return a command as it is written, with the rest of its last line."""
    line_end = text.find("\n", end)
    if line_end < 0:
        line_end = len(text)
    return lexer.readable(text[start:line_end]).replace("\r", "").strip()


def _formula(tokens: list[str], tabulator: Tabulator) -> Formula:
    """Parse a condition. Whatever we don't understand becomes a leaf about which nothing is known."""
    # The text for messages: the tokens NOT, `(`, A and `)` are written as `NOT (A)`.
    text = lexer.readable(" ".join(tokens)).replace("( ", "(").replace(" )", ")")
    connectives = _top_level_connectives(tokens)
    if connectives:
        return _and_or_formula(text, tokens, connectives, tabulator)
    if tokens[:1] == ["NOT"]:
        return Formula(text, NOT, (_formula(tokens[1:], tabulator),))
    if tokens[:1] == ["("] and tokens[-1] == ")":
        return _formula(tokens[1:-1], tabulator)
    if len(tokens) == 3:
        left, operator, right = tokens
        return _comparison(text, left, operator, right, tabulator)
    return Formula(text)


def _top_level_connectives(tokens: list[str]) -> list[int]:
    """List the positions of each AND and OR that is in no bracket."""
    positions = []
    depth = 0
    for position, token in enumerate(tokens):
        depth += _DEPTH_CHANGE.get(token, 0)
        if depth == 0 and token in ("AND", "OR"):
            positions.append(position)
    return positions


def _and_or_formula(text: str, tokens: list[str], connectives: list[int], tabulator: Tabulator) -> Formula:
    """Parse operands that are joined by AND and OR. `connectives` are the positions of those words in `tokens`."""
    is_mixed = len({tokens[position] for position in connectives}) > 1
    if is_mixed:
        if len(connectives) > 2:
            # Give up, because CMake doesn't document how it groups a longer mix. The parentheses keep the text
            # together if it becomes part of a suggestion.
            return Formula(f"({text})")
        # AND and OR have equal precedence: `a OR b AND c` is `(a OR b) AND c`. So split at the last one.
        connectives = connectives[-1:]

    operands = []
    start = 0
    for end in (*connectives, len(tokens)):
        operands.append(_formula(tokens[start:end], tabulator))
        start = end + 1
    op = AND if tokens[connectives[-1]] == "AND" else OR
    return Formula(text, op, tuple(operands))


def _comparison(text: str, left: str, operator_token: str, right: str, tabulator: Tabulator) -> Formula:
    """Parse a comparison such as `CUDA_VERSION VERSION_LESS 12.4`, with the variable on either side."""
    operator = OPERATOR.fullmatch(operator_token)
    if not operator:
        return Formula(text)
    prefix = operator["prefix"]
    op = SYMBOL_BY_WORD[operator["word"]]
    # Put the variable on the left: `12.4 LESS CUDA_VERSION` becomes `CUDA_VERSION GREATER 12.4`.
    if _VERSION.fullmatch(left.strip('"')):
        left, right = right, left
        op = mirrored(op)
    variable = _VARIABLE.fullmatch(left.strip('"'))
    literal = right.strip('"')
    if not variable or not _VERSION.fullmatch(literal):
        return Formula(text)
    # STRLESS and its like are a mistake, because as strings "9.0" is above "12.4". Such a test is not evaluated.
    # The rule `string-version` reports it, and suggests this fix.
    if prefix == _AS_STRINGS and op != "==":
        return Formula(text, string_order_fix=text.replace(operator_token, _AS_VERSIONS + operator["word"]))

    def holds_for(value: str) -> bool:
        return OPERATORS[op](comparable(value, prefix), comparable(literal, prefix))

    def evaluate(version: Point | None) -> bool | None:
        """Give CMake's answer for a version, or for a build without the toolkit (None). Return None for an error."""
        if version:
            return holds_for(_variable_text(variable, version))
        if left.startswith("$"):
            return None  # an unset `${CUDA_VERSION}` without quotes vanishes, which leaves a syntax error
        # The toolkit is absent, so the variable is unset. VERSION_ operators treat it as 0, and the others are false.
        return prefix == _AS_VERSIONS and holds_for("0")

    name = variable[0].strip("${}")
    major_or_minor = None
    if variable["part"] and literal.isdigit():
        major_or_minor = PartComparison(name, variable["part"] == "MINOR", op, int(literal))
    leaf = tabulator.make_leaf(text, VERSION_VARIABLES[variable["base"]].software, evaluate)
    return replace(leaf, presence_test=f"DEFINED {name}", major_or_minor=major_or_minor)


def _variable_text(variable: re.Match[str], version: Point) -> str:
    """Return a variable's text for a version. For 12.4.131, CUDA_VERSION is "12.4" and CUDA_VERSION_MINOR is "4"."""
    if variable["part"] == "MAJOR":
        return str(version[0])
    if variable["part"] == "MINOR":
        return str(version[1])
    length = VERSION_VARIABLES[variable["base"]].length
    return ".".join(str(number) for number in version[:length])


def comparable(value: str, prefix: str) -> object:
    """Convert one side of a comparison as CMake does for an operator with this prefix."""
    numbers = value.split(".")
    if prefix == _AS_VERSIONS:
        return padded(int(number) for number in numbers)
    if prefix == _AS_STRINGS:
        return value
    return float(".".join(numbers[:2]))  # CMake reads 12.4.131 as the number 12.4
