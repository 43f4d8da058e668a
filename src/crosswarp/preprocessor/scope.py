"""One file under the preprocessor, in every configuration at once."""

from typing import TYPE_CHECKING

from crosswarp.backends import CPU
from crosswarp.errors import BadInput
from crosswarp.preprocessor.bdd import ALWAYS, NEVER, Logic, Truth, may
from crosswarp.preprocessor.conditions import Evaluator, Term
from crosswarp.preprocessor.expression import Tokens, tokenize
from crosswarp.preprocessor.limits import TOKENS, TOO_DEEP
from crosswarp.preprocessor.macro_state import MacroState, Wanted
from crosswarp.preprocessor.source import Branch, Chain, Source

if TYPE_CHECKING:
    from crosswarp.preprocessor.project import Project


class Scope:
    """Offsets are of bytes. Its truths cover unsupported configurations too: `&` them with a mask of the space."""

    def __init__(self, project: "Project", path: str, source: Source, logic: Logic | None = None) -> None:
        self.project, self.path, self.source = project, path, source
        self.logic = logic or Logic()
        self.passes = project.space.for_file(path)
        if self.passes != project.space.everything and path.rpartition("/")[2] in project.index.included_device_sources:
            self.passes = project.space.everything
        if any(doubt.any_compiler for doubt in project.doubts):
            self.passes = project.space.everything
        self.meanings = MacroState(self)
        self._conditions: dict[Branch, Term] = {}
        self._tested: dict[Chain, list[Truth]] = {}

    def may_compile(self, line: int) -> int:
        """The supported and downstream configurations that may compile a line."""
        offset = self.source.line_starts[line - 1]
        return may(self.compiled_at(offset) & self.viable_at(offset)) & self.project.space.required

    def evaluate(self, condition: str, offset: int) -> Term:
        """What `#if condition` would mean here."""
        return Evaluator(self, offset).term(tokenize(condition))

    def tokens(self, branch: Branch) -> Tokens:
        """Its condition, with `#ifdef X` as `defined X`."""
        keyword, tokens = branch.directive.keyword, tokenize(self.source.body(branch.directive))
        if not keyword.endswith("def"):
            return tokens
        return ("!", "defined", *tokens[:1]) if keyword.endswith("ndef") else ("defined", *tokens[:1])

    def condition(self, branch: Branch) -> Term:
        """An `#else` is plain true, and so is an include guard."""
        if branch not in self._conditions:
            if branch.is_else or self.is_include_guard(branch):
                return Term("true", ALWAYS)
            try:
                if len(tokens := self.tokens(branch)) > TOKENS:
                    raise BadInput(f"this condition has over {TOKENS:,} tokens")
                term = Evaluator(self, branch.directive.start).term(tokens)
            except RecursionError:
                raise BadInput(TOO_DEEP, branch.directive.line) from None
            except BadInput as error:
                error.line = branch.directive.line if error.line == 1 else error.line
                raise
            self._conditions.setdefault(branch, term)
        return self._conditions[branch]

    def is_include_guard(self, branch: Branch) -> bool:
        is_first = branch.chain is self.source.chains[0]
        return is_first and branch is self.source.include_guard and not self.project.macros.get(branch.directive.name)

    def tested(self, branch: Branch) -> Truth:
        """Where the preprocessor comes to this branch's condition."""
        chain = branch.chain
        if chain not in self._tested:
            self._tested.setdefault(chain, [self.taken(chain.parent)])
        tested = self._tested[chain]
        while (known := len(tested)) <= branch.index:
            left = tested[-1] and tested[known - 1] & ~self.condition(chain.branches[known - 1]).truth
            tested[known : known + 1] = [left]
        return tested[branch.index]

    def taken(self, branch: Branch | None) -> Truth:
        """Where this branch is compiled. None is the file's top level."""
        if branch is None:
            return ALWAYS
        return tested & self.condition(branch).truth if (tested := self.tested(branch)) else NEVER

    def compiled_at(self, offset: int) -> Truth:
        """Where the conditions around this byte hold."""
        return self.taken(self.source.branch_at(offset))

    def viable_at(self, offset: int) -> Truth:
        """Where the file may be compiled this far: nvcc's files only by it, and none on the CPU past a GPU header."""
        space = self.project.space
        if not (cpu := space.backends[CPU] & self.passes & space.required):
            return self.passes
        return self.passes & ~(cpu & self.meanings.provided(Wanted(headers=self.project.macros.gpu_headers), offset))
