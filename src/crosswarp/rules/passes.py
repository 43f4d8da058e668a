"""Guards that go wrong in one pass or on one backend: on the host, on a sibling arch, or after hipify."""

import re
from collections.abc import Iterator
from functools import lru_cache

from crosswarp.backends import CUDA, ROCM, facts
from crosswarp.matrix.model import Hipify
from crosswarp.preprocessor.bdd import NEVER, Truth, may
from crosswarp.preprocessor.code import ExecutionSpace, code_of
from crosswarp.preprocessor.conditions import Term, connect
from crosswarp.preprocessor.scope import Scope
from crosswarp.preprocessor.source import Branch, Source
from crosswarp.preprocessor.toolchain_macros import USE_ROCM
from crosswarp.rules.formulas import Mistake

_ARCH = "__CUDA_ARCH__"
_USES_CUDA = re.compile(r'include *[<"](?:\w+/)*cu(?:da|blas|sparse)|\bcu(?:da|blas|sparse)[A-Z]')


def arch_in_host_code(scope: Scope, branch: Branch) -> Iterator[Mistake]:
    """The host pass has no arch, so it takes one branch whatever the GPU."""
    condition, space = scope.condition(branch), scope.project.space
    if not any(_ARCH in atom.versions for atom in condition.atoms()):
        return
    if not may(scope.tested(branch)) & space.cuda & ~space.device & space.required:
        return
    # `!defined(__CUDA_ARCH__) ||` gives the host its branch on purpose.
    on_host = may(scope.taken(branch)) & space.cuda & space.host
    if on_host and any(atom.tested == _ARCH for atom in condition.atoms()):
        return
    code, start = code_of(scope.source), branch.directive.start
    side = code.block_at(start).side
    launches = (match.start() for match in re.compile("<<<").finditer(code.text, start, branch.closer.start))
    loses_launch = not on_host and any(
        code.block_at(offset).side is ExecutionSpace.HOST and not code.directive_at(offset) for offset in launches
    )
    if side is ExecutionSpace.HOST or loses_launch:
        message = f"{_ARCH} is undefined in the host pass, so this host code is the same on every GPU"
        yield Mistake("arch-in-host-code", message, "ask the device for its compute capability at run time")


def arch_without_family(scope: Scope, branch: Branch) -> Iterator[Mistake]:
    """`== 1200` leaves out sm_121, which runs all that is built for sm_120's family."""
    space, condition = scope.project.space, scope.condition(branch)
    if not any(archs.first.backend is CUDA for archs in space.matrix.support.archs):
        return
    comparisons = (one for atom in condition.atoms() for one in atom.comparisons)
    named = {number for macro, op, number in comparisons if (macro.name, op) == (_ARCH, "==")}
    # A list of chips is meant as it stands.
    for number in named if len(named) == 1 else ():
        family = [a for a in facts.arch_releases(CUDA) if a.suffix == "f" and a.number // 10 == number // 100]
        # Code that names a sibling or an arch-specific feature has made its choice.
        aware = "|".join([*(f"{arch.number}0" for arch in family[1:]), "__CUDA_ARCH_FEAT", "__CUDA_ARCH_SPECIFIC__"])
        if not family or family[0].number * 10 != number or _mentions(scope.source, aware):
            continue
        chips = {span.first[0]: mask for span, mask in space.archs[CUDA].steps.items() if span.known}
        supported = may(scope.tested(branch)) & space.supported
        left_out = [arch for arch in family[1:] if chips[arch.number] & supported & ~may(condition.truth)]
        if left_out and chips[number // 10] & may(scope.taken(branch)):
            message = f"`{_ARCH} == {number}` leaves out sm_{left_out[-1].number}, a supported chip of the same family"
            yield Mistake("arch-without-family", message, f"{_ARCH} >= {number} && {_ARCH} < {number + 100}")


@lru_cache(maxsize=8)
def _mentions(source: Source, pattern: str) -> bool:
    return bool(re.search(pattern, source.text))


def flipped_by_hipify(scope: Scope, branch: Branch) -> Iterator[Mistake]:
    """`defined(CUDA_VERSION)` reads as "this is CUDA", and hipify renames it to a macro that ROCm has."""
    project, condition = scope.project, scope.condition(branch)
    atoms, renamed = condition.atoms(), project.macros.renamed
    names = [name for atom in atoms if (name := atom.tested) and name in renamed]
    toolkits = [macro for atom in atoms for macro in atom.versions.values() if macro.follows == "toolkit"]
    if project.matrix.hipify is not Hipify.TORCH or not (names and toolkits):
        return
    # hipify may never see a header that serves every compiler.
    untouched = project.space.backends[ROCM] & ~project.space.hipified
    needs_it = (may(scope.compiled_at(use.start())) & untouched for use in _USES_CUDA.finditer(scope.source.text))
    if not (scope.path.endswith((".cu", ".cuh")) or any(needs_it)):
        return
    as_written = _as_written(condition, names)
    flips = may(scope.tested(branch) & (condition.truth ^ as_written)) & project.space.hipified
    if flips := flips & scope.passes & project.space.supported:
        steps = project.space.toolkits[ROCM].steps
        oldest = next(span for span, mask in steps.items() if mask & flips)
        answer = "true" if may(condition.truth & ~as_written) & flips & steps[oldest] else "false"
        message = f"hipify renames {names[0]} to {renamed[names[0]]}, which makes this {answer} on ROCm {oldest.name}"
        suggestion = f"write `defined({names[0]})` as `(defined({names[0]}) && !defined({USE_ROCM}))`"
        yield Mistake("flipped-by-hipify", message, suggestion)


def _as_written(term: Term, names: list[str]) -> Truth:
    """What it would be on ROCm if these macros were CUDA's alone."""
    if term.args:
        return connect(term.op, (_as_written(arg, names) for arg in term.args))
    return NEVER if term.atom and term.atom.tested in names else term.truth
