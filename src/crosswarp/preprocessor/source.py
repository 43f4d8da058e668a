"""A C-family file as directives, and the chains of branches that they form."""

import re
from bisect import bisect_right
from functools import cached_property

from crosswarp.errors import BadInput
from crosswarp.preprocessor import lexer, limits
from crosswarp.preprocessor.lexer import Directive

OPENING = frozenset(("if", "ifdef", "ifndef"))
CONDITIONAL = OPENING | {"elif", "elifdef", "elifndef", "else", "endif"}
INCLUDES = frozenset(("include", "include_next", "import"))


class Branch:
    """An `#if`, `#elif` or `#else`, and the lines up to the chain's next directive."""

    __slots__ = ("chain", "closer", "directive", "index")
    closer: Directive

    def __init__(self, chain: "Chain", directive: Directive) -> None:
        self.chain, self.directive, self.index = chain, directive, len(chain.branches)

    @property
    def is_else(self) -> bool:
        return self.directive.keyword == "else"


class Chain:
    __slots__ = ("branches", "parent")

    def __init__(self, parent: Branch | None) -> None:
        self.parent = parent
        self.branches: list[Branch] = []

    @property
    def start(self) -> int:
        return self.branches[0].directive.start

    @property
    def endif(self) -> Directive:
        return self.branches[-1].closer


class Source:
    """Raises BadInput for a file that the preprocessor would refuse."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.text = lexer.decode(data)
        self.directives = list(lexer.directives(self.text))
        self.chains: list[Chain] = []
        """In the order in which they open."""
        self._after: list[Branch | None] = []
        self._starts = [directive.start for directive in self.directives]
        branch = None
        depth = 0
        for directive in self.directives:
            if directive.keyword in CONDITIONAL:
                branch = self._enter(directive, branch)
                depth += (directive.keyword in OPENING) - (directive.keyword == "endif")
                if depth > limits.NESTING:
                    raise BadInput(f"#if is nested over {limits.NESTING} deep", directive.line)
            self._after.append(branch)
        if branch:
            opening = branch.chain.branches[0].directive
            raise BadInput(f"this #{opening.keyword} has no #endif", opening.line)

    def _enter(self, directive: Directive, current: Branch | None) -> Branch | None:
        if directive.keyword in OPENING:
            self.chains.append(chain := Chain(current))
        elif current is None:
            raise BadInput(f"this #{directive.keyword} has no #if", directive.line)
        else:
            current.closer, chain = directive, current.chain
            if directive.keyword == "endif":
                return chain.parent
            if current.is_else:
                raise BadInput(f"this #{directive.keyword} comes after #else", directive.line)
        chain.branches.append(Branch(chain, directive))
        return chain.branches[-1]

    def branch_at(self, offset: int) -> Branch | None:
        """The innermost branch that holds this byte."""
        index = bisect_right(self._starts, offset)
        return self._after[index - 1] if index else None

    def directives_in(self, start: int, end: int) -> list[Directive]:
        return self.directives[bisect_right(self._starts, start - 1) : bisect_right(self._starts, end - 1)]

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def line_at(self, offset: int) -> int:
        return bisect_right(self.line_starts, offset)

    def body(self, directive: Directive) -> str:
        """All that follows the keyword, as written."""
        return self.text[directive.body : directive.stop]

    def quote(self, directive: Directive) -> str:
        return lexer.readable(self.text[directive.start : directive.stop]).replace("\r", "").strip()

    def is_blank(self, start: int, end: int) -> bool:
        """Whether there is nothing but space and comments here."""
        return bool(re.compile(rf"(?>\s++|{lexer.COMMENT})*+", re.ASCII).fullmatch(self.text, start, end))

    @cached_property
    def include_guard(self) -> Branch | None:
        """An `#ifndef X`, `#define X` around all else."""
        if not self.chains or len(self.chains[0].branches) > 1:
            return None
        (branch,) = self.chains[0].branches
        opening = branch.directive
        define = self.directives_in(opening.end, branch.closer.end)[0]
        if define.keyword != "define" or self.is_blank(define.end, branch.closer.start):
            return None
        # `#define FLOOR 11080` is a default, which the build may set instead.
        if re.match(r"\s*\w+\s+(?!1\b)[\w(]", self.body(define)) and self.body(define).split()[1] != define.name:
            return None
        test = f"#{opening.keyword} {self.body(opening)}"
        tested = re.match(r"#ifndef\s+(\w+)|#if\s+!\s*defined[\s(]+(\w+)[\s)]*(?:/[/*]|$)", test)
        if not tested or define.name not in tested.groups():
            return None
        before = [d for d in self.directives_in(0, opening.start) if d.keyword == "pragma"]
        start = before[0].end if before else lexer.text_start(self.text)
        outside = self.is_blank(start, opening.start) and self.is_blank(branch.closer.end, len(self.text))
        return branch if outside and "&&" not in test and "||" not in test else None

    @cached_property
    def is_read_once(self) -> bool:
        return bool(self.include_guard) or any(d.keyword == "pragma" and d.name == "once" for d in self.directives)
