"""Reads a trial revert's changes for anything that would make a pass of the failed step meaningless."""

from collections.abc import Iterable, Sequence
from functools import cache

from crosswarp.matrix.model import Step
from crosswarp.sources.snapshot import overlaps
from crosswarp.triage import test_removal
from crosswarp.triage.commit_runner import CommitRunner
from crosswarp.triage.drivers import FileVersions, find_changed_driver, find_drivers
from crosswarp.triage.evidence import Failure
from crosswarp.triage.lost_tests import failing_tests, names_every_failure
from crosswarp.triage.matrices import MatrixHistory, find_step
from crosswarp.triage.model import Condition


def object_to_revert(runner: CommitRunner, failure: Failure, revert: str) -> Condition | None:
    """Say why a pass on the commit `revert` would not show that it fixes the failure. None if it would."""
    clone = runner.clone
    matrices = runner.matrices
    head = runner.head
    if matrices.committed_at(head) and not matrices.committed_at(revert):
        return test_removal.refusal(f"the revert leaves no usable {matrices.file_name}")

    variant = matrices.variant(head, failure.variant, failure.step)
    step = find_step(variant, failure.step)
    if not failure.may_be_a_test or not step or not variant.build:
        return None

    @cache
    def read(path: str) -> FileVersions:
        at_head = clone.read(head, matrices.prefix + path)
        on_revert = clone.read(revert, matrices.prefix + path)
        return FileVersions(at_head or b"", on_revert or b"")

    # Does it change the tests themselves?
    steps = [step, variant.build]
    changed = _inputs_among(clone.changed_files(head, revert), steps, matrices)
    failures_at_head = runner.evidence.showing(failure, head)
    failing = failing_tests(failures_at_head)
    objection = test_removal.find_objection(failure.cause, failing, step.run, changed, read)
    if objection:
        return objection

    # Does it change what runs them?
    inputs = {*_inputs_among(clone.files(head), steps, matrices), *changed}
    drivers = find_drivers(step.run, variant.build.run, inputs, read)
    changed_drivers = sorted(drivers.intersection(changed))
    if changed_drivers and not all(names_every_failure(result) for result in failures_at_head):
        return test_removal.doubt(
            f"the revert changes {changed_drivers[0]}, which may decide which tests run, and the step doesn't report "
            "its tests one by one; have it write a JUnit file"
        )
    driver = find_changed_driver(failing, changed_drivers, read)
    if driver:
        return test_removal.doubt(f"the revert changes how the tests are run, in {driver}")
    return None


def _inputs_among(repository_paths: Iterable[str], steps: Sequence[Step], matrices: MatrixHistory) -> list[str]:
    """Select the inputs of these steps, apart from matrix.yaml, and give their paths from the project's root."""
    prefix = matrices.prefix
    inputs = []
    for repository_path in repository_paths:
        if not repository_path.startswith(prefix):
            continue
        path = repository_path.removeprefix(prefix)
        if path != matrices.file_name and any(overlaps(path, step.inputs) for step in steps):
            inputs.append(path)
    return inputs
