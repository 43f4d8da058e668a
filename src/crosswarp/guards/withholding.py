"""Decides whether an edit to a guard must be withheld, because it would be wrong if a doubt about its file were true.

With only CUDA 12 supported, `#if CUDA_VERSION >= 11000` can become "always true". But suppose that `evidence` found
`-DCUDA_VERSION=0` in a Makefile. With that definition the old condition is false and the new one true, so the edit is
withheld, with the reason "Makefile:3 sets CUDA_VERSION".
"""

from msgspec.structs import replace

from crosswarp.errors import BadInput
from crosswarp.preprocessor import ALWAYS, NEVER, Branch, Doubt, Scope, Truth, may


def reason_to_withhold(scope: Scope, branch: Branch, new_condition: bool | str) -> str | None:
    """Give the reason of the doubt under which the new condition differs from the old one. None if the edit is safe.

    `new_condition` is the text of the simplified condition, or a bool if the branch is always or never taken.
    """
    # Imported late, so that a scan that finds no dead guard never compiles the many regexes in `evidence`.
    from crosswarp.guards.evidence.gathering import BuildEvidence

    doubts = scope.project.cached(BuildEvidence).doubts(scope.path)
    if not doubts or not _differs(scope, branch, new_condition, doubts):
        return None
    # The edit is unsafe. Look for a single doubt that explains why, to keep the message short.
    if len(doubts) > 1:
        for doubt in doubts:
            if _differs(scope, branch, new_condition, (doubt,)):
                return doubt.reason
    # There is only one doubt, or the conditions differ only under a combination of doubts.
    return ", and ".join(doubt.reason for doubt in doubts)


def _differs(scope: Scope, branch: Branch, new_condition: bool | str, doubts: tuple[Doubt, ...]) -> bool:
    """Tell whether the old and new conditions differ in a supported or downstream build, if these doubts are true."""
    # A view is the project as it would be if the doubts were true. Views are cached by their doubts, so dropping the
    # reasons lets more files share one.
    view = scope.project.doubting(tuple(replace(doubt, reason="") for doubt in doubts))
    offset = branch.directive.start
    try:
        # Views of a project share their parsed files, so `branch` is valid in the view too.
        view_scope = view.scope(scope.path)
        old = view_scope.condition(branch).truth
        new = _truth(view_scope, new_condition, offset)
        differing = old ^ new
        # `may` gives the configurations where a truth can hold, and `required` is the supported and downstream ones.
        # Usually the conditions agree in all of those, which saves the slow search of the includes below.
        if not may(differing) & view.space.required:
            return False
        # A difference matters only where the preprocessor gets as far as this condition.
        where_evaluated = view_scope.reaches_condition(branch)  # no enclosing or earlier branch skips the condition
        # The slow search: a CPU build stops before the condition if an earlier include needs a header like <cuda.h>.
        where_compilable = view_scope.compilable_up_to(offset)
        reached = where_evaluated & where_compilable
        return bool(may(reached & differing) & view.space.required)
    except BadInput:  # the conditions can't be evaluated under these doubts, so nothing shows that they agree
        return True


def _truth(scope: Scope, condition: bool | str, offset: int) -> Truth:
    if isinstance(condition, str):
        return scope.evaluate(condition, offset).truth
    return ALWAYS if condition else NEVER
