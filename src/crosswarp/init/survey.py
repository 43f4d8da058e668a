"""Finds a project's build, and what its files say about backends."""

import posixpath
import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from crosswarp.backends import CUDA, ROCM, Arch, Backend
from crosswarp.errors import BadInput, UsageError
from crosswarp.init import cmake
from crosswarp.init.python import Package, read_package
from crosswarp.matrix.model import Hipify, Matrix
from crosswarp.preprocessor.project import Project
from crosswarp.sources import files

_BUILD_FILES = ("setup.py", "pyproject.toml", "CMakeLists.txt")
_VENDORED = re.compile(r"(?:[\w.-]+/)??(?:third[_-]?party|3rdparty|extern(?:al)?|vendor)/")
_MENTIONS = {CUDA: r"(?i:cuda|nvcc|\.cu\b)", ROCM: r"(?i:(?<![a-z])(?:hip|rocm))"}
_HEADERS = {CUDA: r"cuda|cublas|(ATen|c10)/cuda/", ROCM: r"hip|roc"}
_SUFFIXES = {CUDA: (".cu", ".cuh"), ROCM: (".hip",)}
_ARCHS = re.compile(
    r"\b(?:compute_|sm_)([0-9]{2,3}[af]?)\b|(?:offload-arch|amdgpu-target)=(gfx\w+)"
    r'|(?<!-D)(?:CUDA|HIP)_ARCHITECTURES\s+"?((?:(?:[0-9]{2,3}[af]?|gfx\w+)(?:-real|-virtual)?[; ]*)+)'
)
_DEFAULT_ARCHS = re.compile(r"NOT\s+(?:DEFINED\s+)?CMAKE_\w+_ARCHITECTURES\s*\)[^)]*|_ARCHITECTURES[^()]{0,200}CACHE")
_FROM_GIT = r"""(?x) setuptools.scm | hatch-vcs | versioneer | versioningit | dunamai | setuptools-git-versioning
    | dynamic-versioning | source\ ?=\ ?"scm" | GIT_EXECUTABLE
    | \bgit\W{1,6}(?:describe|rev-parse|rev-list|submodule)"""


class Survey:
    """`folder` holds the build, and is relative to `root`, where matrix.yaml will be."""

    def __init__(self, root: Path, folder: str | None) -> None:
        self.root = root
        self.paths = files.list_files(root)
        vendored = {path: _VENDORED.match(path) for path in self.paths}
        self.exclude = tuple(sorted({f"/{match[0]}" for match in vendored.values() if match}))
        own = {path for path, match in vendored.items() if not match}
        self.folder = folder or self._find_build(own)
        self.own = files.under(sorted(own), [self.folder])
        self.cmake = cmake.without_comments(self._text(p for p in self.own if p.endswith(("CMakeLists.txt", ".cmake"))))
        scripts = (posixpath.normpath(f"{self.folder}/{name}") for name in (*_BUILD_FILES[:2], "setup.cfg"))
        self.scripts = cmake.without_comments(self._text(scripts))
        self.build_text = f"{self.scripts}\n{self.cmake}"
        # A pyproject.toml may hold nothing but a linter's settings.
        is_package = self.has("setup.py") or "build-backend" in self.scripts
        self.package: Package | None = read_package(root / self.folder) if is_package else None
        self.sources = (".",) if ".." in self.build_text.replace("...", "") else (self.folder,)
        self.project = Project(Matrix(root=root, sources=self.sources, exclude=self.exclude))
        self.code = [path for path in self.project.selected if path.endswith(files.C_FAMILY)]

    def _find_build(self, paths: set[str]) -> str:
        """The topmost folder whose build file speaks of a GPU toolkit or of CMake."""
        builds = [path for path in paths if posixpath.basename(path) in _BUILD_FILES]
        gpu = "|".join([*_MENTIONS.values(), "(?i:cmake|scikit.build)"])
        folders = {posixpath.dirname(path) or "." for path in builds if re.search(gpu, self._text([path]))}
        topmost = sorted(name for name in folders if folders.isdisjoint(map(str, Path(name).parents)))
        if len(topmost) > 1:
            raise UsageError(f"there are builds in {', '.join(topmost)}; name one, as in: crosswarp init {topmost[0]}")
        return topmost[0] if topmost else "."

    def has(self, name: str) -> bool:
        return (self.root / self.folder / name).is_file()

    def _text(self, paths: Iterable[str]) -> str:
        texts = []
        for path in paths:
            with suppress(BadInput):
                texts.append(files.read(self.root, path).decode("utf-8-sig", errors="replace"))
        return "\n".join(texts)

    @cached_property
    def source_text(self) -> str:
        return self._text(self.code)

    @cached_property
    def headers(self) -> set[str]:
        return {name[1:].decode("latin-1") for path in self.code for name in self.project.index.includes(path)}

    @property
    def with_torch(self) -> bool:
        return bool(self.package and self.package.builds_with("torch")) or bool(
            re.search(r"find_package\s*\(\s*Torch\b", self.cmake)
        )

    @property
    def hipify(self) -> Hipify:
        if "CUDAExtension" in self.scripts:
            return Hipify.TORCH
        unsure = self.with_torch or "hipify" in self.build_text.lower() or any("hipify" in path for path in self.paths)
        return Hipify.UNKNOWN if unsure else Hipify.NO

    @property
    def from_git(self) -> bool:
        return bool(re.search(_FROM_GIT, self.build_text))

    @property
    def has_kernels(self) -> bool:
        return any(path.endswith((".cu", ".hip")) for path in self.code) or "__global__" in self.source_text

    @cached_property
    def backends(self) -> list[Backend]:
        """Those that both the build and the sources know of; with no build that we can read, the sources alone."""
        readable = self.package or self.has("CMakeLists.txt")
        found = []
        for backend, mention in _MENTIONS.items():
            written = any(path.endswith(_SUFFIXES[backend]) for path in self.code)
            written |= any(re.match(_HEADERS[backend], header) for header in self.headers)
            built = bool(re.search(mention, self.build_text))
            if backend is ROCM and self.hipify is Hipify.TORCH:  # hipify writes the sources, and torch the build
                written = built = built or written or bool(re.search(r"USE_ROCM|__HIP", self.source_text))
            if written and (built or not readable):
                found.append(backend)
        return found

    def libraries(self, backend: Backend) -> list[str]:
        table = tomllib.loads(Path(__file__).with_name("libraries.toml").read_text(encoding="utf-8"))[backend.name]
        return sorted({name for start, name in table.items() if any(h.startswith(start) for h in self.headers)})

    @cached_property
    def fixed_archs(self) -> set[Arch]:
        """Those that the build names itself. It is then unlikely to build for any other."""
        found = set()
        for match in _ARCHS.finditer(_DEFAULT_ARCHS.sub("", self.build_text)):
            for word in re.findall(r"gfx\w+|[0-9]+[af]?", match[match.lastindex or 0]):
                with suppress(ValueError):
                    found.add(Arch.parse(word))
        return found
