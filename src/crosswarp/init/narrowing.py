"""Narrows the guessed `support` to what the sources allow, as `crosswarp support` finds it."""

from typing import NamedTuple

from msgspec.structs import replace

from crosswarp.backends import Arch
from crosswarp.backends.archs import ArchRange
from crosswarp.matrix.model import Matrix, Support
from crosswarp.preprocessor import Project
from crosswarp.rules.support import Obstacle, Releases, ToolkitSupport, allowed_support
from crosswarp.versions import ANY, Range, runs_of


class NarrowedSupport(NamedTuple):
    support: Support
    reasons: dict[str, list[Obstacle]]
    """For each key of `support` that was narrowed, the lines that set its new bounds."""


def narrow_support(matrix: Matrix) -> NarrowedSupport:
    """Leave out what surely can't be built. Where that would leave nothing, the guess stays, and `lint` tells why."""
    allowed = allowed_support(Project(matrix))
    support = matrix.support
    reasons: dict[str, list[Obstacle]] = {"archs": []}
    archs = []
    for backend, toolkit in allowed.toolkits.items():
        versions, reasons[backend.name] = _narrow_range(support.toolkits[backend], toolkit.releases)
        support = support.with_toolkit(backend, versions)
        guessed = [each for each in matrix.support.archs if each.first.backend is backend]
        narrowed, obstacles = _narrow_archs(guessed, toolkit)
        archs += narrowed
        reasons["archs"] += obstacles
    archs += [each for each in support.archs if each.first.backend not in allowed.toolkits]
    support = replace(support, archs=tuple(archs))
    if allowed.torch:
        torch, reasons["torch"] = _narrow_range(support.torch, allowed.torch)
        support = replace(support, torch=torch)
    return NarrowedSupport(support, reasons)


def _narrow_range(guess: Range, releases: Releases) -> tuple[Range, list[Obstacle]]:
    """Keep the newest run of releases that are all allowed."""
    guessed = [release for release in releases.known if release in guess]
    runs = runs_of([release for release in guessed if release in releases.allowed], guessed)
    if not runs:
        return guess, []
    first, last = runs[-1]
    older = [release for release in guessed if release < first]
    newer = [release for release in guessed if release > last]

    clauses = []
    obstacles = []
    if older:
        clauses.append(f">={first}")
        obstacles.append(releases.ruled_out[older[-1]])
    if newer:
        clauses.append(f"<{newer[0]}")
        obstacles.append(releases.ruled_out[newer[0]])
    if not clauses:
        return guess, []
    kept = [clause for clause in guess.text.split(",") if guess != ANY and not (older and clause.startswith(">"))]
    kept = [clause for clause in kept if not (newer and clause.startswith("<"))]
    # `>` sorts after `<`, so this puts the floor first.
    return Range.parse(",".join(sorted(kept + clauses, reverse=True))), obstacles


def _narrow_archs(guess: list[ArchRange], toolkit: ToolkitSupport) -> tuple[list[ArchRange], list[Obstacle]]:
    narrowed = []
    obstacles = []
    for archs in guess:
        allowed = [arch for arch in toolkit.archs if arch in archs]
        # A chip stays if its `a` or `f` form is allowed, and is then written in that form.
        chips = {arch.chip for arch in allowed}
        lost = [arch for arch in toolkit.archs_ruled_out if arch in archs and not arch.suffix]
        obstacles += [toolkit.archs_ruled_out[arch] for arch in lost[-1:]]
        if not lost:
            narrowed.append(archs)
        elif archs.and_later and allowed and max(arch.number for arch in lost) < allowed[0].number:
            narrowed.append(ArchRange(Arch(allowed[0].chip), and_later=True))
        else:
            narrowed += [ArchRange(next(arch for arch in allowed if arch.chip == chip)) for chip in sorted(chips)]
    if not narrowed:
        return guess, []
    return narrowed, obstacles
