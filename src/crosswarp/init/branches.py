"""Reads a project's version guards, to find which `#if` branches need a variant and which versions an `#error` rejects.

A *need* is the set of configurations that compile one branch. The *refused* configurations are those that reach an
`#error`. Both are masks: integers with one bit for each configuration (a toolkit version, an arch and so on).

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
    """The needs and the refused configurations of one project."""

    def __init__(self, project: Project) -> None:
        self.space = project.space
        """All configurations, with a mask for each backend, version and arch."""
        self.needs: set[int] = set()
        """For each branch, the supported configurations that compile it."""
        self.refused = 0
        """The configurations that run into an `#error`."""

        for path in project.selected:
            if path.endswith(files.C_FAMILY) and project.may_have_guards(path):
                # `bounded` turns input that is nested too deeply into BadInput.
                with suppress(BadInput), bounded():  # `guards` will report a file that can't be read
                    self._read_file(project.scope(path))

        # If `#error`s refuse every configuration of a backend, assume that their files aren't compiled for that
        # backend, and ignore them.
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
            if span.first[0] == arch.number:  # on this axis a span is one arch, and starts with the arch's number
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
        # A guard's macro may be undefined because its header was not included. Ignore those cases.
        taken, macros_defined = conditions
        may_compile = may(taken & macros_defined)
        if _has_error_directive(scope, branch):
            # Refuse a configuration only if it reaches the `#error` whatever values the unknown macros have.
            self.refused |= may_compile & must(taken | ~macros_defined)
        else:
            self.needs.add(may_compile & self.space.supported)


def _has_error_directive(scope: Scope, branch: Branch) -> bool:
    """Tell whether a branch has an `#error` of its own, outside any nested `#if`."""
    source = scope.source
    for directive in source.directives_in(branch.directive.end, branch.closer.start):
        if directive.keyword == "error" and source.branch_at(directive.start) is branch:
            return True
    return False
