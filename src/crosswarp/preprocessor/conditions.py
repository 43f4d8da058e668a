"""A condition as `&&`, `||` and `!` over atoms, each with where it is true."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from crosswarp.preprocessor import arithmetic
from crosswarp.preprocessor.arithmetic import ONE, ZERO, Number, Values
from crosswarp.preprocessor.bdd import ALWAYS, NEVER, Truth
from crosswarp.preprocessor.expansion import Definition, expand
from crosswarp.preprocessor.expression import (
    COMPARISONS,
    PRECEDENCE,
    UNARY,
    Node,
    NotAnExpression,
    Tokens,
    integer,
    parse,
)
from crosswarp.preprocessor.macro_state import Meaning, Special, is_defined
from crosswarp.preprocessor.toolchain_macros import Macro

if TYPE_CHECKING:
    from crosswarp.preprocessor.scope import Scope

_MOST_CASES = 128
_CONNECTIVES = ("&&", "||", "!", "()")


class Comparison(NamedTuple):
    """A version macro against a number, once macros are expanded. The macro is on the left."""

    macro: Macro
    op: str
    number: int


class Atom:
    """The largest piece of a condition that has no `&&`, `||` or `!` at its top, as written."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.truth: Truth = NEVER
        self.versions: dict[str, Macro] = {}
        """The version and arch macros whose values it uses, also through other macros."""
        self.expanded: dict[str, None] = {}
        """The project's macros that it goes through."""
        self.comparisons: list[Comparison] = []
        self.precedence = UNARY
        """The loosest operator at the top of any of its expansions; -1 if one is no expression."""
        self.parses = False
        """Whether any expansion is an expression."""
        self.calls_unknown = False

    @property
    def tested(self) -> str | None:
        """X, if it is just `defined(X)`."""
        return node.word if self.tokens[:1] == ("defined",) and (node := parse(self.tokens)) else None


class Term(NamedTuple):
    """`op` is `&&`, `||`, `!` or `()`; or `atom`; or, in a rewrite, `true` or `false`."""

    op: str
    truth: Truth
    args: tuple["Term", ...] = ()
    atom: Atom | None = None
    node: Node | None = None
    """Where it stands in the condition. Of a rewritten term, the one that it replaces."""
    changed: bool = False

    def atoms(self) -> list[Atom]:
        return [leaf.atom for leaf in self.leaves() if leaf.atom]

    def leaves(self) -> list["Term"]:
        return [leaf for arg in self.args for leaf in arg.leaves()] if self.args else [self]


def connect(op: str, truths: Iterator[Truth]) -> Truth:
    result = next(truths)
    for truth in truths:
        result = result & truth if op == "&&" else result | truth
    return ~result if op == "!" else result


