"""The rule `uncompiled-source`: a source file that no variant's build compiles, as the builds' records show."""

from collections.abc import Iterator

from crosswarp.matrix.model import Variant
from crosswarp.records.builds import RecordedBuilds
from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.model import Problem
from crosswarp.sources import files
from crosswarp.sources.inputs import is_input
from crosswarp.words import some


def is_uncompiled(file: CheckedFile) -> bool:
    """Tell whether a file is an input of some build, and every backend of the matrix is known to leave it out."""
    variants = file.project.matrix.variants
    recorded = file.project.cached(RecordedBuilds)
    if not recorded.by_variant or not file.path.endswith(files.COMPILED):
        return False
    if not all(recorded.backend_leaves_out(variant.backend, file.path) for variant in variants):
        return False
    if file.project.index.is_included(file.path):  # perhaps since the record was made
        return False
    is_given_to_a_build = any(file.path in build.record.inputs for build in recorded.by_variant.values())
    return is_given_to_a_build and not any(_is_for_a_check(file.path, variant) for variant in variants)


def check(file: CheckedFile) -> Iterator[Problem]:
    if is_uncompiled(file):
        recorded = file.project.cached(RecordedBuilds).by_variant
        message = "no variant compiles this file"
        unrecorded = [variant.name for variant in file.project.matrix.variants if variant.name not in recorded]
        if unrecorded:
            message += f", unless {some(unrecorded, 3)}, whose builds have no record, do"
        yield Problem(line=1, message=message)


def _is_for_a_check(path: str, variant: Variant) -> bool:
    """Tell whether a check names the file among its inputs, and so may compile it itself."""
    return any(check.inputs and is_input(path, check.inputs) for check in variant.checks)
