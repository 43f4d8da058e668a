"""Guards that don't say what their author meant. `--fix` leaves them, and all that is behind them, alone."""

from collections.abc import Callable, Iterable, Iterator

from crosswarp.backends import CUDA, ROCM, facts
from crosswarp.preprocessor.axes import MAJORS_AHEAD
from crosswarp.preprocessor.bdd import may
from crosswarp.preprocessor.conditions import Comparison, Term
from crosswarp.preprocessor.expansion import Definition
from crosswarp.preprocessor.expression import Tokens, is_name
from crosswarp.preprocessor.includes import UNRESOLVED, header_node
from crosswarp.preprocessor.macro_state import Wanted
from crosswarp.preprocessor.scope import Scope
from crosswarp.preprocessor.source import Branch
from crosswarp.preprocessor.toolchain_macros import Macro
from crosswarp.rules import misspellings, passes, split_versions
from crosswarp.rules.formulas import Mistake
from crosswarp.sources import files

# How people write a version as one number, as the weights of its major and minor.
_ENCODINGS = ((1000, 10), (10000, 100), (1000, 100), (100, 1), (100, 10), (10, 1), (10**7, 10**5), (1, 0))
_LAST_MINOR = 19


def impossible_versions(scope: Scope, branch: Branch) -> Iterator[Mistake]:
    return impossible_in(scope, scope.condition(branch), branch.directive.start)


def impossible_in(scope: Scope, condition: Term, offset: int) -> Iterator[Mistake]:
    found = {one: atom for atom in condition.atoms() for one in atom.comparisons}
    for comparison, atom in found.items():
        if not (mistakes := list(impossible_version(comparison))):
            continue
        name = comparison.macro.name
        # A project that gives the macro, or its own name for it, other values may have an encoding of its own.
        aliases = [other for other in atom.expanded if (name,) in _bodies(scope, other, offset)]
        is_own = any(_bodies(scope, other, offset) - {("0",), (name,)} for other in (name, *aliases))
        if not (is_own or _is_old_hip(comparison)):
            yield from mistakes


def _bodies(scope: Scope, name: str, offset: int) -> set[Tokens]:
    return {meaning.body for meaning in scope.meanings.at(name, offset) if isinstance(meaning, Definition)}


def _is_old_hip(comparison: Comparison) -> bool:
    """Up to ROCm 4.2, HIP_VERSION was 402. Verdicts don't know that, so a floor among those releases stays reported."""
    macro, _, number = comparison
    if macro.name != "HIP_VERSION" or not 100 <= number <= 403:
        return False
    space = macro.space
    old = [mask & space.required for span, mask in space.toolkits[ROCM].steps.items() if span.first < (4, 3)]
    return all(old) or not any(old)


def impossible_version(comparison: Comparison) -> Iterator[Mistake]:
    macro, op, number = comparison
    if not macro.backend or not macro.weights or macro.is_part or number <= 1 or _can_exist(macro, number):
        return
    major, rest = divmod(number, macro.weights[0])
    if macro.follows == "arch":
        reading = f"sm_{major}"
    else:
        reading = f"{macro.backend.label} {major}" + (f".{rest // macro.weights[1]}" if macro.weights[1] else "")
    message = f"{macro.name} is never {number}: that would be {reading}"
    meant = _meant(macro, number)
    yield Mistake("impossible-version", message, meant and f"{macro.name} {op} {meant[0]}, which is {meant[1]}")


def _can_exist(macro: Macro, number: int) -> bool:
    assert macro.backend
    if macro.follows == "arch":
        chips = {arch.number for arch in facts.arch_releases(macro.backend)}
        return number not in chips and 100 <= number < (max(chips) + 10 * MAJORS_AHEAD) * 10
    newest = facts.releases(macro.backend)[-1].major
    major, rest = divmod(number, macro.weights[0])
    minor = rest // macro.weights[1] if macro.weights[1] else 0
    # CUDA's past minors have one digit. `<= 11999` is a way to write "any 11".
    last_minor = 9 if macro.backend is CUDA and major < newest else _LAST_MINOR
    oldest = 2 if macro.backend is CUDA else 1
    return oldest <= major <= newest + MAJORS_AHEAD and (minor <= last_minor or minor == 99)


