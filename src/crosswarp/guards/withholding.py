"""Tests whether a branch's new condition still holds if the doubts about its file come true."""

from msgspec.structs import replace

from crosswarp.errors import BadInput
from crosswarp.preprocessor import ALWAYS, NEVER, Branch, Doubt, Scope, Truth, may


def reason_to_withhold(scope: Scope, branch: Branch, condition: bool | str) -> str | None:
    """Name the doubt under which the new condition differs from the branch's own, if there is one."""
    # Imported late, so that a project without dead guards never compiles its many patterns.
    from crosswarp.guards.evidence.gathering import BuildEvidence

    doubts = scope.project.once(BuildEvidence).doubts(scope.path)
    if not doubts or not _differs(scope, branch, condition, doubts):
        return None
    if len(doubts) > 1:
        for doubt in doubts:
            if _differs(scope, branch, condition, (doubt,)):
                return doubt.reason
    # It takes all of them together.
    return ", and ".join(doubt.reason for doubt in doubts)


def _differs(scope: Scope, branch: Branch, condition: bool | str, doubts: tuple[Doubt, ...]) -> bool:
    """Tell whether the two conditions differ in a supported or downstream build, under these doubts."""
    # Files whose doubts differ only in their reasons can share a view, and so all that it has worked out.
    view = scope.project.doubting(tuple(replace(doubt, reason="") for doubt in doubts))
    offset = branch.directive.start
    try:
        # Views of a project share their parsed files, so the branch is the same one there.
        doubting = view.scope(scope.path)
        old = doubting.condition(branch).truth
        new = _truth(doubting, condition, offset)
        differing = old ^ new
        # Usually they agree everywhere, which saves the slow search through the includes for who gets here.
        if not may(differing) & view.space.required:
            return False
        reached = doubting.tested(branch) & doubting.viable_at(offset)
        return bool(may(reached & differing) & view.space.required)
    except BadInput:
        return True


def _truth(scope: Scope, condition: bool | str, offset: int) -> Truth:
    if isinstance(condition, str):
        return scope.evaluate(condition, offset).truth
    return ALWAYS if condition else NEVER
