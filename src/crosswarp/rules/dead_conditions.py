"""The rules `dead-condition` and `kept-condition`: settled version tests in C++ code, Python and CMake.

Each settled comparison is replaced by its answer, and the rest of the condition is folded around that. With
`torch>=2.4`, `slow or torch.__version__ < "2.1"` becomes `slow`. The result is only suggested, never applied.
"""

from collections.abc import Iterator

from crosswarp.preprocessor import Truth, connect, may
from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.formulas import LEAF, NOT, OR, Formula, VersionTest
from crosswarp.rules.model import Problem, condition_problem
from crosswarp.rules.readers import conditions_in
from crosswarp.rules.settled import backends_in, judge


def check_dead(file: CheckedFile) -> Iterator[Problem]:
    """Report each condition that has a comparison which no build needs."""
    for simplified in file.once(_simplify_all):
        if not simplified.dead_reasons:
            continue
        if isinstance(simplified.result, bool):
            suggestion = f"remove the test: it is always {str(simplified.result).lower()}"
        else:
            suggestion = simplified.result.text
        message = "; ".join(dict.fromkeys(simplified.dead_reasons))
        yield condition_problem(simplified.condition, message, suggestion)


def check_kept(file: CheckedFile) -> Iterator[Problem]:
    """Report each comparison that is settled, but that a downstream build or another backend needs."""
    for simplified in file.once(_simplify_all):
        for reason in dict.fromkeys(simplified.kept_reasons):
            yield condition_problem(simplified.condition, reason)


def _simplify_all(file: CheckedFile) -> list["_Simplification"]:
    return [_Simplification(condition) for condition in conditions_in(file) if condition.may_be_dead]


class _Simplification:
    """One condition without its dead comparisons, and the reason why each settled comparison went or stayed."""

    def __init__(self, condition: VersionTest) -> None:
        self.condition = condition
        self.dead_reasons: list[str] = []
        self.kept_reasons: list[str] = []
        self.result = self._simplify(condition.formula)

    def _simplify(self, formula: Formula) -> Formula | bool:
        """Return a formula's simpler form, or its answer if it has only one, or else the formula itself."""
        if formula.compares_minor:
            return formula  # a minor means nothing without its major
        if not formula.args or _is_major_with_minor(formula):
            return self._settle(formula)

        args = [self._simplify(arg) for arg in formula.args]
        if all(new is old for new, old in zip(args, formula.args, strict=True)):
            return formula
        if formula.op != NOT:
            return self._join(formula.op, args)
        (operand,) = args
        if isinstance(operand, bool):
            return not operand
        return self._negate(operand)

    def _join(self, op: str, args: list[Formula | bool]) -> Formula | bool:
        """Join operands with AND or OR, and fold away those that are constants."""
        # One true operand decides an OR, and one false operand decides an AND.
        deciding_answer = op == OR
        if any(arg is deciding_answer for arg in args):
            return deciding_answer
        rest = [arg for arg in args if isinstance(arg, Formula)]
        if not rest:
            return not deciding_answer
        if len(rest) == 1:
            return rest[0]

        texts = []
        for arg in rest:
            if arg.op in (LEAF, NOT, op):
                texts.append(arg.text)
            else:
                texts.append(f"({arg.text})")
        syntax = self.condition.syntax
        word = syntax.or_word if op == OR else syntax.and_word
        return Formula(f" {word} ".join(texts), op, tuple(rest))

    def _negate(self, formula: Formula) -> Formula:
        if formula.op == NOT:
            return formula.args[0]
        prefix = self.condition.syntax.not_prefix
        # The words `not` and `NOT` cover a whole comparison. C's `!` covers only the name after it.
        is_word = prefix.endswith(" ")
        if formula.op == LEAF and (is_word or formula.text.isidentifier()):
            return Formula(f"{prefix}{formula.text}", NOT, (formula,))
        return Formula(f"{prefix}({formula.text})", NOT, (formula,))

    def _settle(self, comparison: Formula) -> Formula | bool:
        """Judge one comparison, note the reason if it is settled, and return what should stand in its place."""
        space = self.condition.space
        leaf = next(comparison.leaves())  # if it has several leaves, all are about one version
        if not leaf.axis:
            return comparison
        truth = _truth(comparison)
        verdict = judge(space, truth, leaf.home, leaf.axis)
        if not verdict:
            return comparison

        reason = f"`{comparison.text}` is {verdict.reason}"
        if verdict.dissenters:
            self.kept_reasons.append(f"{reason}, but not on the downstream build {', '.join(verdict.dissenters)}")
            return comparison

        # Builds that lack this toolkit may still evaluate the comparison, and get the other answer.
        other_answer = ~truth if verdict.answer else truth
        differing = may(leaf.elsewhere & other_answer) & space.required
        if not differing:
            self.dead_reasons.append(reason)
            return verdict.answer
        if not leaf.presence:
            labels = [backend.label for backend in backends_in(space, differing)]
            self.kept_reasons.append(f"{reason}, but not on {' and '.join(labels)}")
            return comparison

        # All that the comparison still tells is whether the toolkit is there.
        self.dead_reasons.append(reason)
        if verdict.answer:
            return Formula(leaf.presence)
        return self._negate(Formula(leaf.presence))


def _is_major_with_minor(formula: Formula) -> bool:
    """Tell whether a formula is one comparison in several pieces, like `major == 12 and minor >= 4`."""
    leaves = list(formula.leaves())
    has_one_axis = all(leaf.axis == leaves[0].axis for leaf in leaves)
    return has_one_axis and any(leaf.compares_minor for leaf in leaves)


def _truth(formula: Formula) -> Truth:
    """Work out where a formula is true from where its leaves are."""
    if not formula.args:
        return formula.truth
    return connect(formula.op, (_truth(arg) for arg in formula.args))