class Evaluator:
    """Conditions as they would be at one offset of a file."""

    def __init__(self, scope: "Scope", offset: int) -> None:
        self.scope, self.offset = scope, offset
        self.meanings, self.macros = scope.meanings, scope.project.macros

    def term(self, tokens: Tokens) -> Term:
        node = parse(tokens)
        if node and (term := self._split(tokens, node, 0)):
            return term
        atom = self._atom(tokens)
        return Term("atom", atom.truth, atom=atom, node=Node("atom", 0, len(tokens)))

    def _split(self, tokens: Tokens, node: Node, binding: int) -> Term | None:
        """None where a macro's own operators would bind with the ones around it."""
        if node.op not in _CONNECTIVES:
            atom = self._atom(tokens[node.start : node.end])
            return Term("atom", atom.truth, atom=atom, node=node) if atom.precedence >= binding else None
        args = []
        for arg in node.args:
            if not (term := self._split(tokens, arg, UNARY if node.op == "!" else PRECEDENCE.get(node.op, 0))):
                return None
            args.append(term)
        return Term(node.op, connect(node.op, (arg.truth for arg in args)), tuple(args), node=node)

    def _opaque(self, tokens: Tokens, *more: object) -> Truth:
        return self.scope.logic.unknown(tokens, self.meanings.moment(self.offset), *more)

    def _atom(self, tokens: Tokens) -> Atom:
        """Expands it once for each way in which its macros may be defined."""
        atom = Atom(tokens)
        if (node := parse(tokens)) and not any(map(self.meanings.may_expand, tokens)):
            atom.precedence, atom.parses, atom.truth = node.precedence, True, self._truth(tokens, node, atom)
            return atom
        pending: list[tuple[Truth, dict[str, Definition | None]]] = [(ALWAYS, {})]
        for _ in range(_MOST_CASES):
            if not pending:
                return atom
            when, chosen = pending.pop()
            known = len(atom.comparisons)

            def resolve(name: str, called: bool, chosen: dict[str, Definition | None] = chosen) -> Definition | None:
                nonlocal when
                if name not in chosen:
                    options: dict[Definition | None, Truth] = {}
                    for meaning, holds in self.meanings.at(name, self.offset, called).items():
                        option = meaning if isinstance(meaning, Definition) else None
                        options[option] = options.get(option, NEVER) | holds & when
                    (first, when), *others = [item for item in options.items() if item[1]] or [(None, NEVER)]
                    pending.extend((holds, chosen | {name: option}) for option, holds in others)
                    chosen[name] = first
                if chosen[name]:
                    atom.expanded[name] = None
                return chosen[name]

            try:
                expansion = expand(tokens, resolve)
            except NotAnExpression:
                expansion = ()
            node = parse(expansion)
            atom.precedence = min(atom.precedence, node.precedence if node else -1)
            atom.parses |= node is not None
            atom.truth |= when & (self._truth(expansion, node, atom) if node else self._opaque(tokens))
            # A fallback for a library's own macro says nothing of what the comparison is meant for.
            if any(body and Special.UNKNOWN in self.meanings.at(name, self.offset) for name, body in chosen.items()):
                del atom.comparisons[known:]
        if pending:
            atom.truth, atom.precedence = self._opaque(tokens), -1
        return atom

    def _truth(self, tokens: Tokens, node: Node, atom: Atom) -> Truth:
        if node.op in _CONNECTIVES:
            return connect(node.op, (self._truth(tokens, arg, atom) for arg in node.args))
        if node.op == "defined":
            return is_defined(self.meanings.at(node.word, self.offset))
        options: dict[tuple[str, str], list[tuple[Macro | Number | None, Truth]]] = {}
        for part in node.walk():
            if part.op == "defined":
                defined = is_defined(self.meanings.at(part.word, self.offset))
                options[part.op, part.word] = [(ONE, defined), (ZERO, ~defined)]
            elif part.op == "name":
                cases = self.meanings.at(part.word, self.offset).items()
                options[part.op, part.word] = [(_value(part.word, meaning), when) for meaning, when in cases]
                if (macro := self.macros.get(part.word)) and macro.follows:
                    atom.versions[macro.name] = macro
            elif part.op in COMPARISONS:
                atom.comparisons += self._comparisons(part)
            atom.calls_unknown |= part.op == "call"
        text = tokens[node.start : node.end]
        if prod(map(len, options.values())) > _MOST_CASES:
            return self._opaque(text)
        truth: Truth = NEVER
        for picks in product(*options.values()):
            values = tuple(value for value, _ in picks)
            if (masks := self.macros.evaluated.get((text, values))) is None:
                leaves = dict(zip(options, map(_values, values), strict=True))
                masks = self.macros.evaluated[text, values] = arithmetic.evaluate(node, leaves)
            if any(masks):
                result = masks[0] | (masks[1] and masks[1] & self._opaque(text))
                truth |= connect("&&", iter([result, *(when for _, when in picks)]))
        return truth

    def _comparisons(self, node: Node) -> Iterator[Comparison]:
        left, right = (arg.bare for arg in node.args)
        mirrored = node.op.translate(str.maketrans("<>", "><"))
        for name, op, literal in ((left, node.op, right), (right, mirrored, left)):
            macro = self.macros.get(name.word) if name.op == "name" else None
            if macro and macro.follows and literal.op == "literal" and (number := integer(literal.word)):
                yield Comparison(macro, op, number[0])


def _value(name: str, meaning: Meaning) -> Macro | Number | None:
    """Of a name that is still there after expansion."""
    if isinstance(meaning, Macro):
        return meaning
    return ONE if name == "true" else None if meaning is Special.UNKNOWN and name != "false" else ZERO


def _values(value: Macro | Number | None) -> Values:
    return value.values if isinstance(value, Macro) else {value: ALWAYS}
