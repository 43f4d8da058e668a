"""Branches that a supported build compiles and no variant does."""

from crosswarp.backends import CPU, CUDA, ROCM
from crosswarp.preprocessor.bdd import ALWAYS, Truth, may
from crosswarp.preprocessor.configurations import Axis, Space, union
from crosswarp.preprocessor.macro_state import is_defined
from crosswarp.preprocessor.scope import Scope
from crosswarp.preprocessor.source import Branch
from crosswarp.rules.settled import compared


def missing_variant(scope: Scope, branch: Branch) -> str | None:
    """A row for matrix.yaml's `variants` that would compile the branch, if none does."""
    space, found = scope.project.space, when_taken(scope, branch)
    takers = may(found[0] & found[1]) & space.supported if found else 0
    return _row(space, takers) if takers and not takers & space.built else None


def when_taken(scope: Scope, branch: Branch) -> tuple[Truth, Truth] | None:
    """Where it is compiled, and where its macros are defined if they can be. None if it is blank, or no guard's."""
    offset = branch.directive.start
    earlier = branch.chain.branches[: branch.index + 1]
    macros = compared(scope, [atom for one in earlier for atom in scope.condition(one).atoms()])
    if not macros or scope.source.is_blank(branch.directive.end, branch.closer.start):
        return None
    # That a header might not have been included is no reason to call a branch tested.
    usual: Truth = ALWAYS
    for macro in macros:
        defined = is_defined(scope.meanings.at(macro.name, offset))
        usual &= defined | ~may(defined)
    return scope.taken(branch) & scope.viable_at(offset), usual


def _row(space: Space, takers: int) -> str:
    backend = next(b for b in (CUDA, ROCM, CPU) if takers & space.backends[b])
    takers &= space.backends[backend]
    fields = ["cpu: true"]
    if backend is not CPU:
        version, takers = _pick(space, space.toolkits[backend], takers)
        fields = [f"{backend}: {version}"]
        passes = union(mask for mask in space.toolkits[backend].steps.values() if mask & takers)
        chips = [mask & passes & space.supported for mask in space.archs[backend].steps.values()]
        if not takers & ~space.device and not all(chip & takers for chip in chips if chip):
            arch, takers = _pick(space, space.archs[backend], takers)
            fields.append(f"archs: [{arch}]")
    if not all(mask & takers for mask in space.torch.steps.values() if mask & space.supported):
        fields.append(f"torch: {_pick(space, space.torch, takers)[0]}")
    return f"{{{', '.join(fields)}}}"


def _pick(space: Space, axis: Axis, takers: int) -> tuple[str, int]:
    """The step that is nearest to what is built already, and the takers that are left."""
    steps = [(span, mask) for span, mask in axis.steps.items() if mask & takers]
    span, mask = min(steps, key=lambda step: (not step[1] & space.built, not step[0].known))
    return span.name, takers & mask
