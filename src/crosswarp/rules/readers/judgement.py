"""What is dead, kept or wrong in a formula, and its simpler form. None of it is ever edited."""

from collections.abc import Iterator

from crosswarp.findings import Finding, Kind
from crosswarp.preprocessor.bdd import ALWAYS, Truth, may
from crosswarp.preprocessor.conditions import connect
from crosswarp.preprocessor.configurations import Space
from crosswarp.rules.formulas import Formula, Language, Mistake
from crosswarp.rules.places import Place
from crosswarp.rules.settled import backends_in, judge
from crosswarp.rules.split_versions import bounded_apart


def mistakes_in(formula: Formula, space: Space, language: Language) -> list[Mistake]:
    own = [mistake for leaf in formula.leaves() for mistake in leaf.mistakes]
    return [*own, *bounded_apart(formula, space.required, language)]


def review(formula: Formula, place: Place, space: Space, language: Language, *, enforces: bool) -> Iterator[Finding]:
    """`enforces`: the condition stops a build or a run. It is there to be false on all that is supported."""
    if mistakes := mistakes_in(formula, space, language):
        yield from place.wrong(mistakes)
    elif not enforces:
        simplifier = _Simplifier(space, language)
        rest = simplifier.simplify(formula)
        for reason in dict.fromkeys(simplifier.kept):
            yield place.finding(Kind.KEPT, "kept-condition", reason)
        if simplifier.dead:
            suggestion = f"remove the test: it is always {str(rest).lower()}" if isinstance(rest, bool) else rest.text
            yield place.finding(Kind.DEAD, "dead-condition", "; ".join(dict.fromkeys(simplifier.dead)), suggestion)


class _Simplifier:
    def __init__(self, space: Space, language: Language) -> None:
        self.space, self.language = space, language
        self.dead: list[str] = []
        self.kept: list[str] = []

    def simplify(self, formula: Formula) -> Formula | bool:
        leaves = list(formula.leaves())
        # A minor means nothing without its major.
        is_one = all(leaf.axis == leaves[0].axis for leaf in leaves) and any(_is_minor(leaf) for leaf in leaves)
        if not formula.args or is_one:
            return formula if _is_minor(formula) else self._settle(formula, leaves[0])
        args = [self.simplify(arg) for arg in formula.args]
        if all(new is old for new, old in zip(args, formula.args, strict=True)):
            return formula
        rest = [arg for arg in args if not isinstance(arg, bool)]
        if formula.op == "!":
            return self._negate(rest[0]) if rest else not args[0]
        decisive = formula.op == "||"
        if any(arg is decisive for arg in args):
            return decisive
        if len(rest) < 2:
            return rest[0] if rest else not decisive
        joint = self.language.either if decisive else self.language.both
        texts = (arg.text if arg.op in ("", "!", formula.op) else f"({arg.text})" for arg in rest)
        return Formula(f" {joint} ".join(texts), formula.op, tuple(rest))

    def _negate(self, formula: Formula) -> Formula:
        if formula.op == "!":
            return formula.args[0]
        is_plain = not formula.op and (formula.text.isidentifier() or self.language.negation.endswith(" "))
        return Formula(self.language.negation + (formula.text if is_plain else f"({formula.text})"), "!", (formula,))

    def _settle(self, formula: Formula, first: Formula) -> Formula | bool:
        truth = _truth(formula)
        if not (first.axis and (verdict := judge(self.space, truth, first.home, first.axis))):
            return formula
        reason = f"`{formula.text}` is {verdict.reason}"
        others = may(first.elsewhere & (truth ^ ALWAYS if verdict.answer else truth)) & self.space.required
        if verdict.dissenters:
            self.kept.append(f"{reason}, but not on the downstream build {', '.join(verdict.dissenters)}")
            return formula
        if others and not first.presence:
            backends = " and ".join(backend.label for backend in backends_in(self.space, others))
            self.kept.append(f"{reason}, but not on {backends}")
            return formula
        self.dead.append(reason)
        if others and first.presence:
            return Formula(first.presence) if verdict.answer else self._negate(Formula(first.presence))
        return verdict.answer


def _is_minor(formula: Formula) -> bool:
    return bool(formula.part and formula.part.is_minor)


def _truth(formula: Formula) -> Truth:
    return connect(formula.op, map(_truth, formula.args)) if formula.args else formula.truth
