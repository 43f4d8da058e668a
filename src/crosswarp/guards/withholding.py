"""Whether a new condition still holds if the doubts about its file come true."""

from crosswarp.errors import BadInput
from crosswarp.guards.evidence.gathering import BuildEvidence
from crosswarp.preprocessor.bdd import ALWAYS, NEVER, Truth, may
from crosswarp.preprocessor.doubts import Doubt
from crosswarp.preprocessor.scope import Scope
from crosswarp.preprocessor.source import Branch


def reason_to_withhold(scope: Scope, branch: Branch, condition: bool | str) -> str | None:
    """Name the doubt under which the new condition differs from the branch's own, if there is one."""
    doubts = scope.project.once(BuildEvidence).doubts(scope.path)
    if not doubts or not _differs(scope, branch, condition, doubts):
        return None
    for doubt in doubts:
        if _differs(scope, branch, condition, (doubt,)):
            return doubt.reason
    # It takes several together.
    return ", and ".join(doubt.reason for doubt in doubts)


def _differs(scope: Scope, branch: Branch, condition: bool | str, doubts: tuple[Doubt, ...]) -> bool:
    offset = branch.directive.start
    try:
        # Views of a project share their parsed files, so the branch is the same one there.
        doubting = scope.project.doubting(doubts).scope(scope.path)
        new: Truth
        if isinstance(condition, str):
            new = doubting.evaluate(condition, offset).truth
        else:
            new = ALWAYS if condition else NEVER
        reached = doubting.tested(branch) & doubting.viable_at(offset)
        return bool(may(reached & (doubting.condition(branch).truth ^ new)) & scope.project.space.required)
    except BadInput:
        return True
