"""Which steps of which variants a change can affect. When in doubt, a step is affected."""

import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from crosswarp.errors import UsageError
from crosswarp.git.calls import GitError, git, resolve
from crosswarp.git.changes import Change, changes_since
from crosswarp.matrix.load import load_matrix
from crosswarp.matrix.model import AUDIT, BUILD, Matrix, Step, Variant
from crosswarp.pipeline.failures import known_failures
from crosswarp.pipeline.plan import Task
from crosswarp.sources.files import C_FAMILY
from crosswarp.sources.links import find_links, links_beyond_git, links_to
from crosswarp.sources.named_archs import with_named_archs
from crosswarp.sources.snapshot import is_input, overlaps, project_files


class Effect(msgspec.Struct, frozen=True):
    """On one variant."""

    steps: dict[str, str]
    """The steps that need to run, each with the reason."""
    spared: str
    """Why the others don't."""

    @property
    def reason(self) -> str:
        return next(iter(self.steps.values()), self.spared)


class Impact(msgspec.Struct, frozen=True):
    variants: dict[str, Effect]
    warnings: tuple[str, ...] = ()

    def narrow(self, task: Task) -> Task:
        effect = self.variants[task.variant.name]
        needed = {step for step in task.steps if step in effect.steps}
        if needed:  # a check needs the build, changed or not
            needed |= {BUILD, AUDIT}
        return replace(task, unaffected={step: effect.spared for step in task.steps if step not in needed})


def needed_since(matrix: Matrix, variants: Sequence[Variant], since: str) -> Impact:
    """Find the steps that `--since` runs: those that the changes can affect, and those known to have failed."""
    impact = find_impact(matrix, variants, since)
    effects = dict(impact.variants)
    step_names = {variant.name: variant.step_names for variant in variants}
    for failure in known_failures(matrix.root, variants, resolve(matrix.root, since)):
        reason = f"`{failure.step}` did not pass when it last ran"
        if failure.commit:
            reason += f" at {failure.commit[:12]}"
        steps: Sequence[str] = [failure.step]
        if failure.step in (BUILD, AUDIT):  # then no check has passed on a sound build
            steps = step_names[failure.variant]
        effect = effects[failure.variant]
        more = {step: reason for step in steps if step not in effect.steps}
        effects[failure.variant] = replace(effect, steps=effect.steps | more)
    return replace(impact, variants=effects)


def find_impact(matrix: Matrix, variants: Sequence[Variant], since: str) -> Impact:
    """Find the steps that the changes from a commit to the working tree can affect."""
    commit = resolve(matrix.root, since)
    changes = changes_since(matrix.root, commit)
    before = _earlier_variants(matrix, commit)
    builds = {variant.build.inputs for variant in variants if variant.build}
    edits = [
        edit
        for edit in changes
        if (edit.old_blob or edit.how == "added") and any(is_input(edit.path, inputs) for inputs in builds)
    ]
    unseen, warnings = _unseen_edits(matrix, edits)
    changes += _changes_behind_links(matrix.root, commit, changes)
    effects = {}
    for variant in variants:
        hidden = {path for path, names in unseen.items() if variant.name in names}
        steps = _needed_steps(variant, before.get(variant.name), changes, hidden)
        inactive = variant.build and any(is_input(path, variant.build.inputs) for path in hidden)
        why = "only code that it doesn't compile has" if inactive else "none of its inputs has"
        effects[variant.name] = Effect(steps, f"{why} changed since {since}")
    return Impact(effects, warnings)


def _changes_behind_links(root: Path, commit: str, changes: Sequence[Change]) -> list[Change]:
    """Count a link as changed when its target may have. Under the link's name, a file can be compiled another way."""
    links = find_links(root, project_files(root))
    unknown = links_beyond_git(root, commit, links)
    changed = links_to([*unknown, *(change.path for change in changes)], links)
    return [
        *(Change(name, "changed through its target") for name in changed),
        *(Change(name, "linked to something that git can't show to be unchanged") for name in unknown),
    ]


def _needed_steps(
    variant: Variant, before: Variant | None, changes: Sequence[Change], hidden: Collection[str]
) -> dict[str, str]:
    def first_change(step: Step | None, ignored: Collection[str] = ()) -> str | None:
        seen = (c for c in changes if c.path not in ignored and overlaps(c.path, step.inputs if step else None))
        return next((f"{change.path} was {change.how}" for change in seen), None)

    if before is None or _settings(before) != _settings(variant):
        return dict.fromkeys(variant.step_names, "its settings in matrix.yaml are new")
    if reason := first_change(variant.build, hidden):
        return dict.fromkeys(variant.step_names, reason)
    reasons = {
        check.name: first_change(check) if check in before.checks else f"`{check.name}` is new in matrix.yaml"
        for check in variant.checks
    }
    return {name: reason for name, reason in reasons.items() if reason}


def _settings(variant: Variant) -> Variant:
    return replace(variant, checks=(), line=0)


def _earlier_variants(matrix: Matrix, commit: str) -> dict[str, Variant]:
    assert matrix.path
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, matrix.path.name)
        try:
            copy.write_bytes(git(matrix.root, "cat-file", "blob", f"{commit}:./{matrix.path.name}"))
            return {variant.name: variant for variant in load_matrix(copy).variants}
        except (GitError, UsageError):  # there was none then, or it was broken
            return {}


def _unseen_edits(matrix: Matrix, edits: Sequence[Change]) -> tuple[dict[str, set[str]], tuple[str, ...]]:
    """For each edited source file, the variants that compile the same code as before; and warnings."""
    edits = [edit for edit in edits if edit.path.endswith(tuple(C_FAMILY)) and (matrix.root / edit.path).is_file()]
    if not edits:
        return {}, ()
    from crosswarp.guards.changes import impact
    from crosswarp.preprocessor.project import Project

    project = Project(with_named_archs(matrix))
    unseen, warnings = {}, []
    for edit in edits:
        old = git(matrix.root, "cat-file", "blob", edit.old_blob) if edit.old_blob else b""
        found = impact(project, edit.path, old, (matrix.root / edit.path).read_bytes())
        if edit.old_blob:
            unseen[edit.path] = {variant.name for variant in matrix.variants} - set(found.variants)
        if lines := found.uncompiled:
            more = f" or {len(lines) - 1} more of this file" if len(lines) > 1 else ""
            warnings.append(f"{edit.path}:{lines[0]}: no variant compiles this changed line{more}")
    return unseen, tuple(warnings)
