"""Finds the steps that a change can affect, for `--since`. When in doubt, a step counts as affected.

The answer is an `Impact`, which holds one `Effect` for each variant. A variant is not affected by an edit of a C, C++
or CUDA file if it compiles the same tokens as before, as when the edit is in another backend's `#if` branch.
"""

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
from crosswarp.pipeline.impact import Effect, Impact
from crosswarp.sources.files import C_FAMILY, project_files
from crosswarp.sources.inputs import is_input, overlaps
from crosswarp.sources.links import find_links, links_beyond_git, links_to
from crosswarp.sources.named_archs import with_named_archs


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
        if failure.step in (BUILD, AUDIT):  # then the checks must run too, since they had no good build
            steps = step_names[failure.variant]
        effect = effects[failure.variant]
        failed_steps = {step: reason for step in steps if step not in effect.steps}
        effects[failure.variant] = replace(effect, steps=effect.steps | failed_steps)
    return replace(impact, variants=effects)


def find_impact(matrix: Matrix, variants: Sequence[Variant], since: str) -> Impact:
    """Find the steps that the changes from a commit to the working tree can affect."""
    commit = resolve(matrix.root, since)
    changes = changes_since(matrix.root, commit)
    earlier_variants = _earlier_variants(matrix, commit)
    edits = _judge_edits(matrix, _source_edits(matrix, variants, changes))
    changes += _changes_behind_links(matrix.root, commit, changes)

    effects = {}
    for variant in variants:
        equivalent_files = {path for path, names in edits.unaffected_variants.items() if variant.name in names}
        steps = _needed_steps(variant, earlier_variants.get(variant.name), changes, equivalent_files)
        if variant.build and any(is_input(path, variant.build.inputs) for path in equivalent_files):
            why_skipped = f"only code that it doesn't compile has changed since {since}"
        else:
            why_skipped = f"none of its inputs has changed since {since}"
        effects[variant.name] = Effect(steps, why_skipped)
    return Impact(effects, tuple(edits.warnings))


def _changes_behind_links(root: Path, commit: str, changes: Sequence[Change]) -> list[Change]:
    """List the symlinks whose target may have changed.

    Each counts as a change of its own, because a file may be compiled differently under the symlink's name.
    """
    links = find_links(root, project_files(root))
    unverifiable_links = links_beyond_git(root, commit, links)
    changed_links = links_to([*unverifiable_links, *(change.path for change in changes)], links)
    found = [Change(name, "changed through its target") for name in changed_links]
    found += [Change(name, "linked to something that git can't show to be unchanged") for name in unverifiable_links]
    return found


def _needed_steps(
    variant: Variant, earlier_variant: Variant | None, changes: Sequence[Change], equivalent_files: Collection[str]
) -> dict[str, str]:
    """Map each step that must run to the reason. `equivalent_files` changed only in code that the variant skips."""
    if earlier_variant is None or _build_settings(earlier_variant) != _build_settings(variant):
        return dict.fromkeys(variant.step_names, "its settings in matrix.yaml are new")
    reason = _changed_input(variant.build, [change for change in changes if change.path not in equivalent_files])
    if reason:
        return dict.fromkeys(variant.step_names, reason)

    needed = {}
    for check in variant.checks:
        if check in earlier_variant.checks:
            reason = _changed_input(check, changes)
        else:
            reason = f"`{check.name}` is new in matrix.yaml"
        if reason:
            needed[check.name] = reason
    return needed


def _changed_input(step: Step | None, changes: Sequence[Change]) -> str | None:
    """Describe the first change to one of the step's inputs. If `step` is None, any change counts."""
    for change in changes:
        if step is None or overlaps(change.path, step.inputs):
            return f"{change.path} was {change.how}"
    return None


def _build_settings(variant: Variant) -> Variant:
    """Clear the fields that don't affect the build: the checks, and the row's line number in matrix.yaml."""
    return replace(variant, checks=(), line=0)


def _earlier_variants(matrix: Matrix, commit: str) -> dict[str, Variant]:
    """Read the variants of matrix.yaml as it was at a commit."""
    assert matrix.path
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, matrix.path.name)
        try:
            copy.write_bytes(git(matrix.root, "cat-file", "blob", f"{commit}:./{matrix.path.name}"))
            return {variant.name: variant for variant in load_matrix(copy).variants}
        except (GitError, UsageError):  # that commit has no valid matrix.yaml, so every variant is new
            return {}


def _source_edits(matrix: Matrix, variants: Sequence[Variant], changes: Sequence[Change]) -> list[Change]:
    """Pick the new and the edited C-family files among the builds' inputs."""
    build_inputs = {variant.build.inputs for variant in variants if variant.build}
    edits = []
    for change in changes:
        is_edit = bool(change.old_blob) or change.how == "added"
        is_source = change.path.endswith(C_FAMILY) and (matrix.root / change.path).is_file()
        if is_edit and is_source and any(is_input(change.path, inputs) for inputs in build_inputs):
            edits.append(change)
    return edits


class _JudgedEdits(msgspec.Struct):
    unaffected_variants: dict[str, set[str]] = {}
    """For each edited file, the variants that compile the same tokens as before."""
    warnings: list[str] = []


def _judge_edits(matrix: Matrix, edits: Sequence[Change]) -> _JudgedEdits:
    """Preprocess the old and the new version of each edited file, to find the variants that see no difference."""
    judged = _JudgedEdits()
    if not edits:
        return judged
    # Imported here, so that a change to other files doesn't wait for the preprocessor to load.
    from crosswarp.guards.impact import impact
    from crosswarp.preprocessor import Project

    project = Project(with_named_archs(matrix))
    every_variant = {variant.name for variant in matrix.variants}
    for edit in edits:
        old_content = b""
        if edit.old_blob:
            old_content = git(matrix.root, "cat-file", "blob", edit.old_blob)
        file_impact = impact(project, edit.path, old_content, (matrix.root / edit.path).read_bytes())
        # A new file affects every variant, since a build may pick it up by a glob.
        if edit.old_blob:
            judged.unaffected_variants[edit.path] = every_variant - set(file_impact.variants)
        if file_impact.uncompiled:
            judged.warnings.append(_uncompiled_warning(edit.path, file_impact.uncompiled))
    return judged


def _uncompiled_warning(path: str, lines: Sequence[int]) -> str:
    warning = f"{path}:{lines[0]}: no variant compiles this changed line"
    if len(lines) > 1:
        warning += f" or {len(lines) - 1} more of this file"
    return warning
