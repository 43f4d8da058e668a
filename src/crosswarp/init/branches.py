"""Reads from a project's guards what its variants must compile, and what it refuses to be compiled with.

Both are masks: sets of the preprocessor's configurations, with one bit for each toolkit version, arch and so on.

    #if CUDA_VERSION < 11080
    #error "too old"          // refused: every configuration before CUDA 11.8
    #elif CUDA_VERSION < 12000
    ...                       // a need: some variant should have CUDA 11.8
    #endif
"""

from contextlib import suppress

from crosswarp.backends import Arch, gpu_backends
from crosswarp.errors import BadInput
from crosswarp.guards.untested import when_taken
from crosswarp.preprocessor import Branch, Project, Scope, bounded, may, must
from crosswarp.sources import files


class GuardedBranches:
    """What the version and arch guards of a project ask of its variants."""

    def __init__(self, project: Project) -> None:
        self.space = project.space
        self.needs: set[int] = set()
        """For each branch, the supported configurations that compile it."""
        self.refused = 0
        """The configurations that run into an `#error`."""

        for path in project.selected:
            if path.endswith(files.C_FAMILY) and project.may_have_guards(path):
                with suppress(BadInput), bounded():  # `guards` will report a file that can't be read
                    self._read_file(project.scope(path))

        # An `#error` that stops a whole backend must be in a file that is not compiled for that backend.
        for backend in gpu_backends():
            if not self.space.backends[backend] & self.allowed:
                self.refused &= ~self.space.backends[backend]

    @property
    def allowed(self) -> int:
        """The supported device passes that no `#error` stops."""
        return self.space.supported & self.space.device & ~self.refused

    def arch_mask(self, arch: Arch) -> int:
        """Give the device passes for an arch, with any toolkit."""
        passes = 0
        for span, mask in self.space.archs[arch.backend].steps.items():
            if span.first[0] == arch.number:
                passes |= mask
        return passes

    def _read_file(self, scope: Scope) -> None:
        for chain in scope.source.chains:
            for branch in chain.branches:
                self._read_branch(scope, branch)

    def _read_branch(self, scope: Scope, branch: Branch) -> None:
        conditions = when_taken(scope, branch)
        if not conditions:
            return
        # A guard's macro may be undefined because its header was not included. Such cases count neither way.
        taken, macros_defined = conditions
        may_compile = may(taken & macros_defined)
        if _is_an_error(scope, branch):
            self.refused |= may_compile & must(taken | ~macros_defined)
        else:
            self.needs.add(may_compile & self.space.supported)


def _is_an_error(scope: Scope, branch: Branch) -> bool:
    """Tell whether a branch has an `#error` of its own, outside any nested `#if`."""
    source = scope.source
    for directive in source.directives_in(branch.directive.end, branch.closer.start):
        if directive.keyword == "error" and source.branch_at(directive.start) is branch:
            return True
    return False
