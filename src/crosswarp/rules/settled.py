"""Whether a comparison has one answer on all that is supported, and the reason in words."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from crosswarp.backends import Backend
from crosswarp.preprocessor.bdd import ALWAYS, NEVER, Truth, may
from crosswarp.preprocessor.conditions import Atom, Term, connect
from crosswarp.preprocessor.configurations import Axis, Space, union
from crosswarp.preprocessor.macro_state import is_defined
from crosswarp.preprocessor.scope import Scope
from crosswarp.preprocessor.toolchain_macros import Macro


class GuardVerdict(NamedTuple):
    answer: bool
    reason: str
    """Such as "true on every CUDA from 11.4; the oldest supported is 11.8"."""
    dissenters: tuple[str, ...]
    """The downstream builds on which the answer may be the other one."""


class Settled(NamedTuple):
    """A comparison with a verdict. Tests of a major and a minor are one comparison: several terms, joined by `op`."""

    terms: tuple[Term, ...]
    op: str
    macros: tuple[Macro, ...]
    verdict: GuardVerdict


def judge(space: Space, truth: Truth, domain: Truth, axis: Axis | None) -> GuardVerdict | None:
    """`domain` is where the question arises, such as all of CUDA.

    None if supported builds differ, or if no build ever did: then it tests something other than a version.
    """
    true, false = may(domain & truth) & space.everything, may(domain & ~truth) & space.everything
    if not (true and false) or bool(true & space.supported) == bool(false & space.supported):
        return None
    answer = bool(true & space.supported)
    same, other = (true, false) if answer else (false, true)
    dissenters = tuple(name for name, mask in space.downstream.items() if mask & other)
    return GuardVerdict(answer, f"{str(answer).lower()} on {_extent(space, axis, same, other)}", dissenters)


def _extent(space: Space, axis: Axis | None, same: int, other: int) -> str:
    if axis is None:
        return "every supported build"
    steps = [(span, mask) for span, mask in axis.steps.items() if mask & (same | other)]
    supported = [index for index, (_, mask) in enumerate(steps) if mask & same & space.supported]
    differing = [index for index, (_, mask) in enumerate(steps) if mask & other]
    if supported and differing and differing[-1] < supported[0]:
        since, oldest = steps[differing[-1] + 1][0], steps[supported[0]][0]
        return f"every {axis.label} from {since.name}; the oldest supported is {oldest.name}"
    if supported and differing and differing[0] > supported[-1] and steps[differing[0]][0].known:
        until, newest = steps[differing[0]][0], steps[supported[-1]][0]
        return f"every {axis.label} before {until.name}; the newest supported is {newest.name}"
    return f"every supported {axis.label}"


def find_settled(scope: Scope, term: Term, offset: int) -> list[Settled]:
    """The comparisons of a condition at this offset that have a verdict."""
    if not term.args:
        return _settle(scope, (term,), "&&", offset)
    families: dict[int, list[Term]] = {}
    for arg in term.args:
        if axis := _axis_of(scope, arg):
            families.setdefault(id(axis.steps), []).append(arg)
    found, grouped = [], set()
    for family in families.values():
        if _has_lone_part(family):
            found += _settle(scope, tuple(family), term.op if len(family) > 1 else "&&", offset)
            grouped |= set(map(id, family))
    return found + [one for arg in term.args if id(arg) not in grouped for one in find_settled(scope, arg, offset)]


def compared(scope: Scope, atoms: Iterable[Atom]) -> list[Macro]:
    """The macros that these compare, majors first. For gfx macros, to test one is to compare."""
    found: dict[str, Macro] = {}
    for atom in atoms:
        found |= atom.versions
        if (name := atom.tested) and (macro := scope.project.macros.get(name)) and is_gfx(macro):
            found[name] = macro
    return sorted(found.values(), key=lambda macro: macro.is_part)


def is_gfx(macro: Macro) -> bool:
    return macro.follows == "arch" and not macro.weights


def _axis_of(scope: Scope, term: Term) -> Axis | None:
    """The axis, if the term does nothing but compare majors and minors along one."""
    each = [compared(scope, [atom]) for atom in term.atoms()]
    macros = [macro for some in each for macro in some]
    if not all(each) or any(1 not in macro.weights or sum(macro.weights) > 1 for macro in macros):
        return None
    return _one_axis(macros)


def _one_axis(macros: Sequence[Macro]) -> Axis | None:
    return macros[0].axis if macros and all(macro.axis == macros[0].axis for macro in macros) else None


def _has_lone_part(terms: Iterable[Term]) -> bool:
    atoms = [atom for term in terms for atom in term.atoms()]
    return any(atom.versions and all(macro.is_part for macro in atom.versions.values()) for atom in atoms)


def _settle(scope: Scope, terms: tuple[Term, ...], op: str, offset: int) -> list[Settled]:
    atoms = [atom for term in terms for atom in term.atoms()]
    if not (macros := compared(scope, atoms)):
        return []
    space = scope.project.space
    truth = connect(op, (term.truth for term in terms))
    verdict = judge(space, truth, domain(scope, macros, atoms, offset), _one_axis(macros))
    # With one gfx arch supported, its macro still tells the device pass from the host's, and says what the code needs.
    if verdict is None or (verdict.answer and is_gfx(macros[0])):
        return []
    return [Settled(terms, op, tuple(macros), verdict)]


def domain(scope: Scope, macros: Sequence[Macro], atoms: Iterable[Atom], offset: int) -> Truth:
    """Where these macros are the toolchain's own, on their own backend."""
    space, meanings = scope.project.space, scope.meanings
    found: Truth = NEVER
    for backend in {macro.backend for macro in macros} - {None} or {None}:
        here: Truth = space.backends[backend] if backend else ALWAYS
        for macro in macros:
            if macro.backend in (backend, None):
                here &= space.device if is_gfx(macro) else meanings.at(macro.name, offset).get(macro, NEVER)
        found |= here
    for name in {name for atom in atoms for name in atom.expanded}:
        if scope.project.is_derived(name):
            found &= is_defined(meanings.at(name, offset))
    return found


def backends_in(space: Space, mask: int) -> list[Backend]:
    return [backend for backend, configurations in space.backends.items() if configurations & mask]


def home(macros: Iterable[Macro]) -> int:
    return union(macro.home for macro in macros)
