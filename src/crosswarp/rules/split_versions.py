"""A major and a minor that are tested apart, so that 13.0 fails "12.4 or later"."""

from collections.abc import Iterator
from contextlib import suppress

from crosswarp.preprocessor.conditions import Term
from crosswarp.preprocessor.configurations import Axis
from crosswarp.preprocessor.expansion import Definition, expand
from crosswarp.preprocessor.expression import NotAnExpression
from crosswarp.preprocessor.scope import Scope
from crosswarp.preprocessor.source import Branch
from crosswarp.rules.formulas import OPERATORS, C, Formula, Language, Mistake, Part

_MAJORS = 30


def split_versions(scope: Scope, branch: Branch) -> Iterator[Mistake]:
    atoms = scope.condition(branch).atoms()
    if not any(macro.is_part for atom in atoms for macro in atom.versions.values()):
        return
    around = []
    inner: Branch | None = branch
    while inner:
        earlier = inner.chain.branches[: inner.index]
        around += [Formula("", "!", (_of_branch(scope, other),)) for other in earlier]
        if inner := inner.chain.parent:
            around.append(_of_branch(scope, inner))
    yield from bounded_apart(_of_branch(scope, branch), scope.project.space.required, C, tuple(around))


def _of_branch(scope: Scope, branch: Branch) -> Formula:
    """With the project's macros written out, where each has one definition."""
    condition, offset = scope.condition(branch), branch.directive.start

    def definition(name: str, called: bool) -> Definition | None:
        found = [meaning for meaning in scope.meanings.at(name, offset, called) if isinstance(meaning, Definition)]
        return found[0] if len(found) == 1 else None

    if any(atom.expanded and len(atom.versions) > 1 for atom in condition.atoms()):
        with suppress(NotAnExpression):
            condition = scope.evaluate(" ".join(expand(scope.tokens(branch), definition)), offset)
    return of_term(condition)


def of_term(term: Term) -> Formula:
    """Only what `bounded_apart` reads."""
    if term.op == "()":
        return of_term(term.args[0])
    if term.args:
        return Formula("", term.op, tuple(map(of_term, term.args)))
    if not (term.atom and term.atom.versions):
        return Formula("")
    macro, *others = term.atom.versions.values()
    if others or len(term.atom.comparisons) != 1 or macro.weights not in ((1, 0, 0), (0, 1, 0)):
        return Formula("", axis=macro.axis)
    _, op, number = term.atom.comparisons[0]
    return Formula("", axis=macro.axis, part=Part(macro.name, macro.is_part, op, number))


def bounded_apart(
    formula: Formula, required: int, language: Language, around: tuple[Formula, ...] = ()
) -> Iterator[Mistake]:
    """A bound on the minor is right only if it has a say in one major. `around` holds wherever the formula is asked."""
    whole = Formula("", "&&", (formula, *around))
    for leaf in formula.leaves():
        minor, axis = leaf.part, leaf.axis
        if not (axis and minor and minor.is_minor) or minor.op in ("==", "!="):
            continue
        kin = [other.part for other in whole.leaves() if other.axis and other.axis.label == axis.label]
        bounds = [part for part in kin if part and not part.is_minor and part.op not in ("==", "!=")]
        starts = minor.number + (minor.op in (">", "<="))
        if not (bounds and starts > 0) or any(other.part is None for other in _beside(formula, axis)):
            continue
        oldest = min((span.first[0] for span, mask in axis.steps.items() if mask & required), default=_MAJORS)
        majors = [major for major in range(_MAJORS) if _has_say(whole, leaf, axis, major)]
        if len(majors) < 2:
            continue
        is_floor = majors[-1] == _MAJORS - 1
        meant = majors[0] if is_floor else majors[-1]
        if is_floor or oldest < meant:
            yield _mistake(language, axis, bounds[0].name, minor, (meant, starts), is_floor)


def _beside(formula: Formula, axis: Axis) -> list[Formula]:
    return [leaf for leaf in formula.leaves() if leaf.axis and leaf.axis.label == axis.label]


def _answer(formula: Formula, axis: Axis, major: int) -> bool | None:
    """What the major alone decides."""
    if not formula.args:
        part = formula.part if formula.axis and formula.axis.label == axis.label else None
        return OPERATORS[part.op](major, part.number) if part and not part.is_minor else None
    answers = [_answer(arg, axis, major) for arg in formula.args]
    if formula.op == "!":
        return None if answers[0] is None else not answers[0]
    decisive = formula.op == "||"
    return decisive if decisive in answers else None if None in answers else not decisive


def _has_say(formula: Formula, leaf: Formula, axis: Axis, major: int) -> bool:
    if not formula.args:
        return formula is leaf
    return _answer(formula, axis, major) is None and any(_has_say(arg, leaf, axis, major) for arg in formula.args)


def _mistake(language: Language, axis: Axis, major: str, minor: Part, since: tuple[int, int], floor: bool) -> Mistake:
    def compare(name: str, op: str, number: int) -> str:
        return f"{name} {language.comparisons.get(op, op)} {number}"

    if floor:
        reading = f"{since[0] + 1}.0 counts as older than {since[0]}.{since[1]}"
    else:
        reading = f"{since[0] - 1}.{since[1]} counts as newer than {since[0]}.{since[1] - 1}"
    within = f"{compare(major, '==', since[0])} {language.both} {compare(minor.name, minor.op, minor.number)}"
    suggestion = f"{compare(major, minor.op[0], since[0])} {language.either} ({within})"
    return Mistake("split-version", f"the major and the minor are tested apart, so {axis.label} {reading}", suggestion)
