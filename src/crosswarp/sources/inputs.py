"""Matches paths against the `inputs` of a step in matrix.yaml.

An input is a file, a folder, or a glob such as `csrc/*.cu`. `*` stays within one folder, and `**` crosses folders.
A step whose `inputs` are None gets the whole project.
"""

from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_WILDCARDS = frozenset("*?[")


def is_input(name: str, inputs: Collection[str] | None) -> bool:
    """Tell whether a file is among a step's inputs."""
    if inputs is None:
        return True
    for pattern in inputs:
        # Try the pattern as a plain path before trying it as a glob, since a file may really be called `a[1].h`.
        if pattern in (".", name) or name.startswith(f"{pattern}/"):
            return True
        if not _WILDCARDS.isdisjoint(pattern) and _glob(pattern).match_file(name):
            return True
    return False


def overlaps(changed: str, inputs: Collection[str] | None) -> bool:
    """Tell whether a change at this path can change a step's inputs.

    git reports a changed submodule as a whole, by a path that ends in `/`. Any input inside it may then have changed.
    """
    if is_input(changed, inputs):
        return True
    if not inputs or not changed.endswith("/"):
        return False
    submodule = changed.removesuffix("/")
    return any(_may_match_inside(pattern, submodule) for pattern in inputs)


def _may_match_inside(pattern: str, folder: str) -> bool:
    """Tell whether a pattern may match a path inside a folder, as `libs/*/include` may inside `libs/cutlass`."""
    pattern_parts = pattern.split("/")
    folder_parts = folder.split("/")
    for wanted, name in zip(pattern_parts, folder_parts, strict=False):
        if wanted == "**":
            return True
        if not fnmatchcase(name, wanted):
            return False
    # The pattern matches so far. It reaches inside the folder only if it has parts left over.
    return len(pattern_parts) > len(folder_parts)


@cache
def _glob(pattern: str) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # slow to import, and most inputs have no wildcard

    # In the syntax of .gitignore, the leading slash ties the pattern to the project's root.
    return GitIgnoreSpec.from_lines([f"/{pattern}"])
