"""Follows a Makefile or a shell script, as far as it is plain: variables, and commands that no condition governs.

Their conditions are mostly calls of other programs, so none is evaluated. Whatever one may affect is left out.
"""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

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
_MAKE_RULE = re.compile(r"(?P<targets>[^:=]+)::?(?P<needs>[^=;]*)(?:;.*)?")
_MAKE_GOAL = re.compile(r"\.DEFAULT_GOAL\s*[:?]?=\s*(.*)")
# A loop whose body has brackets up to three deep, as in `$(eval A += $(sm))`.
_IN_BRACKETS = r"(?>[^()]|\((?>[^()]|\((?>[^()]|\([^()]*+\))*+\))*+\))"
_MAKE_LOOP = re.compile(
    rf"\$\(foreach\s+(?P<name>\w+)\s*,(?P<items>(?>(?!,){_IN_BRACKETS})*+),(?P<body>(?>{_IN_BRACKETS})*+)\)"
)
_MAKE_EVAL = re.compile(rf"\$\(eval\s+((?>{_IN_BRACKETS})*+)\)")

_SHELL_ASSIGNMENT = re.compile(r"""(?:export\s+)?(?P<name>\w+)(?P<operator>\+?)=(?P<value>"[^"]*"|'[^']*'|\S*)""")
# `$NAME`, `${NAME}` or `${NAME:-default}`.
_SHELL_REFERENCE = re.compile(r"\$(?:(?P<bare>\w+)|\{(?P<name>\w+)(?::?-(?P<default>[^{}]*))?\})")
_SHELL_OPENS = re.compile(r"(?:^|;\s*)(?:if|case|for|while|until)\b|(?<!\S)\{(?!\S)|\)\{")
_SHELL_CLOSES = re.compile(r"(?:^|;\s*)(?:fi|esac|done|\})(?![\w-])")


class _Rule(NamedTuple):
    targets: list[str]
    needs: list[str]


def run_make(path: str, data: bytes, trace: Trace) -> None:
    """Note the archs that the default goal passes, if every other command with archs does too: any may be made."""
    variables: dict[str, str] = {}
    rules = [_Rule([], [])]
    recipes: list[tuple[_Rule, str]] = []
    goal = None
    depth = 0
    for line in _with_evals(_lines(path, data, trace), variables, trace):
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
            recipes.append((rules[-1], GAP if depth and _RUNS_A_COMPILER.search(line) else line))
            if "$(MAKE)" in line:
                rules[-1].needs.extend(_expand_make(line.partition("$(MAKE)")[2], variables).split())
        elif chosen := _MAKE_GOAL.fullmatch(statement):
            goal = _expand_make(chosen[1], variables)
        elif header := _MAKE_RULE.fullmatch(_expand_make(statement, variables)):
            rules.append(_Rule(header["targets"].split(), header["needs"].split()))

    made = _made_by_default(rules, goal, trace)
    is_passed_by_default = False
    archs_of_each_command = []
    for rule, recipe in recipes:
        passed_here = trace.archs_of_flags(_expand_make(recipe, variables))
        trace.passed += passed_here
        if passed_here or recipe == GAP:
            archs_of_each_command.append({passed.arch for passed in passed_here})
            is_passed_by_default |= rule in made
    if not is_passed_by_default:
        trace.passed.clear()
    trace.passed = [passed for passed in trace.passed if all(passed.arch in archs for archs in archs_of_each_command)]


def _made_by_default(rules: list[_Rule], goal: str | None, trace: Trace) -> list[_Rule]:
    """List the rules that a plain `make` may run."""
    targets = [target for rule in rules for target in rule.targets]
    goals = [goal] if goal else [name for name in targets if "%" not in name and ("/" in name or name[0] != ".")]
    wanted = set(goals[:1])
    pending = list(wanted)
    made = []
    while pending:
        trace.step()
        name = pending.pop()
        found = [rule for rule in rules if any(_may_make(target, name) for target in rule.targets)]
        rules = [rule for rule in rules if rule not in found]
        made += found
        needs = {need.replace("%", GAP) for rule in found for need in rule.needs}
        pending += needs - wanted
        wanted |= needs
    return made


def _may_make(target: str, name: str) -> bool:
    """Tell whether a rule's target may be a wanted name. An unknown name is a file's, not a word such as `legacy`."""
    if GAP in name:
        return any(mark in target for mark in (GAP, "%", ".", "/"))
    if target.startswith(".cu."):  # a suffix rule
        return True
    if "%" in target:  # also for a file in between, which a built-in rule asks for
        return target.endswith(".o") or fnmatchcase(name, target.replace("%", "*").replace(GAP, "*"))
    return target == name


def _with_evals(lines: Iterator[str], variables: dict[str, str], trace: Trace) -> Iterator[str]:
    """Replace each line of `$(eval ...)` calls, in a loop or not, with the statements that it makes."""
    for line in lines:
        if not line.lstrip(" ").startswith(("$(foreach", "$(eval")):
            yield line
            continue
        for statement in _MAKE_EVAL.findall(_unrolled(line, variables)):
            trace.step()
            yield _expand_make(statement, variables)


def _unrolled(text: str, variables: dict[str, str]) -> str:
    """Write out each `$(foreach ...)`."""

    def turns(loop: re.Match[str]) -> str:
        items = _expand_make(loop["items"], variables, with_loops=False).split()
        if len(items) * len(loop["body"]) > LONGEST_TEXT:
            return GAP
        reference = re.compile(rf"\$[({{]{loop['name']}[)}}]")
        return " ".join(item.join(reference.split(loop["body"])) for item in items)

    return _MAKE_LOOP.sub(turns, text)[: LONGEST_TEXT + 1]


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


def _expand_make(text: str, variables: dict[str, str], *, with_loops: bool = True) -> str:
    """Replace each `$(NAME)`, from the inside out. The result of a function, such as `$(shell ...)`, is unknown."""
    for _ in range(8):
        if "$" not in text:
            break
        if with_loops:
            text = _unrolled(text, variables)
        text = _MAKE_REFERENCE.sub(lambda match: variables.get(match["inside"], GAP), text)
        if len(text) > LONGEST_TEXT:
            return GAP
    return text
