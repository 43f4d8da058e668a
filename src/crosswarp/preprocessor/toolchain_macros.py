"""The macros that come from the toolchain and the build: where each is defined, and as what."""

import re
import tomllib
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from crosswarp.backends import BACKENDS, CUDA, ROCM
from crosswarp.matrix.model import Hipify
from crosswarp.preprocessor.arithmetic import ONE, Number, Values
from crosswarp.preprocessor.axes import LAST, Span
from crosswarp.preprocessor.bdd import ALWAYS
from crosswarp.preprocessor.configurations import Axis, Space, union
from crosswarp.preprocessor.expansion import Definition
from crosswarp.preprocessor.expression import tokenize
from crosswarp.versions import ANY, Range

USE_ROCM, TORCH_HIP_VERSION = "USE_ROCM", "TORCH_HIP_VERSION"
GFX = r"__(?:gfx[0-9]{1,2}[0-9a-f]{2}|GFX[0-9]{1,2})__"


@cache
def tables() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("toolchain_macros.toml").read_text(encoding="utf-8"))


class Macro:
    """One macro in one space. Masks say where it is `always` defined, and where it is `possible`."""

    def __init__(self, name: str, space: Space, row: dict[str, Any]) -> None:
        self.name, self.space = name, space
        self.backend = BACKENDS[row["backend"]] if "backend" in row else None
        self.home = space.backends[self.backend] if self.backend else space.everything
        passes = {None: 0, "device": space.device, "compiler": space.compiler, "any": space.everything}
        self.always = self.home & passes[row.get("always")]
        self.possible = self.always | self.home & passes[row.get("maybe")]
        self.by_build: bool = row.get("by-build", False)
        self.headers: tuple[str, ...] = tuple(row.get("headers", ()))
        self.hipified: str | None = row.get("hipified")
        self.follows: str | None = row.get("follows")
        self.weights: tuple[int, ...] = tuple(row.get("weights", ()))
        self._build: int = row.get("build", 0)
        self._since: tuple[int, ...] = tuple(row.get("since", ()))
        self._is_one = "always" in row
        self.given: list[tuple[int, Definition]] = []
        """Values from `defines`, each with its backend."""

    @property
    def axis(self) -> Axis | None:
        """What it tells the version of. None for a flag."""
        if self.follows == "library":
            return Axis(self.name, {})
        if self.follows and self.backend:
            return (self.space.archs if self.follows == "arch" else self.space.toolkits)[self.backend]
        return self.space.torch if self.follows else None

    @property
    def is_part(self) -> bool:
        """A minor or patch number, which means nothing without its major."""
        return self.weights[:1] == (0,)

    def encode(self, version: tuple[int, ...]) -> int:
        return sum(weight * number for weight, number in zip(self.weights, version, strict=False))

    @cached_property
    def values(self) -> Values:
        found: dict[Number | None, int] = {}
        if self.follows == "library":
            steps = [(_bounds(ranges.get(self.name, ANY)), mask) for ranges, mask in self.space.libraries]
        elif self.weights and self.axis:
            steps = [(self._number(span), mask) for span, mask in self.axis.steps.items()]
        else:
            return {ONE if self._is_one else None: self.space.everything}
        for number, mask in steps:
            found[number] = found.get(number, 0) | mask
        return found | {None: self.space.everything & ~union(found.values())}

    def _number(self, span: Span) -> Number:
        if self.is_part and span.first[: (part := self.weights.index(1))] != span.last[:part]:
            return Number(0, LAST)
        return Number(self.encode(span.first) if span.first >= self._since else 0, self.encode(span.last) + self._build)


def _bounds(allowed: Range) -> Number:
    return Number(allowed.low[0] if allowed.low else 0, allowed.high[0] - 1 if allowed.high else 2**31)


class Macros:
    def __init__(self, space: Space) -> None:
        self.space = space
        rows = dict(tables()["macros"])
        for name in {name for ranges, _ in space.libraries for name in ranges} - rows.keys():
            rows[name] = {"maybe": "any", "follows": "library", "headers": tables()["libraries"].get(name, ())}
        self._known: dict[str, Macro | None] = {name: Macro(name, space, row) for name, row in rows.items()}
        self.version_names = frozenset(name for name, row in rows.items() if "follows" in row)
        self.headers = frozenset(header for row in rows.values() for header in row.get("headers", ()))
        self.gpu_headers = tuple({h for row in rows.values() if "backend" in row for h in row.get("headers", ())})
        self.renamed = {name: row["hipified"] for name, row in rows.items() if "hipified" in row}
        self._twins = self.renamed | {new: old for old, new in self.renamed.items()}
        self.evaluated: dict[object, tuple[int, int]] = {}
        """Arithmetic on these macros, which comes out the same in every file."""
        self.listed: set[str] = set()
        """The names in the matrix's `defines`."""
        rocm = space.backends[ROCM]
        self[USE_ROCM].always = rocm if space.matrix.hipify is Hipify.TORCH else space.hipified
        for backend, defines in space.matrix.defines.items():
            for define in defines:
                self._list(define, space.backends[backend])

    def _list(self, define: str, where: int) -> None:
        name, equals, value = define.partition("=")
        macro = self._known[name] = self.get(name) or Macro(name, self.space, {})
        if name not in self.listed and not macro.follows:
            macro.always = macro.possible = 0
        self.listed.add(name)
        macro.always |= where
        macro.possible |= where
        if equals:
            macro.given.append((where, Definition(tokenize(value))))

    def __getitem__(self, name: str) -> Macro:
        macro = self.get(name)
        assert macro
        return macro

    def get(self, name: str) -> Macro | None:
        if name not in self._known:
            self._known[name] = self._of_arch(name) if name.startswith("__") else None
        return self._known[name]

    def _of_arch(self, name: str) -> Macro | None:
        space = self.space
        if feature := re.fullmatch(r"__CUDA_ARCH_FEAT_SM([0-9]+)_ALL", name):
            # For sm_90a, nvcc runs one pass with it and one without.
            macro = Macro(name, space, {"backend": "cuda", "by-build": True})
            chips = space.archs[CUDA].steps.items()
            macro.possible = union(mask for chip, mask in chips if chip.name == f"sm_{feature[1]}" or not chip.known)
            return macro
        if not re.fullmatch(GFX, name):
            return None
        macro = Macro(name, space, {"backend": "rocm", "always": "device", "by-build": True, "follows": "arch"})
        chips, wanted = space.archs[ROCM].steps.items(), name.strip("_")
        macro.always = union(mask for chip, mask in chips if wanted in (chip.name, chip.name[:-2].upper()))
        unlisted = union(mask for chip, mask in chips if not chip.known)
        macro.possible = macro.always if macro.always and wanted.islower() else macro.always | unlisted
        return macro

    def leading_to(self, macro: Macro) -> frozenset[str]:
        """The toolkit headers that may define a macro."""
        return self.headers.difference(tables()["quiet-headers"]).union(macro.headers)

    def spellings(self, name: str) -> list[tuple[str, int]]:
        """The names that are this macro in the source, and where: hipify makes one of two."""
        other = self._twins.get(name)
        return [(name, ALWAYS), (other, self.space.hipified)] if other else [(name, ALWAYS)]
