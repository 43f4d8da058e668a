"""Checks that the scratch clone's checkout holds the same bytes as the user's own.

Triage runs old commits in a scratch clone. If a git filter such as git-crypt doesn't work there, every commit fails,
and triage would wrongly conclude that the step never worked.
"""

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
        # A file that the user has edited is expected to differ. `is_input` matches a path against a list of files
        # and folders, so here it also covers the files in an edited submodule.
        is_edited = is_input(path, edited)
        is_used_by_step = any(is_input(path, step.inputs) for step in steps)
        if is_edited or not is_used_by_step:
            continue
        in_clone = clone_root / path
        users_copy = users_root / path
        if in_clone.is_file() and users_copy.is_file() and not filecmp.cmp(in_clone, users_copy, shallow=False):
            return valid_utf8(path)
    return None
