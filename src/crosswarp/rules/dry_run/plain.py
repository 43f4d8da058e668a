"""Follows a Makefile or a shell script, as far as it is plain: variables, and commands that no condition governs.

Their conditions are mostly calls of other programs, so none is evaluated. Whatever one may affect is left out.
"""

import re
from collections.abc import Iterator

from crosswarp.preprocessor import lexer
from crosswarp.rules.dry_run.trace import ARCH_VARIABLES, GAP, LONGEST_TEXT, Trace

_COMMENT = re.compile(r"(?<!\S)#.*")
# `cuda-11.8`, `CUDA_VERSION=12` or `cu118`. A script that names a toolkit is not meant for the others.
_NAMES_A_TOOLKIT = re.compile(r"(?i)(?:cuda|rocm)(?:toolkit)?[-_/:= ]?(?:ver(?:sion)?\W+)?[0-9]|\bcu1[0-9]{2}\b")
_RUNS_A_COMPILER = re.compile(r"(?i)nvcc|hipcc|cmake")
_INSTALLS_A_PACKAGE = re.compile(r"setup\.py|pip3? (?:install|wheel)|-m build|cmake")

_MAKE_ASSIGNMENT = re.compile(r"(?:(?:export|override)\s+)?(?P<name>\w+)\s*(?P<operator>[:+?]?)=\s*(?P<value>.*)")
_MAKE_REFERENCE = re.compile(r"\$[({](?P<inside>[^(){}]*)[)}]")
_MAKE_OPENS = re.compile(r"(?:ifn?eq|ifn?def|define)\b")
_MAKE_CLOSES = re.compile(r"end(?:if|ef)\b")

_SHELL_ASSIGNMENT = re.compile(r"""(?:export\s+)?(?P<name>\w+)(?P<operator>\+?)=(?P<value>"[^"]*"|'[^']*'|\S*)""")
# `$NAME`, `${NAME}` or `${NAME:-default}`.
_SHELL_REFERENCE = re.compile(r"\$(?:(?P<bare>\w+)|\{(?P<name>\w+)(?::?-(?P<default>[^{}]*))?\})")
_SHELL_OPENS = re.compile(r"(?:^|;\s*)(?:if|case|for|while|until)\b|(?<!\S)\{(?!\S)|\)\{")
_SHELL_CLOSES = re.compile(r"(?:^|;\s*)(?:fi|esac|done|\})(?![\w-])")


def run_make(path: str, data: bytes, trace: Trace) -> None:
    """Note the archs that every compiler command of a Makefile passes, since any of its targets may be the one made."""
    variables: dict[str, str] = {}
    recipes = []
    depth = 0
    for line in _lines(path, data, trace):
        statement = line.strip()
        assignment = _MAKE_ASSIGNMENT.fullmatch(statement)
        if _MAKE_OPENS.match(statement):
            depth += 1
        elif _MAKE_CLOSES.match(statement):
            depth -= 1
        elif assignment and (depth or not line.startswith("\t")):
            is_set_already = assignment["operator"] == "?" and assignment["name"] in variables
            value = assignment["value"]
            if assignment["operator"] == ":":
                value = _expand_make(value, variables)
            if not is_set_already:
                _assign(variables, assignment, f" {value}", is_sure=not depth)
        elif line.startswith("\t"):
            recipes.append(GAP if depth and _RUNS_A_COMPILER.search(line) else line)

    archs_of_each_command = []
    for recipe in recipes:
        command = _expand_make(recipe, variables)
        first = len(trace.passed)
        trace.pass_flags(command)
        archs = {passed.arch for passed in trace.passed[first:]}
        if archs or recipe == GAP:
            archs_of_each_command.append(archs)
    trace.passed = [passed for passed in trace.passed if all(passed.arch in archs for archs in archs_of_each_command)]


def run_shell(path: str, data: bytes, trace: Trace) -> None:
    """Note the archs that a script's top-level commands pass."""
    variables: dict[str, str] = {}
    depth = 0

    def referenced(match: re.Match[str]) -> str:
        return variables.get(match["bare"] or match["name"]) or match["default"] or GAP

    for line in _lines(path, data, trace):
        statement = line.strip()
        depth += len(_SHELL_OPENS.findall(statement))
        is_sure = depth == 0 and "||" not in statement and not statement.startswith(("[", "test ", "echo "))
        depth -= len(_SHELL_CLOSES.findall(statement))
        expanded = _SHELL_REFERENCE.sub(referenced, statement)[:LONGEST_TEXT]
        assignment = _SHELL_ASSIGNMENT.fullmatch(expanded)
        if assignment:
            is_plain = "$" not in assignment["value"] and "`" not in assignment["value"]
            _assign(variables, assignment, assignment["value"].strip("\"'"), is_sure=is_sure and is_plain)
        elif not is_sure or "$(" in expanded.partition(" ")[0]:
            variables.update({match["name"]: GAP for match in _SHELL_ASSIGNMENT.finditer(statement)})
        elif _RUNS_A_COMPILER.search(statement) or _INSTALLS_A_PACKAGE.search(statement):
            trace.pass_flags(expanded)
            if _INSTALLS_A_PACKAGE.search(statement):
                trace.pass_list(" ".join(variables.get(name, "") for name in ARCH_VARIABLES))


def _lines(path: str, data: bytes, trace: Trace) -> Iterator[str]:
    """Yield the lines without comments, each joined with its continuations."""
    text = lexer.decode(data).replace("\r", "")
    text = _COMMENT.sub("", text[lexer.text_start(text) :])
    if _NAMES_A_TOOLKIT.search(text):
        return
    joined = ""
    for number, line in enumerate(text.split("\n"), 1):
        trace.step()
        trace.saw(path, number, line)
        joined += line.removesuffix("\\")
        if not line.endswith("\\"):
            yield joined[:LONGEST_TEXT]
            joined = ""


def _assign(variables: dict[str, str], assignment: re.Match[str], value: str, *, is_sure: bool) -> None:
    if not is_sure:
        value = f" {GAP}"
    if assignment["operator"] == "+":
        value = variables.get(assignment["name"], "") + value
    variables[assignment["name"]] = value.strip()[:LONGEST_TEXT]


def _expand_make(text: str, variables: dict[str, str]) -> str:
    """Replace each `$(NAME)`, from the inside out. The result of a function, such as `$(shell ...)`, is unknown."""
    for _ in range(8):
        text = _MAKE_REFERENCE.sub(lambda match: variables.get(match["inside"], GAP), text)
        if len(text) > LONGEST_TEXT:
            return GAP
    return text
