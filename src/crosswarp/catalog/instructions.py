"""Which toolkits and archs take each PTX instruction, CUDA intrinsic and AMD builtin.

    ptx("cvt.rn.satfinite.e2m1x2.f32").lacking      holds ("12.8", "sm_120"), but not ("12.8", "sm_120a")

The data is what ptxas, nvcc and clang answered to ci/facts/instructions.py. Each kind has a file, read on first use.

A *target* is a toolkit release with an arch. A PTX *form* is an opcode with its types, in order, and its other
modifiers, in any order. There are too many forms to probe them all, so one that was not probed is judged by the probed
forms that it adds modifiers to: `ld.global.nc.L2::256B.v4.f32` needs whatever `ld.global.L2::256B.f32` needs.
"""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

ANY_RELEASE = "*"
"""Stands for all releases. AMD's builtins have no other, because upstream clang doesn't tell what a ROCm ships."""
HOLE = "?"
"""Stands for a part of a PTX instruction's name that can't be read, such as a macro's argument."""
HIDDEN = "hidden"
"""The group of the intrinsics that the headers don't even declare for the archs that lack them."""

ReleaseAndArch = tuple[str, str]
"""A release and an arch, such as `("12.4", "sm_90a")`."""

_PTX_TYPE = re.compile(r"(?:[bsuf]\d+|bf16|tf32|u?e\dm\d|s\df\d)(?:x\d+)?|pred")


class Acceptance(NamedTuple):
    """The targets that take something, and those that refuse it. Nothing is known of any other target."""

    taking: frozenset[ReleaseAndArch]
    lacking: frozenset[ReleaseAndArch]


class CompilerAnswers(msgspec.Struct, frozen=True, omit_defaults=True):
    """One pattern of answers, which many names share. Keys and values are lists, joined by spaces."""

    takes: dict[str, str]
    """For some releases, the archs that take it under exactly those. ANY_RELEASE is each release that has the arch."""
    unknown: str = ""
    """The releases and archs about which nothing is known."""


class InstructionTable(msgspec.Struct, frozen=True):
    """The content of one data file."""

    compilers: list[str]
    archs: dict[str, str]
    """The archs that were probed under each release."""
    answers: dict[str, CompilerAnswers]
    names: dict[str, dict[str, str]]
    """The key in `answers` for each name, in groups. PTX forms are grouped by opcode and types."""


class PtxForm(NamedTuple):
    """The name of a PTX instruction, taken apart."""

    opcode: str
    types: tuple[str, ...]
    modifiers: frozenset[str]

    @classmethod
    def parse(cls, name: str) -> "PtxForm":
        opcode, *parts = name.split(".")
        types = tuple(part for part in parts if _PTX_TYPE.fullmatch(part))
        return cls(opcode, types, frozenset(parts).difference(types))

    @property
    def group(self) -> str:
        return ".".join([self.opcode, *self.types])

    @property
    def key(self) -> str:
        """Its key within its group."""
        return ".".join(sorted(self.modifiers))


def data_path(kind: str) -> Path:
    """Return the file for `ptx`, `intrinsics` or `amd`."""
    return Path(__file__).with_name(f"instructions-{kind}.json")


@cache
def table(kind: str) -> InstructionTable:
    return msgspec.json.decode(data_path(kind).read_bytes(), type=InstructionTable)


def intrinsic_names() -> list[str]:
    """List CUDA's device functions that some arch lacks."""
    return [name for group in table("intrinsics").names.values() for name in group]


def is_hidden(name: str) -> bool:
    """Tell whether an intrinsic fails where it is lacking even in a function that nothing calls."""
    return name in table("intrinsics").names.get(HIDDEN, ())


def intrinsic(name: str) -> Acceptance | None:
    """Tell where some overload of a CUDA device function compiles. None if unknown, or if every arch has it."""
    return _by_name("intrinsics", name)


def amd_builtin(name: str) -> Acceptance | None:
    """Tell which archs take a `__builtin_amdgcn_*`. None if unknown."""
    return _by_name("amd", name)


def _by_name(kind: str, name: str) -> Acceptance | None:
    for group in table(kind).names.values():
        if name in group:
            return _acceptance(kind, group[name])
    return None


@cache
def ptx(name: str) -> Acceptance | None:
    """Tell where ptxas takes an instruction, such as `redux.sync.add.s32`, or a register, such as `%clusterid`."""
    form = PtxForm.parse(name)
    if HOLE in name:
        return _of_partial_form(form)
    probed = table("ptx").names.get(form.group, {})
    if form.key in probed:
        return _acceptance("ptx", probed[form.key])
    # A modifier that was never probed may change the instruction's meaning, as `.sync` did for `shfl`.
    if not form.modifiers <= _answers_by_part(form.opcode).keys():
        return None

    simpler = {}
    for key, answers in probed.items():
        modifiers = frozenset(key.split(".")) - {""}
        if modifiers < form.modifiers:
            simpler[modifiers] = answers
    closest = []
    for modifiers, answers in simpler.items():
        if not any(modifiers < other for other in simpler):
            closest.append(_acceptance("ptx", answers))
    return _needing_all(closest)


def _of_partial_form(form: PtxForm) -> Acceptance | None:
    """Judge a name with holes. A target lacks it if it takes no form at all with one of the readable parts."""
    answers_by_part = _answers_by_part(form.opcode)
    needs = []
    for part in (form.opcode, *form.types, *form.modifiers):
        if part in answers_by_part:
            forms = [_acceptance("ptx", answers) for answers in answers_by_part[part]]
            taking = frozenset[ReleaseAndArch]().union(*(each.taking for each in forms))
            needs.append(Acceptance(taking, forms[0].lacking - taking))
    return _needing_all(needs)


def _needing_all(needs: list[Acceptance]) -> Acceptance | None:
    if not needs:
        return None
    taking = frozenset.intersection(*(need.taking for need in needs))
    if not taking:  # the parts don't go together, so this is no instruction that we know
        return None
    return Acceptance(taking, frozenset.union(*(need.lacking for need in needs)))


@cache
def _answers_by_part(opcode: str) -> dict[str, set[str]]:
    """Map an opcode, and each type and modifier that it was probed with, to the answers for the forms that have it."""
    found: dict[str, set[str]] = {}
    for group, probed in table("ptx").names.items():
        if group.partition(".")[0] != opcode:
            continue
        for key, answers in probed.items():
            for part in f"{group}.{key}".split("."):
                found.setdefault(part, set()).add(answers)
    return found


@cache
def _acceptance(kind: str, key: str) -> Acceptance:
    answers = table(kind).answers[key]
    unknown = answers.unknown.split()
    releases_by_arch = {}
    for releases, archs in answers.takes.items():
        releases_by_arch.update(dict.fromkeys(archs.split(), releases.split()))

    taking = set()
    lacking = set()
    for release, archs in table(kind).archs.items():
        for arch in archs.split():
            if release in unknown or arch in unknown:
                continue
            releases_that_take = releases_by_arch.get(arch, ())
            if release in releases_that_take or ANY_RELEASE in releases_that_take:
                taking.add((release, arch))
            else:
                lacking.add((release, arch))
    return Acceptance(frozenset(taking), frozenset(lacking))
