"""The options of a scan of sources, which `guards` and `lint` both take."""

import atexit
import gc
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from crosswarp.cli.options import matrix_option
from crosswarp.cli.output import F
from crosswarp.errors import UsageError
from crosswarp.findings import Finding
from crosswarp.matrix.load import find_matrix, find_root
from crosswarp.matrix.overrides import override
from crosswarp.preprocessor.project import Project
from crosswarp.rules.suppression import BASELINE, AcceptedFindings
from crosswarp.words import count

_OPTIONS = (
    click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH]..."),
    click.option(
        "--support",
        multiple=True,
        metavar="SPEC",
        help="Replace one key of `support`: 'cuda>=12.0', 'rocm=none', 'archs=sm_80+,gfx942'. May be repeated.",
    ),
    click.option("--hipify", metavar="torch|false", help="Whether ROCm builds pass through torch's hipify."),
    click.option(
        "--define", "defines", multiple=True, metavar="BACKEND=MACRO", help="A macro that one backend always defines."
    ),
    click.option("--update-baseline", is_flag=True, help=f"Accept today's findings: write them to {BASELINE}."),
    click.option("--no-baseline", is_flag=True, help="Also report, and fix, what the baseline has accepted."),
    matrix_option,
)


def scan_options(function: F) -> F:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


class ScanRequest(NamedTuple):
    paths: tuple[Path, ...]
    support: tuple[str, ...]
    hipify: str | None
    defines: tuple[str, ...]
    update_baseline: bool
    no_baseline: bool
    matrix_path: Path | None

    def project(self) -> Project:
        """The project around the current folder or, where a path lies outside it, the one around that path."""
        # A scan keeps nearly all that it allocates, so looking for cycles would only take a tenth of its time.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        start = Path.cwd()
        root = find_root(start).resolve()
        if outside := [
            path.resolve() for path in self.paths if path.exists() and not path.resolve().is_relative_to(root)
        ]:
            start = outside[0] if outside[0].is_dir() else outside[0].parent
        matrix = find_matrix(self.matrix_path, start=start, required=False)
        for source in matrix.sources:
            if not (matrix.root / source).exists():
                raise UsageError(f"`{source}` is in matrix.yaml's `sources`, but there is no such file or folder")
        return Project(override(matrix, support=self.support, hipify=self.hipify, defines=self.defines), self.paths)

    def baseline(self, project: Project, section: str) -> AcceptedFindings:
        if self.update_baseline and self.paths:
            raise UsageError("--update-baseline covers the whole project; leave out the paths")
        return (
            AcceptedFindings()
            if self.no_baseline or self.update_baseline
            else AcceptedFindings(project.root / BASELINE, section)
        )

    def save_baseline(self, project: Project, section: str, findings: Sequence[Finding]) -> None:
        AcceptedFindings(project.root / BASELINE, section).save(findings)
        click.echo(f"Wrote {count(len(findings), 'finding')} to {BASELINE}.", err=True)
