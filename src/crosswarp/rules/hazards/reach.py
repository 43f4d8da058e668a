"""Whether ROCm builds a file at all. Only the build knows, so this goes by what the sources show."""

import re
from contextlib import suppress

from crosswarp.backends import ROCM
from crosswarp.errors import BadInput
from crosswarp.matrix.model import Hipify, Support
from crosswarp.preprocessor.bdd import may
from crosswarp.preprocessor.configurations import union
from crosswarp.preprocessor.project import Project
from crosswarp.rules.hazards.rocm_file import File
from crosswarp.sources import files
from crosswarp.versions import ANY

_ROCM_WORDS = (b"ROCM", b"__HIP", b"hip/", b"AMDGCN", b"__gfx", b"__GFX")
_MARK = re.compile(rb"crosswarp:[ \t]*cuda-only\b")
_CUDA_ALONE = re.compile(
    r'asm\s*(?:_*volatile_*\s*)?\(\s*"[^;]*?\.(?:[busf](?:16|32|64)|sync|async|global|shared)\b'
    r'|#[ \t]*include[ \t]*[<"](?:cutlass/|cute/|cuda/|cudnn)'
)
"""PTX, or a library that ROCm lacks."""


def _names_rocm(lines: bytes) -> bool:
    return any(word in lines for word in _ROCM_WORDS)


class Reach:
    def __init__(self, project: Project) -> None:
        self.project, self.matrix = project, project.matrix
        self._unreached: dict[str, bool] = {}
        self._needing_cuda: dict[str, bool] = {}

    @property
    def is_meant(self) -> bool:
        """With no `support`, ROCm is possible rather than promised."""
        matrix, support = self.matrix, self.matrix.support
        is_promised = (matrix.path and support != Support()) or matrix.variants or matrix.downstream
        is_named = support.toolkit(ROCM) != ANY or any(archs.first.backend is ROCM for archs in support.archs)
        is_hipified = matrix.hipify is Hipify.TORCH
        return bool(is_promised or is_named or is_hipified or _names_rocm(self.project.index.all_lines))

    def is_unreached(self, path: str) -> bool:
        """It needs CUDA, or all that include it do so only for CUDA."""
        if path not in self._unreached:
            self._unreached[path] = False
            includers = [] if path.endswith(files.COMPILED) else self._includers(path)
            self._unreached[path] = self._needs_cuda(path) or (
                bool(includers) and all(not self._may_include(one, path) or self.is_unreached(one) for one in includers)
            )
        return self._unreached[path]

    def _includers(self, header: str) -> list[str]:
        index, name = self.project.index, header.rpartition("/")[2].encode(errors="replace")
        resolve = self.project.includes.resolve
        return [
            path
            for path, lines in index.lines.items()
            if name in lines
            and any(
                header in resolve(path, spelling.decode(errors="replace")).nodes for spelling in index.includes(path)
            )
        ]

    def _may_include(self, path: str, header: str) -> bool:
        space = self.project.space
        with suppress(BadInput):
            scope = self.project.scope(path)
            pairs = zip(scope.meanings.includes, scope.meanings.targets, strict=True)
            masks = (may(scope.compiled_at(line.start)) for line, target in pairs if header in target.nodes)
            return bool(union(masks) & space.backends[ROCM] & space.required)
        return True

    def _needs_cuda(self, path: str) -> bool:
        """In itself, or in a header that it includes on ROCm."""
        if path not in self._needing_cuda:
            self._needing_cuda[path] = False
            with suppress(BadInput):
                file = File(self.project, path)
                meanings = file.scope.meanings
                is_marked = "/nvidia/" in f"/{path}" or _MARK.search(file.data)
                starts = (match.start() for match in _CUDA_ALONE.finditer(file.scope.source.text))
                pairs = zip(meanings.includes, meanings.targets, strict=True)
                headers = (
                    t.sure
                    for line, t in pairs
                    if t.sure in self.project.index.lines and _goes_with_the_code(file, line.start)
                )
                self._needing_cuda[path] = (
                    bool(is_marked)
                    or any(
                        file.code.text[start] != " "
                        and _goes_with_the_code(file, start)
                        and not _is_defining(file, start)
                        for start in starts
                    )
                    or any(self._needs_cuda(header) for header in headers if header)
                )
        return self._needing_cuda[path]


def _goes_with_the_code(file: File, offset: int) -> bool:
    """Whether ROCm compiles a line always, or under a flag that stands around all of the file's code."""
    if file.on_rocm(offset):
        return True
    if not file.maybe_on_rocm(offset):
        return False
    line = file.scope.compiled_at(offset)
    rocm = file.space.backends[ROCM] & file.space.required
    return not any(rocm & may(code & ~line) for code in file.code_conditions)


def _is_defining(file: File, offset: int) -> bool:
    """A macro may never be used."""
    directive = file.code.directive_at(offset)
    return bool(directive and directive.keyword == "define")
