"""Checks that the scratch clone's checkout holds the same bytes as the user's own."""

import filecmp

from crosswarp.git.changes import changes_since
from crosswarp.sources.files import project_files
from crosswarp.sources.inputs import is_input
from crosswarp.storage import valid_utf8
from crosswarp.triage.commit_runner import CommitRunner
from crosswarp.triage.evidence import Failure
from crosswarp.triage.matrices import find_step


def find_differing_input(runner: CommitRunner, failure: Failure) -> str | None:
    """Find an unedited input of the failed step whose bytes in the scratch clone differ from the user's copy.

    This happens when a git filter needs a key or a script that only the user's repository has.
    """
    users_root = runner.users_matrix.root
    clone_root = runner.matrices.root
    variant = runner.matrices.variant(runner.head, failure.variant, failure.step)
    steps = [step for step in (variant.build, find_step(variant, failure.step)) if step]
    edited = [change.path.rstrip("/") for change in changes_since(users_root, runner.head)]

    runner.clone.check_out(runner.head)
    for path in project_files(clone_root):
        is_edited = is_input(path, edited)  # a path match, which covers the files in an edited submodule
        if is_edited or not any(is_input(path, step.inputs) for step in steps):
            continue
        in_clone = clone_root / path
        users_copy = users_root / path
        if in_clone.is_file() and users_copy.is_file() and not filecmp.cmp(in_clone, users_copy, shallow=False):
            return valid_utf8(path)
    return None
