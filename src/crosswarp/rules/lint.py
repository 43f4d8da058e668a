"""Every finding of `crosswarp lint`."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from crosswarp.backends import ROCM
from crosswarp.findings import Finding
from crosswarp.matrix.model import Matrix
from crosswarp.preprocessor.project import Project
from crosswarp.rules.applying import apply_rules
from crosswarp.rules.hazards import fast_math, hipify, lanes, removed, warp_size
from crosswarp.rules.hazards.reach import Reach
from crosswarp.rules.hazards.rocm_file import HAZARD, ON_ROCM, UNCHECKED, File
from crosswarp.rules.suppression import AcceptedFindings
from crosswarp.sources import files
from crosswarp.words import shown

_RULES = (
    lanes.short_shuffles,
    lanes.narrow_masks,
    lanes.narrow_ballots,
    warp_size.split_warp_sizes,
    removed.removed_macros,
    removed.removed_constants,
)


class Lint(NamedTuple):
    findings: list[Finding]
    assumptions: list[str]


def _with_rocm_macros(matrix: Matrix) -> Matrix:
    """Nothing is edited here, so a ROCm build is taken to define the macros that such builds do."""
    listed = {define.partition("=")[0] for defines in matrix.defines.values() for define in defines}
    rocm = (*matrix.defines.get(ROCM, ()), *(name for name in ON_ROCM if name not in listed))
    return replace(matrix, defines=matrix.defines | {ROCM: rocm})


def lint(
    project: Project, baseline: AcceptedFindings | None = None, torch: Path | None = None, *, all_files: bool = False
) -> Lint:
    """`torch` is the package whose hipify the project uses."""
    project = Project(_with_rocm_macros(project.matrix), project.named, project.overlay)
    baseline = baseline or AcceptedFindings()
    translations = hipify.Translations(project, hipify.find_table(project, torch))
    has_rocm = project.space.required & project.space.backends[ROCM]
    reach = Reach(project)
    left_out: list[str] = []

    def in_file(project: Project, path: str) -> Iterator[Finding]:
        if not path.endswith(files.C_FAMILY):
            yield from fast_math.in_build_script(project, path)
        elif has_rocm:
            file = File(project, path)
            hazards = [found for rule in (*_RULES, translations.leftovers) for found in rule(file)]
            is_left_out = hazards and not all_files and reach.is_unreached(path)
            project.release(path)
            if is_left_out:
                left_out.append(shown(path))
            else:
                yield from hazards

    findings = [found for path in project.selected for found in apply_rules(project, path, [in_file], baseline)]
    if (matrix := project.matrix.path) and matrix.resolve().is_relative_to(project.root):
        path = files.relative(project.root, matrix)
        if files.under([path], project.names or ["."]):
            findings += apply_rules(project, path, [fast_math.in_variants], baseline)
    findings.sort(key=lambda finding: (finding.path, finding.line or 0))

    assumptions = []
    if translations.apply and translations.table:
        assumptions.append(f"hipify translates what {translations.table} lists; --torch can name another torch.")
    elif translations.apply:
        message = "there is no torch here, so only a few CUDA names were looked for; install it, or pass --torch"
        findings.append(Finding(path=".", line=None, kind=UNCHECKED, rule=hipify.RULE, message=message))
    if left_out:
        others = f" and {len(left_out) - 1} more" * (len(left_out) > 1)
        assumptions.append(f"Only CUDA builds {left_out[0]}{others}; --all-files shows the hazards there.")
    if has_rocm and not reach.is_meant:
        assumptions.append("Nothing here names ROCm, so hazards are only notes; set `support`, or pass --support.")
        findings = [replace(found, kind="note") if found.kind == HAZARD else found for found in findings]
    return Lint(findings, assumptions)
