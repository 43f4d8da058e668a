"""CMake's `if`, `elseif` and `while` on the toolkit's or torch's version."""

import re
from collections.abc import Iterator

from crosswarp.findings import Finding
from crosswarp.preprocessor import lexer
from crosswarp.preprocessor.axes import Point
from crosswarp.preprocessor.project import Project
from crosswarp.rules.formulas import OPERATORS, Formula, Language, Part, mirrored
from crosswarp.rules.places import Place
from crosswarp.rules.readers.judgement import review
from crosswarp.rules.readers.trials import TORCH, Trials, as_strings, trials

_WORDS = {"LESS": "<", "LESS_EQUAL": "<=", "GREATER": ">", "GREATER_EQUAL": ">=", "EQUAL": "=="}
_CMAKE = Language("AND", "OR", "NOT ", {op: word for word, op in _WORDS.items()})
_OPERATOR = re.compile(rf"(VERSION_|STR|)({'|'.join(_WORDS)})")
# Whose version each variable holds, and how many numbers it has. CMAKE_HIP_COMPILER_VERSION is clang's.
_VARIABLES = {
    "CUDA_VERSION": ("cuda", 2),
    "CUDA_VERSION_STRING": ("cuda", 2),
    "CUDAToolkit_VERSION": ("cuda", 3),
    "CMAKE_CUDA_COMPILER_VERSION": ("cuda", 3),
    "HIP_VERSION": ("rocm", 3),
    "hip_VERSION": ("rocm", 3),
    "ROCM_VERSION": ("rocm", 3),
    "ROCM_VERSION_DEV": ("rocm", 3),
    "Torch_VERSION": (TORCH, 3),
    "TORCH_VERSION": (TORCH, 3),
}
_VARIABLE = re.compile(rf"(?:\$\{{)?({'|'.join(_VARIABLES)})(?:_(MAJOR|MINOR))?\}}?")
_QUOTED = r'"(?>[^"\\]++|\\.)*+"?|\[(?P<level>=*+)\[.*?(?:\](?P=level)\]|\Z)'
_COMMENT = r"#\[(?P<depth>=*+)\[.*?(?:\](?P=depth)\]|\Z)|#[^\n]*+"
_COMMAND = re.compile(rf"{_COMMENT}|{_QUOTED}|\\.|\n[ \t]*+(?P<name>(?i:if|elseif|while))[ \t]*+\(", re.DOTALL)
_TOKEN = re.compile(rf'{_COMMENT}|(?P<token>{_QUOTED}|[()]|(?>[^\s()#"\\]++|\\.)++)', re.DOTALL)
_STOPS = re.compile(r"(?>\s|#[^\n]*+)*+(?i:message)\s*\(\s*(?:FATAL|SEND)_ERROR")


def findings(project: Project, path: str) -> Iterator[Finding]:
    data = project.read(path)
    if b"_VERSION" not in data or not any(name.encode() in data for name in _VARIABLES):
        return
    text = lexer.decode(data)
    text = "\n" + text[lexer.text_start(text) :]
    tried = trials(project, torch="TORCH_VERSION" in text.upper())
    line = counted = position = 0
    while command := _COMMAND.search(text, position):
        position = command.end()
        if not command["name"]:
            continue
        tokens, position = _arguments(text, position)
        if any(_VARIABLE.fullmatch(token.strip('"')) for token in tokens):
            line += text.count("\n", counted, command.end())
            counted = command.end()
            stop = text.find("\n", position)
            source = lexer.readable(text[command.start() : stop if stop >= 0 else None]).replace("\r", "").strip()
            enforces = bool(_STOPS.match(text, position))
            yield from review(
                _formula(tokens, tried), Place(path, line, source), tried.space, _CMAKE, enforces=enforces
            )


def _arguments(text: str, start: int) -> tuple[list[str], int]:
    tokens: list[str] = []
    depth = 1
    for match in _TOKEN.finditer(text, start):
        if token := match["token"]:
            if not (depth := depth + (token == "(") - (token == ")")):
                return tokens, match.end()
            tokens.append(token)
    return [], len(text)


def _formula(tokens: list[str], tried: Trials) -> Formula:
    text = lexer.readable(" ".join(tokens)).replace("( ", "(").replace(" )", ")")
    joints, depth = [], 0
    for at, token in enumerate(tokens):
        depth += (token == "(") - (token == ")")
        if not depth and token in ("AND", "OR"):
            joints.append(at)
    if joints:
        # AND and OR bind alike, from the left; but CMake pairs up a longer mix in a way that it doesn't document.
        if len(joints) > 2 and len({tokens[at] for at in joints}) > 1:
            return Formula(f"({text})")
        word = tokens[joints[-1]]
        last_other = max((at for at in joints if tokens[at] != word), default=-1)
        cuts = [-1, *(at for at in joints if at > last_other), len(tokens)]
        args = tuple(_formula(tokens[cuts[n] + 1 : cuts[n + 1]], tried) for n in range(len(cuts) - 1))
        return Formula(text, "&&" if word == "AND" else "||", args)
    if tokens[:1] == ["NOT"]:
        return Formula(text, "!", (_formula(tokens[1:], tried),))
    if tokens[:1] == ["("] and tokens[-1] == ")":
        return _formula(tokens[1:-1], tried)
    return _comparison(text, tokens, tried) if len(tokens) == 3 else Formula(text)


def _comparison(text: str, tokens: list[str], tried: Trials) -> Formula:
    if not (operator := _OPERATOR.fullmatch(tokens[1])):
        return Formula(text)
    kind, op = operator[1], _WORDS[operator[2]]
    written, literal = tokens[0], tokens[2].strip('"')
    if literal[:1] not in "0123456789":
        written, literal, op = tokens[2], tokens[0].strip('"'), mirrored(op)
    variable = _VARIABLE.fullmatch(written.strip('"'))
    # A number like 60200 shows that the project gives the variable an encoding of its own.
    if not variable or not re.fullmatch(r"[0-9]{1,2}(?:\.[0-9]{1,6}){0,2}", literal):
        return Formula(text)
    if kind == "STR" and op != "==":
        return Formula(text, mistakes=(as_strings(text, text.replace(tokens[1], f"VERSION_{operator[2]}")),))
    (subject, size), part = _VARIABLES[variable[1]], variable[2]
    shown = {"MAJOR": slice(1), "MINOR": slice(1, 2), None: slice(size)}[part]

    def key(value: str) -> object:
        if kind == "VERSION_":
            return (*map(int, value.split(".")), 0, 0)[:3]
        return value if kind else float(".".join(value.split(".")[:2]))

    def answer(version: Point | None) -> bool | None:
        if version:
            return OPERATORS[op](key(".".join(map(str, version[shown]))), key(literal))
        # An unset variable is version 0, and no number. Expanded without quotes, it is a syntax error.
        return None if written.startswith("$") else kind == "VERSION_" and OPERATORS[op](key("0"), key(literal))

    name = variable[0].strip("${}")
    leaf = tried.leaf(text, subject, answer)._replace(presence=f"DEFINED {name}")
    return leaf._replace(part=Part(name, part == "MINOR", op, int(literal))) if part and literal.isdigit() else leaf
