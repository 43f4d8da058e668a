"""Sets the preprocessor up as recorded compiles had it: with their passes, their flags and their headers.

A mask has one bit for each kind of pass, so passes of different kinds can be judged together, each with its own flags.
Two passes of the same kind with different flags, such as sm_90 and sm_90a, need a view each.
"""

from collections.abc import Sequence
from typing import NamedTuple

from crosswarp.matrix.model import Variant
from crosswarp.preprocessor import Observation, Project, defined_names, hash_lines
from crosswarp.records.model import Compile, CompilerPass

_Flags = frozenset[tuple[str, str]]
"""The macros that a pass's command line defines, with their values."""


class RecordedView(NamedTuple):
    project: Project
    mask: int
    """The configurations that stand for the recorded passes. The view says nothing true about any other."""


def pass_mask(project: Project, variant: Variant, compiled: Compile, one_pass: CompilerPass) -> int:
    """Give the configurations that stand for a pass. There are none if our tables don't know such a pass."""
    space = project.space
    toolkit = space.with_any_arch(variant)
    if not compiled.is_gpu:
        return toolkit & space.plain
    if not variant.backend.compiler or compiled.language != variant.backend.compiler.language:
        return 0
    if not one_pass.arch:
        return toolkit & space.host
    arch = variant.backend.parse_arch(one_pass.arch)
    for chip, mask in space.archs[variant.backend].steps.items():
        if arch and chip.name == arch.chip:
            return toolkit & mask
    return 0


def recorded_views(project: Project, variant: Variant, compiles: Sequence[Compile]) -> list[RecordedView] | None:
    """Make views that together cover every pass of these compiles. None if some pass can't be modelled."""
    if any(compiled.is_opaque for compiled in compiles):
        return None
    may_read = frozenset(path for compiled in compiles for path in compiled.opened)
    unseen_macros = _unseen_macros(project, compiles, may_read)
    untouched = frozenset.intersection(*(frozenset(compiled.untouched) for compiled in compiles)) - unseen_macros

    layers: list[dict[int, _Flags]] = []  # each maps the mask of a pass to its flags
    for compiled in compiles:
        for one_pass in compiled.passes:
            mask = pass_mask(project, variant, compiled, one_pass) & ~project.space.hipified
            if not mask:
                return None
            flags = set()
            for name, value in one_pass.macros.items():
                if value is not None and (name in untouched or project.macros.get(name)):
                    flags.add((name, value))
            _add_to_layers(layers, mask, frozenset(flags))

    always_read = frozenset.intersection(*(frozenset(compiled.opened) for compiled in compiles))
    views = []
    for layer in layers:
        defined = tuple((name, value, mask) for mask, flags in layer.items() for name, value in sorted(flags))
        observation = Observation(variant, defined, untouched, unseen_macros, may_read, always_read)
        views.append(RecordedView(project.observing(observation), sum(layer)))
    return views


def _add_to_layers(layers: list[dict[int, _Flags]], mask: int, flags: _Flags) -> None:
    for layer in layers:
        if layer.setdefault(mask, flags) == flags:
            return
    layers.append({mask: flags})


def _unseen_macros(project: Project, compiles: Sequence[Compile], opened: frozenset[str]) -> frozenset[str]:
    """List the macros that get a value which the preprocessor can't read, such as from a generated header."""
    names: set[str] = set()
    for compiled in compiles:
        for file in compiled.generated:
            names.update(file.macros)
        for one_pass in compiled.passes:
            names.update(name for name, value in one_pass.macros.items() if value is None)
    for path in opened:
        if not project.has_file(path) or path in project.index.unreadable:  # as in a submodule
            names |= defined_names(hash_lines((project.root / path).read_bytes()))
    return frozenset(names)
