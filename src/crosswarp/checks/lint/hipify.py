"""CUDA names that torch's hipify leaves as they are, on lines that ROCm compiles."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

from crosswarp.checks.lint.file import File
from crosswarp.errors import UsageError
from crosswarp.findings import Finding
from crosswarp.guards import files
from crosswarp.guards.code import code_of
from crosswarp.guards.limits import BadInput
from crosswarp.guards.project import Project
from crosswarp.matrix.model import Hipify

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
_NEVER_TRANSLATED = frozenset(("CUBLAS_DEFAULT_MATH", "CUBLAS_PEDANTIC_MATH", "CUDART_VERSION"))
"""What we can tell without a torch."""
# Names of the project's own look like the toolkit's. These are what stands before one where it is declared.
_DECLARES = re.compile(r"(?:\b(\w+)|>)(?:\s+[*&]*|[*&]+\s+)$|\benum\b[^;{]*\{(?:[^{}]*,)?\s*$")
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
        pattern = re.compile(rf"\b(?<!\.)(?<!->)(?<!\w::)(?:{'|'.join(sorted(names))})\b")
        for match, _ in file.matches(pattern, file.space.hipified):
            name, offset = match[0], match.start()
            if name in names and self._is_expanded(file, offset):
                names.remove(name)
                if not self._is_declared(name, file.path):
                    message = f"hipify leaves {name} as it is, and ROCm has no such name"
                    suggestion = "give its HIP name under `#ifdef USE_ROCM`, or keep this line from ROCm"
                    yield file.hazard(offset, RULE, message, suggestion)

    def _is_declared(self, name: str, user: str) -> bool:
        headers = (path for path in self.project.index.lines if not path.endswith(files.COMPILED))
        for path in (path for path in chain([user], headers) if name in self._left_in(path)):
            with suppress(BadInput):
                text = code_of(self.project.scope(path).source).text
                for use in re.finditer(rf"{name}(?<!\w{name})\s*[(;=,)\[{{}}]", text):
                    before = _DECLARES.search(text, max(use.start() - 200, 0), use.start())
                    if (
                        before
                        and before[1] not in _NO_TYPES
                        and (before[0][0] != ">" or text[before.start() - 1] != " ")
                    ):
                        return True
        return False

    def _is_expanded(self, file: File, offset: int) -> bool:
        """A directive may name anything, and a macro does no harm until it is used."""
        if not (directive := file.code.directive_at(offset)):
            return True
        uses = file.matches(re.compile(rf"\b{directive.name}\b")) if directive.keyword == "define" else ()
        return any(not file.code.directive_at(use.start()) for use, _ in uses)
