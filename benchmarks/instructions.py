"""Checks `unavailable-instruction` against the real compilers, on uses drawn at random from the facts' boundaries.

    python -m benchmarks.instructions [--seed N] [--count N] [--list]

A boundary is two neighbouring archs, or two neighbouring releases, of which only one takes something. Each use is
written as a kernel, which is compiled to machine code and given to `crosswarp lint` on both sides. It is right if the
compiler fails and `lint` reports a hazard at its line on the lacking side, and both are silent on the other.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from benchmarks.instructions_kernels import MARK, Kernel, amd_kernel, intrinsic_kernel, ptx_kernel
from crosswarp.backends import ROCM, Arch, facts
from crosswarp.catalog import instructions
from crosswarp.catalog.instructions import ANY_RELEASE, Acceptance, ReleaseAndArch

WEIGHTS = {"ptx": 3, "intrinsics": 1, "amd": 1}
LOOK_UP: dict[str, Callable[[str], Acceptance | None]] = {
    "ptx": instructions.ptx,
    "intrinsics": instructions.intrinsic,
    "amd": instructions.amd_builtin,
}


class Boundary(NamedTuple):
    axis: str
    """`arch` or `toolkit`."""
    lacking: ReleaseAndArch
    taking: ReleaseAndArch


def boundaries(kind: str, acceptance: Acceptance) -> list[Boundary]:
    known = acceptance.taking | acceptance.lacking
    targets = []
    for release, archs in instructions.table(kind).archs.items():
        for arch in archs.split():
            # clang also knows chips that no ROCm supports.
            if (release, arch) in known and (kind != "amd" or Arch(arch) in facts.arch_releases(ROCM)):
                targets.append((release, arch))

    found = []
    for axis, fixed in (("arch", 0), ("toolkit", 1)):
        # The sort is stable, so the other axis stays in its order.
        for one, other in pairwise(sorted(targets, key=lambda target: target[fixed])):
            if one[fixed] != other[fixed]:
                continue
            if one in acceptance.lacking and other in acceptance.taking:
                found.append(Boundary(axis, one, other))
            elif one in acceptance.taking and other in acceptance.lacking:
                found.append(Boundary(axis, other, one))
    return found


def draw(chance: random.Random, kind: str) -> tuple[str, Boundary]:
    """Pick a pattern of answers first, so that the thousand shapes of wgmma don't crowd out the rest."""
    names_by_answers: dict[str, list[str]] = {}
    for group, names in instructions.table(kind).names.items():
        for key, answers in names.items():
            name = f"{group}.{key}".removesuffix(".") if kind == "ptx" else key
            names_by_answers.setdefault(answers, []).append(name)
    while True:
        name = chance.choice(chance.choice(list(names_by_answers.values())))
        acceptance = LOOK_UP[kind](name)
        assert acceptance
        found = boundaries(kind, acceptance)
        if found:
            axis = chance.choice(sorted({boundary.axis for boundary in found}))
            return name, chance.choice([boundary for boundary in found if boundary.axis == axis])


def lint_findings(kernel: Kernel, target: ReleaseAndArch) -> list[tuple[str, int]]:
    """Run `crosswarp lint` with only this target supported, and list the kind and line of the rule's findings."""
    release, arch = target
    toolkit = 'rocm: ">=6.0"' if release == ANY_RELEASE else f'cuda: "{release}"'
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "matrix.yaml").write_text(f"support: {{{toolkit}, archs: [{arch}]}}\nhipify: false\n")
        Path(folder, kernel.file_name).write_text(kernel.source)
        command = [sys.executable, "-m", "crosswarp", "lint", "--format", "json"]
        output = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=False).stdout
    findings = json.loads(output)["findings"]
    return [(each["kind"], each["line"]) for each in findings if each["rule"] == "unavailable-instruction"]


def mistakes(kernel: Kernel, boundary: Boundary) -> list[str]:
    found = []
    if kernel.compile(boundary.lacking) is None:
        found.append("it compiles on the lacking side")
    error = kernel.compile(boundary.taking)
    if error is not None:
        found.append(f"it fails on the taking side: {error.strip()[:300]}")

    line = kernel.source[: kernel.source.index(MARK)].count("\n") + 1
    for target, expected in ((boundary.lacking, [("hazard", line)]), (boundary.taking, [])):
        reported = lint_findings(kernel, target)
        if reported != expected:
            found.append(f"lint reports {reported} on {' '.join(target)}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--list", action="store_true", help="print the right uses too")
    arguments = parser.parse_args()

    chance = random.Random(arguments.seed)
    writers = {"ptx": ptx_kernel, "intrinsics": intrinsic_kernel, "amd": amd_kernel}
    drawn: Counter[str] = Counter()
    right: Counter[str] = Counter()
    while drawn.total() < arguments.count:
        (kind,) = chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
        name, boundary = draw(chance, kind)
        kernel = writers[kind](name, boundary.taking, boundary.lacking)
        if kernel is None:
            print(f"skipped {name}: no call of it could be written")
            continue
        wrong = mistakes(kernel, boundary)
        drawn[f"{kind}, by {boundary.axis}"] += 1
        right[f"{kind}, by {boundary.axis}"] += not wrong
        if wrong or arguments.list:
            sides = f"lacking on {' '.join(boundary.lacking)}, taken on {' '.join(boundary.taking)}"
            print(f"{name}: {sides}: {'; '.join(wrong) or 'right'}", flush=True)

    for label in sorted(drawn):
        print(f"{label}: {right[label]} of {drawn[label]}")
    print(f"right: {right.total()} of {drawn.total()}")
    return int(right != drawn)


if __name__ == "__main__":
    sys.exit(main())
