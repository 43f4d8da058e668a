"""Tell where each branch of one file is compiled, in every configuration at once.

A branch is *tested* where its parent is compiled and no earlier branch of its chain held. It is *taken* where it is
tested and its own condition holds.
"""

from crosswarp.errors import BadInput
from crosswarp.preprocessor import limits
from crosswarp.preprocessor.bdd import ALWAYS, NEVER, Bdd, Truth
from crosswarp.preprocessor.conditions import Evaluator, Term
from crosswarp.preprocessor.expression import Tokens, tokenize
from crosswarp.preprocessor.macro_state import MacroState, OtherFiles
from crosswarp.preprocessor.source import Branch, Chain, Source


class Branches:
    """The conditions of one file, each evaluated on first use.

    Their truths cover unsupported configurations too, so `&` them with a mask of the space.
    """

    def __init__(self, project: OtherFiles, path: str, source: Source, bdd: Bdd, passes: int) -> None:
        self.path = path
        self.source = source
        self.bdd = bdd
        self.passes = passes
        """The passes that may see the file."""
        self.macro_state = MacroState(project, path, source, bdd, passes, self.compiled_at)
        self._macros = project.macros
        self._conditions: dict[Branch, Term] = {}
        self._tested: dict[Chain, list[Truth]] = {}

    def evaluate(self, condition: str, offset: int) -> Term:
        """Tell what `#if condition` would mean at an offset."""
        return Evaluator(self.macro_state, offset).term(tokenize(condition))

    def tokens(self, branch: Branch) -> Tokens:
        """Give the tokens of a branch's condition, with `#ifdef X` as `defined X`."""
        keyword = branch.directive.keyword
        tokens = tokenize(self.source.body(branch.directive))
        if keyword in ("ifdef", "elifdef"):
            return ("defined", *tokens[:1])
        if keyword in ("ifndef", "elifndef"):
            return ("!", "defined", *tokens[:1])
        return tokens

    def condition(self, branch: Branch) -> Term:
        """Evaluate a branch's own condition. An `#else` is plain true, and so is an include guard."""
        if branch in self._conditions:
            return self._conditions[branch]
        if branch.is_else or self.is_include_guard(branch):
            return Term("true", ALWAYS)
        try:
            tokens = self.tokens(branch)
            if len(tokens) > limits.TOKENS:
                raise BadInput(f"this condition has over {limits.TOKENS:,} tokens")
            term = Evaluator(self.macro_state, branch.directive.start).term(tokens)
        except RecursionError:
            raise BadInput(limits.TOO_DEEP, branch.directive.line) from None
        except BadInput as error:
            if error.line == 1:  # it was raised without a line
                error.line = branch.directive.line
            raise
        # The evaluation may have come back here through another file. Then that first result stays.
        return self._conditions.setdefault(branch, term)

    def is_include_guard(self, branch: Branch) -> bool:
        """Tell whether a branch is the file's include guard. A test of a toolchain macro never is."""
        if branch.chain is not self.source.chains[0] or branch is not self.source.include_guard:
            return False
        return self._macros.get(branch.directive.name) is None

    def tested(self, branch: Branch) -> Truth:
        """Tell where the preprocessor comes to a branch's condition."""
        chain = branch.chain
        if chain not in self._tested:
            self._tested.setdefault(chain, [self.taken(chain.parent)])
        tested = self._tested[chain]  # one entry for each of the chain's branches so far
        while len(tested) <= branch.index:
            index = len(tested)
            remaining = tested[index - 1]
            if remaining:
                remaining &= ~self.condition(chain.branches[index - 1]).truth
            # Not `append`: the evaluation may have come back here, and added this entry.
            tested[index : index + 1] = [remaining]
        return tested[branch.index]

    def taken(self, branch: Branch | None) -> Truth:
        """Tell where a branch is compiled. None stands for the file's top level."""
        if branch is None:
            return ALWAYS
        tested = self.tested(branch)
        if not tested:
            return NEVER
        return tested & self.condition(branch).truth

    def compiled_at(self, offset: int) -> Truth:
        """Tell where all conditions around an offset hold."""
        return self.taken(self.source.branch_at(offset))
