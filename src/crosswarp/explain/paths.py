"""From a place in a log to the user's own file and line."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

_INSTALLED = re.compile(r"/(?:site|dist)-packages/")
_FOREIGN = re.compile(
    r"^/usr/(?:local/)?(?:include|lib|lib64|share|bin|cuda[^/]*)/|^/opt/rocm|^<|/targets/[^/]+-linux/|/include/c\+\+/"
    r"|/lib/(?:gcc|clang|python3[.\d]*)/|/share/cmake[^/]*/|/_deps/|/sysroot/|/(?:site|dist)-packages/"
)
_SCRATCH = re.compile(r"/(?:tmp|temp|pip-[\w-]+|build[\w.-]*)/")
_NVCC_TEMPORARY = re.compile(r"tmpxft_[0-9a-f]+_[0-9a-f]+-\d+_(.+?)(?:\.compute_\w+)?\.(?:ptx|cudafe1\..+|cpp\d\.ii)$")
_HAS_HIP_RUNTIME = re.compile(r'#include [<"](?:hip/hip|cuda)_runtime(?:_api)?\.h[>"]')
_DEVICE_CODE = re.compile(r"__global__|__shared__|<<<|(?<!::)\b__syncthreads\b")
_HIPIFY_DRIFT = 40


@dataclass(frozen=True)
class SourceLocation:
    file: str
    line: int | None = None
    echo: str | None = None
    """The source line, where the tool printed it."""


def _hipified(path: str) -> Iterator[str]:
    """The names that torch's hipify may give to a file's copy."""
    renamed = path.replace("cuda", "hip").replace("CUDA", "HIP").replace("THC", "THH")
    # Folders above the one that hipify was pointed at keep their names.
    for candidate in (renamed, posixpath.join(posixpath.dirname(path), posixpath.basename(renamed))):
        stem, suffix = posixpath.splitext(candidate)
        yield stem + (".hip" if suffix == ".cu" else suffix)
        yield f"{stem}_hip{suffix}"


def _shared_tail(left: list[str], right: list[str]) -> int:
    pairs = enumerate(zip(reversed(left), reversed(right), strict=False))
    return next((count for count, (a, b) in pairs if a != b), min(len(left), len(right)))


class ProjectFiles:
    def __init__(self, files: Collection[str], root: Path | None) -> None:
        self._root = root
        self._by_name: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for file in files:
            for alias in {file, *_hipified(file)}:
                self._by_name[posixpath.basename(alias)].append((alias, file))

    def first_own(self, places: list[SourceLocation]) -> SourceLocation | None:
        """The first place in the project, else the first outside the toolchain, else the first."""
        for place in places:
            if own := self._own(place):
                return own
        outside = (place for place in places if not _FOREIGN.search(posixpath.normpath(place.file)))
        first = next(outside, places[0] if places else None)
        return first and SourceLocation(_source_of(first.file), first.line)

    def _own(self, place: SourceLocation) -> SourceLocation | None:
        path = posixpath.normpath(_source_of(place.file))
        installed = _INSTALLED.search(path)
        if installed:
            path = path[installed.end() :]
        elif _FOREIGN.search(path):
            return None
        parts = [part for part in path.split("/") if part != ".."]
        scored: dict[tuple[int, bool, bool], set[str]] = defaultdict(set)
        for alias, file in self._by_name.get(parts[-1], ()):
            own_parts = alias.split("/")
            shared = _shared_tail(parts, own_parts)
            whole = shared == len(own_parts)
            if shared == len(parts) or (not installed and (whole or shared > 1 or _SCRATCH.search(path))):
                scored[shared, alias == file, whole].add(file)
        if not scored:
            return None
        best = max(scored)
        if len(scored[best]) > 1:
            return None
        (file,), (_, same_name, _) = scored[best], best
        return SourceLocation(file, place.line if same_name else self._line_before_hipify(file, place))

    def _line_before_hipify(self, file: str, place: SourceLocation) -> int | None:
        """hipify adds a banner, maybe an include, and joins the lines of a kernel launch."""
        if place.line is None or self._root is None or not (self._root / file).is_file():
            return None
        text = (self._root / file).read_text(encoding="utf-8", errors="replace")
        added = 2 if _DEVICE_CODE.search(text) and not _HAS_HIP_RUNTIME.search(text) else 1
        guess = max(place.line - added, 1)
        lines = text.split("\n")
        if place.echo is None:
            return guess
        echo = place.echo
        nearby = range(max(guess - _HIPIFY_DRIFT, 1), min(guess + _HIPIFY_DRIFT, len(lines)) + 1)

        def likeness(number: int) -> float:
            source = lines[number - 1].strip().replace("cuda", "hip")[: 2 * len(echo)]
            return SequenceMatcher(None, echo, source).ratio() - abs(number - guess) / 100 + (number == guess) / 5

        return max(nearby, key=likeness, default=guess)


def _source_of(path: str) -> str:
    temporary = _NVCC_TEMPORARY.search(path)
    return f"{temporary[1]}.cu" if temporary else path