def _meant(macro: Macro, number: int) -> tuple[int, str] | None:
    """The release that another encoding gives this number to."""
    assert macro.backend
    if macro.follows == "arch":
        chips = (arch for arch in facts.arch_releases(macro.backend) if number in (arch.number, arch.number * 100))
        return next(((arch.number * 10, arch.name) for arch in chips), None)
    for major, minor in _ENCODINGS:
        for release in facts.releases(macro.backend):
            if release.major * major + release.minor * minor == number:
                return macro.encode(release), f"{macro.backend.label} {release}"
    return None


def missing_includes(scope: Scope, branch: Branch) -> Iterator[Mistake]:
    """Only a file that nothing includes, and whose own includes we all know, can be sure to lack a macro."""
    project, offset = scope.project, branch.directive.start
    if not scope.path.endswith(files.COMPILED):
        return
    atoms = scope.condition(branch).atoms()
    for name in dict.fromkeys(name for atom in atoms for name in (*atom.versions, atom.tested or "")):
        macro = project.macros.get(name)
        if (
            not (macro and macro.follows and macro.headers)
            or macro.always
            or scope.meanings.redefinitions(name, offset)
        ):
            continue
        graph = project.includes
        reached = graph.reach(node for target in scope.meanings.targets_before(offset) for node in target.nodes)
        if reached & graph.bits([UNRESOLVED, *map(header_node, project.macros.leading_to(macro))]):
            continue
        if may(scope.tested(branch)) & macro.home & scope.passes and not project.index.is_included(scope.path):
            message = f"{name} is undefined here, and so counts as 0: nothing above includes <{macro.headers[0]}>"
            yield Mistake("missing-include", message, f"#include <{macro.headers[0]}>")


def late_includes(scope: Scope, branch: Branch) -> Iterator[Mistake]:
    """A macro is tested, and only further down does the file include the header that defines it."""
    project, meanings, offset = scope.project, scope.meanings, branch.directive.start
    if not meanings.includes or meanings.includes[-1].start < offset:
        return
    for name in dict.fromkeys(filter(is_name, scope.tokens(branch))):
        macro = project.macros.get(name)
        if macro and macro.follows and not macro.always and not meanings.redefinitions(name, offset):
            wanted = Wanted(headers=macro.headers)
            providers = list(map(header_node, project.macros.leading_to(macro)))
        elif project.is_derived(name) and not meanings.changes(name):
            wanted, providers = Wanted(name), project.index.definers(name)
        else:
            continue
        if meanings.provided(wanted, offset) or not meanings.provided(wanted, len(scope.source.text)):
            continue
        graph = project.includes
        reached = graph.reach(node for target in meanings.targets_before(offset) for node in target.nodes)
        if reached & graph.bits([UNRESOLVED, *providers]) or any(missing_includes(scope, branch)):
            continue
        for directive, target in zip(meanings.includes, meanings.targets, strict=True):
            is_past = directive.start > branch.chain.endif.start
            if is_past and target.sure and project.provides(target.sure, wanted) & may(scope.tested(branch)):
                message = f"{name} is tested before line {directive.line} includes the header that defines it"
                yield Mistake("late-include", message, f"move `{scope.source.quote(directive)}` above this line")
                break


RULES: list[Callable[[Scope, Branch], Iterable[Mistake]]] = [
    impossible_versions,
    missing_includes,
    late_includes,
    split_versions.split_versions,
    misspellings.near_misses,
    passes.arch_in_host_code,
    passes.arch_without_family,
    passes.flipped_by_hipify,
]
"""Each is asked about every condition that a supported build may come to, in files that have a version guard."""
