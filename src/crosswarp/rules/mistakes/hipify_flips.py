"""The rule `flipped-by-hipify`: a guard whose meaning torch's hipify changes.

`defined(CUDA_VERSION) && CUDA_VERSION < 12040` reads as "an old CUDA". But hipify renames the macro to
TORCH_HIP_VERSION, which ROCm 6.2 defines as 602, so the guard holds on ROCm too.
"""

import re
from collections.abc import Iterator

from crosswarp.backends import ROCM
from crosswarp.matrix.model import Hipify
from crosswarp.preprocessor import NEVER, USE_ROCM, Term, Truth, connect, may
from crosswarp.rules.chains import guard_branches
from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.model import Problem, branch_problem

# A CUDA header or name, such as `include <ATen/cuda/Atomic.cuh>`, `cudaMalloc` or `cublasCreate`.
_USES_CUDA = re.compile(r'include *[<"](?:\w+/)*cu(?:da|blas|sparse)|\bcu(?:da|blas|sparse)[A-Z]')


def check(file: CheckedFile) -> Iterator[Problem]:
    """Report guards whose author expects `defined()` to be false on ROCm, where hipify changes the guard's answer."""
    project = file.project
    if project.matrix.hipify is not Hipify.TORCH:
        return
    space = project.space
    hip_names = project.macros.renamed  # what hipify renames each CUDA macro to
    for branch in guard_branches(file):
        scope = file.scope
        condition = scope.condition(branch)
        names = [atom.tested for atom in condition.atoms() if atom.tested and atom.tested in hip_names]
        if not names or not _compares_toolkit_version(condition) or not file.once(_must_be_hipified):
            continue

        intended_truth = _truth_if_undefined(condition, names)
        # The configurations that evaluate the guard, and in which its real answer differs from the intended answer.
        where_flipped = may(scope.tested(branch) & (condition.truth ^ intended_truth))
        where_flipped &= space.hipified & scope.passes & space.supported
        if not where_flipped:
            continue

        releases = space.toolkits[ROCM].steps
        affected_releases = [release for release, mask in releases.items() if mask & where_flipped]
        oldest = affected_releases[0]
        becomes_true = may(condition.truth & ~intended_truth) & where_flipped & releases[oldest]
        answer = "true" if becomes_true else "false"
        name = names[0]
        message = f"hipify renames {name} to {hip_names[name]}, which makes this {answer} on ROCm {oldest.name}"
        suggestion = f"write `defined({name})` as `(defined({name}) && !defined({USE_ROCM}))`"
        yield branch_problem(file, branch, message, suggestion)


def _compares_toolkit_version(condition: Term) -> bool:
    for atom in condition.atoms():
        if any(macro.follows == "toolkit" for macro in atom.versions.values()):
            return True
    return False


def _must_be_hipified(file: CheckedFile) -> bool:
    """Tell whether ROCm can compile a file only after hipify has rewritten it.

    A portable header needs no rewriting, so hipify may never run on it, and its guards are not reported.
    """
    if file.path.endswith((".cu", ".cuh")):
        return True
    space = file.project.space
    without_hipify = space.backends[ROCM] & ~space.hipified
    for use in _USES_CUDA.finditer(file.scope.source.text):
        if may(file.scope.compiled_at(use.start())) & without_hipify:
            return True
    return False


def _truth_if_undefined(term: Term, names: list[str]) -> Truth:
    """Compute where a term would be true if `defined()` were false for these macros, as its author expects on ROCm."""
    if term.args:
        return connect(term.op, (_truth_if_undefined(arg, names) for arg in term.args))
    if term.atom and term.atom.tested in names:
        return NEVER
    return term.truth
