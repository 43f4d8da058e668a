"""Reads a project's version guards, to find which `#if` branches need a variant.

The answer is a mask for each branch: an integer with one bit for each configuration (a toolkit version, an arch and so
on). Under `#if CUDA_VERSION < 12000`, that is the mask of CUDA 11.8, so some variant should have that version.
"""

from contextlib import suppress

from crosswarp.backends import Arch
from crosswarp.errors import BadInput
from crosswarp.guards.untested import when_taken
from crosswarp.preprocessor import Branch, Project, Scope, bounded, may
from crosswarp.sources import files


class VersionBranches:
    """The `#if` branches of one project that depend on a version or an arch."""

    def __init__(self, project: Project) -> None:
        self.configurations = project.space
        """All configurations, with a mask for each backend, version and arch."""
        self.branch_masks: set[int] = set()
        """For each branch, the supported configurations that compile it."""

        for path in project.selected:
            if path.endswith(files.C_FAMILY) and project.may_have_guards(path):
                # `bounded` turns input that is nested too deeply into BadInput.
                with suppress(BadInput), bounded():  # `guards` will report a file that can't be read
                    self._read_file(project.scope(path))

    def arch_mask(self, arch: Arch) -> int:
        """Give the device passes for an arch, with any toolkit."""
        passes = 0
        for span, mask in self.configurations.archs[arch.backend].steps.items():
            # `steps` has one entry for each arch. Its key is a span of versions, such as the one that starts at (90,).
            if span.first[0] == arch.number:
                passes |= mask
        return passes

    def _read_file(self, scope: Scope) -> None:
        for chain in scope.source.chains:
            for branch in chain.branches:
                self._read_branch(scope, branch)

    def _read_branch(self, scope: Scope, branch: Branch) -> None:
        conditions = when_taken(scope, branch)
        if not conditions:  # the branch is blank, or doesn't depend on a version
            return
        # A macro such as CUDA_VERSION may be undefined because its header was not included. Then `CUDA_VERSION < 11080`
        # is true on every version, which says nothing about versions. So consider only where the macros are defined.
        taken, macros_defined = conditions
        if not _has_error_directive(scope, branch):
            self.branch_masks.add(may(taken & macros_defined) & self.configurations.supported)


def _has_error_directive(scope: Scope, branch: Branch) -> bool:
    """Tell whether a branch has an `#error` of its own, outside any nested `#if`."""
    source = scope.source
    for directive in source.directives_in(branch.directive.end, branch.closer.start):
        if directive.keyword == "error" and source.branch_at(directive.start) is branch:
            return True
    return False
