"""The rules `missing-include` and `late-include`: a macro is tested where its header has not been included.

CUDA_VERSION comes from <cuda.h>. Without that header, `#if CUDA_VERSION >= 12040` is false on every CUDA, because an
undefined macro counts as 0, and the compiler gives no error.

- `missing-include`: no header above the guard can define the macro.
- `late-include`: the file does include the header, but only below the guard.

An include that we can't resolve may define anything, so a guard below one is never reported.
"""

from collections.abc import Iterable, Iterator

from crosswarp.preprocessor import UNRESOLVED, Branch, Directive, Macro, Scope, Wanted, header_node, is_name, may
from crosswarp.records.builds import RecordedBuilds
from crosswarp.rules.chains import guard_branches
from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.model import Problem, branch_problem
from crosswarp.sources import files


def check_missing(file: CheckedFile) -> Iterator[Problem]:
    """Report the version macros that are tested although no included header can have defined them."""
    for branch in guard_branches(file):
        for macro in _surely_undefined(file.scope, branch):
            header = macro.headers[0]
            message = f"{macro.name} is undefined here, and so counts as 0: nothing above includes <{header}>"
            yield branch_problem(file, branch, message, f"#include <{header}>")


def check_late(file: CheckedFile) -> Iterator[Problem]:
    """Report the macros whose header the file includes only further down."""
    for branch in guard_branches(file):
        scope = file.scope
        includes = scope.macro_state.includes
        if not includes or includes[-1].start < branch.directive.start:  # no include follows the guard
            continue
        for name in dict.fromkeys(filter(is_name, scope.tokens(branch))):
            include = _late_include(scope, branch, name)
            # Skip a guard that `missing-include` already reports.
            if include and not _surely_undefined(scope, branch):
                message = f"{name} is tested before line {include.line} includes the header that defines it"
                yield branch_problem(file, branch, message, f"move `{scope.source.quote(include)}` above this line")


def _surely_undefined(scope: Scope, branch: Branch) -> list[Macro]:
    """List the version macros that a branch tests and that can't be defined there.

    We can be sure only in a source file that nothing includes, and whose own includes are all known. In a header,
    the file that includes it may have defined the macro first.
    """
    if not scope.path.endswith(files.COMPILED):
        return []
    project = scope.project
    offset = branch.directive.start
    found = []
    for name in _tested_names(scope, branch):
        macro = project.macros.get(name)
        if not macro or not macro.headers or not _comes_only_from_header(scope, macro, offset):
            continue
        if _may_have_included(scope, _toolkit_headers_defining(scope, macro), offset):
            continue
        # A CUDA macro is undefined on ROCm with or without the header, so only its own backend (`home`) counts.
        is_tested_on_own_backend = may(scope.reaches_condition(branch)) & macro.home & scope.passes
        if is_tested_on_own_backend and not project.index.is_included(scope.path):
            found.append(macro)
    return found


def _tested_names(scope: Scope, branch: Branch) -> list[str]:
    """List the version macros that a branch compares, and the names that it gives to `defined`, each once."""
    names: list[str] = []
    for atom in scope.condition(branch).atoms():
        names += atom.versions
        if atom.defined_name:
            names.append(atom.defined_name)
    return list(dict.fromkeys(names))


def _late_include(scope: Scope, branch: Branch, name: str) -> Directive | None:
    """Find an `#include` below the branch's chain that defines `name`, if `name` is undefined at the branch."""
    project = scope.project
    macro_state = scope.macro_state
    offset = branch.directive.start

    macro = project.macros.get(name)
    if macro and _comes_only_from_header(scope, macro, offset):
        # It is a toolkit's macro, so look for one of the toolkit's headers that define it.
        wanted_definition = Wanted(headers=macro.headers)
        defining_headers = _toolkit_headers_defining(scope, macro)
    elif project.is_derived(name) and not macro_state.changes(name):
        # It is the project's own macro, such as `#define HAS_FP8 (CUDA_VERSION >= 11080)`, and this file doesn't define
        # or undefine it. So look for a header of the project that defines it.
        wanted_definition = Wanted(name)
        defining_headers = project.index.definers(name)
    else:
        return None

    end_of_file = len(scope.source.text)
    if macro_state.provided(wanted_definition, offset):
        return None  # an include above the guard defines it
    if not macro_state.provided(wanted_definition, end_of_file):
        return None  # no include defines it for certain
    if _may_have_included(scope, defining_headers, offset):
        return None  # an include above the guard may define it
    for include, target in zip(macro_state.includes, macro_state.targets, strict=True):
        if include.start <= branch.chain.endif.start or not target.certain_header:
            continue
        if project.provides(target.certain_header, wanted_definition) & may(scope.reaches_condition(branch)):
            return include
    return None


def _comes_only_from_header(scope: Scope, macro: Macro, offset: int) -> bool:
    """Tell whether this is a version macro that only a header defines: not the compiler, the build or the project."""
    if not macro.follows or macro.always or scope.macro_state.redefinitions(macro.name, offset):
        return False
    return not scope.project.cached(RecordedBuilds).give_macro(scope.path, macro.name)


def _toolkit_headers_defining(scope: Scope, macro: Macro) -> list[str]:
    """List the toolkit's headers that may define a macro, as nodes of the include graph."""
    return [header_node(header) for header in scope.project.macros.leading_to(macro)]


def _may_have_included(scope: Scope, defining_headers: Iterable[str], offset: int) -> bool:
    """Tell whether the includes before `offset` lead to one of these headers, or to a header that we can't resolve."""
    included: list[str] = []
    for target in scope.macro_state.targets_before(offset):
        included += target.possible_headers
    graph = scope.project.includes
    # `reach` and `bits` both return a set of headers as a bit mask.
    return bool(graph.reach(included) & graph.bits([UNRESOLVED, *defining_headers]))
