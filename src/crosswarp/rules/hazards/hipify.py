"""CUDA names that torch's hipify leaves as they are, on lines that ROCm compiles."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from crosswarp.errors import BadInput, UsageError
from crosswarp.findings import Finding
from crosswarp.matrix.model import Hipify
from crosswarp.preprocessor.code import code_of
from crosswarp.preprocessor.project import Project
from crosswarp.rules.hazards.rocm_file import File
from crosswarp.sources import files

RULE = "untranslated-name"
_TABLE = "utils/hipify/cuda_to_hip_mappings.py"
_LIBRARIES = "blasLt|blas|sparse|rand|fft|solver"
# One pattern a prefix, because a literal start is what makes a search fast.
_NAMES = (
    rf"cu(?<!\wcu)(?:(?:da|{_LIBRARIES})[A-Z]|[A-Z][a-z])\w+",
    rf"CU(?<!\wCU)(?:(?:{_LIBRARIES.upper()}|DART|)_[A-Z]|DA_(?:[RC]_[0-9]|ERROR_))\w+",
    r"__nv_(?<!\w__nv_)(?:bfloat|fp)\w+",
)
_IN_BYTES = [re.compile(pattern.encode()) for pattern in _NAMES]
_USE = re.compile(rf"(?<!\.)(?<!->)(?<!\w::)(?:{'|'.join(_NAMES)})")
_NEVER_TRANSLATED = frozenset(("CUBLAS_DEFAULT_MATH", "CUBLAS_PEDANTIC_MATH", "CUDART_VERSION"))
"""What we can tell without a torch."""
# Names of the project's own look like the toolkit's. These are what stands before one where it is declared.
_DECLARES = re.compile(r"(?:\b(\w++)|\S>)(?:\s+[*&]*|[*&]+\s+)$|\benum\b[^;{]*\{(?:[^{}]*,)?\s*$")
_NO_TYPES = frozenset(("return", "case", "else", "throw", "new", "and", "or", "not", "sizeof", "do"))


def find_table(project: Project, torch: Path | None) -> Path | None:
    """In the torch that was named, the project's tree, its environment, or ours. It is read, and never run."""
    if torch:
        if not (torch / _TABLE).is_file():
            raise UsageError(f"{torch} is not the folder of a torch package: it has no {_TABLE}")
        return torch / _TABLE
    folders = [project.root / "torch"]
    prefixes = (project.root / ".venv", project.root / "venv", *map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    folders += [folder for prefix in prefixes if prefix for folder in Path(prefix).glob("lib/*/site-packages/torch")]
    if (spec := find_spec("torch")) and spec.origin:
        folders.append(Path(spec.origin).parent)
    return next((folder / _TABLE for folder in folders if (folder / _TABLE).is_file()), None)


class Translations:
    def __init__(self, project: Project, table: Path | None) -> None:
        self.project, self.table = project, table
        self._left: dict[str, set[str]] = {}
        self._declared: dict[str, set[str]] = {}
        is_possible = project.space.hipified & project.space.required
        self.apply = bool(is_possible) and (project.matrix.hipify is Hipify.TORCH or self._uses_torch())

    def _uses_torch(self) -> bool:
        return bool(re.search(rb'include *[<"](?:torch|ATen|c10)/', self.project.index.all_lines))

    @cached_property
    def _translated(self) -> set[bytes]:
        """Each entry is a pair that starts with the CUDA name."""
        text = re.sub(rb"#[^\n]*", b"", self.table.read_bytes()) if self.table else b""
        return set(re.findall(rb"""\(\s*["'](\w+)["']\s*,""", text))

    def _is_left(self, name: bytes) -> bool:
        is_left = name not in self._translated if self.table else name.decode() in _NEVER_TRANSLATED
        return is_left and not self.project.index.is_defined(name.decode())

    def _left_in(self, path: str, data: bytes | None = None) -> set[str]:
        if path not in self._left:
            data = self.project.read_or_skip(path) if data is None else data
            found = {name for pattern in _IN_BYTES for name in pattern.findall(data)}
            self._left[path] = {name.decode() for name in found if self._is_left(name)}
        return self._left[path]

    def leftovers(self, file: File) -> Iterator[Finding]:
        if not self.apply or file.path.endswith(".hip") or not (names := set(self._left_in(file.path, file.data))):
            return
        expanded = None
        under_flag: set[str] = set()
        for match, _ in file.matches(_USE, file.space.hipified):
            name, offset = match[0], match.start()
            if name not in names:
                continue
            # A directive may name anything, and a macro does no harm until it is used.
            if directive := file.code.directive_at(offset):
                expanded = _used_macros(file) if expanded is None else expanded
                if directive.keyword != "define" or directive.name not in expanded:
                    continue
            # A use under a flag must not stand in for one that is always compiled.
            if file.on_rocm(offset):
                names.remove(name)
            elif name in under_flag:
                continue
            under_flag.add(name)
            if not self._is_declared(name, file.path):
                message = f"hipify leaves {name} as it is, and ROCm has no such name"
                suggestion = "give its HIP name under `#ifdef USE_ROCM`, or keep this line from ROCm"
                yield file.hazard(offset, RULE, message, suggestion)

    def _is_declared(self, name: str, user: str) -> bool:
        return name in self._declared_in(user) or any(name in self._declared_in(h) for h in self._headers.get(name, ()))

    @cached_property
    def _headers(self) -> dict[str, list[str]]:
        """Those that hold each name."""
        found: dict[str, list[str]] = {}
        for path in self.project.index.lines:
            for name in () if path.endswith(files.COMPILED) else self._left_in(path):
                found.setdefault(name, []).append(path)
        return found

    def _declared_in(self, path: str) -> set[str]:
        if path not in self._declared:
            self._declared[path] = set()
            with suppress(BadInput):
                text = code_of(self.project.scope(path).source).text
                uses = (use for use in _USE.finditer(text) if use[0] in self._left_in(path))
                self._declared[path] = {use[0] for use in uses if _is_declaration(text, *use.span())}
        return self._declared[path]


def _is_declaration(text: str, start: int, end: int) -> bool:
    before = _DECLARES.search(text, max(start - 200, 0), start)
    return bool(before and before[1] not in _NO_TYPES and re.compile(r"\s*(?:[(;=,)\[{}]|:(?!:))").match(text, end))


def _used_macros(file: File) -> set[str]:
    own = {directive.name for directive in file.scope.source.directives if directive.keyword == "define"}
    uses = (word for word in re.finditer(r"\w+", file.code.text) if word[0] in own)
    return {use[0] for use in uses if not file.code.directive_at(use.start()) and file.maybe_on_rocm(use.start())}
