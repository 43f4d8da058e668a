"""Reads the settings that affect a checked-out file's bytes: filters, attributes, line endings and Git LFS."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from crosswarp.git.calls import git_paths

# The names of git's settings that can change a checked-out file, such as `filter.lfs.smudge` or `core.autocrlf`.
_CHECKOUT_SETTING = re.compile(
    r"(filter|lfs)\..+|attr\.tree|core\.(autocrlf|eol|symlinks|attributesfile|checkroundtripencoding)", re.DOTALL
)
# The characters that `git lfs pull --include` takes for a separator, a wildcard or other syntax.
_LFS_PATTERN_SYNTAX = re.compile(r"[,\\\[\]*!# ]")
_LFS_POINTER_START = b"version https://git-lfs.github.com/spec/"
_PATTERNS_PER_COMMAND = 100  # keeps a command line below the system's length limit


class LfsFiles(NamedTuple):
    """The paths of the files in a working tree that Git LFS manages."""

    with_content: set[str]
    pointers: set[str]
    """The files that hold only LFS's short pointer to their content."""


def checkout_settings(repository: Path, git_folder: Path) -> dict[str, str]:
    """Read the settings that affect checked-out files. Paths are made absolute, to work in another repository."""
    settings = {}
    # Read every level of config, not just the repository's: a clone would also miss a worktree's config, and a global
    # `includeIf` that matches only the user's folder. Each entry is "KEY\nVALUE".
    for entry in git_paths(repository, "config", "-z", "--list"):
        key, has_value, value = entry.partition("\n")
        if not _CHECKOUT_SETTING.fullmatch(key):
            continue
        if not has_value:  # git takes a bare key for true
            value = "true"
        settings[key] = value

    # These two are paths, and may be relative.
    for key, base in (("core.attributesfile", repository), ("lfs.storage", git_folder)):
        path = settings.get(key)
        if path and not path.startswith("~"):
            settings[key] = str(base / path)
    return settings


def lfs_files(repository: Path) -> LfsFiles:
    """Sort a working tree's LFS files into those that hold their content, and those that are still pointers."""
    files = LfsFiles(with_content=set(), pointers=set())
    # This pathspec selects the files that .gitattributes assigns to LFS.
    for name in git_paths(repository, "ls-files", "-z", "--", ":(attr:filter=lfs)"):
        path = repository / name
        if path.is_symlink() or not path.is_file():
            continue
        with path.open("rb") as file:
            start = file.read(len(_LFS_POINTER_START))
        if start == _LFS_POINTER_START:
            files.pointers.add(name)
        else:
            files.with_content.add(name)
    return files


def lfs_includes(paths: Sequence[str]) -> list[str]:
    """Write paths as values for `git lfs pull --include`, each short enough for a command line."""
    # LFS can't escape its own syntax, so the wildcard `?` stands in for such a character.
    patterns = [_LFS_PATTERN_SYNTAX.sub("?", path) for path in paths]
    values = []
    for start in range(0, len(patterns), _PATTERNS_PER_COMMAND):
        values.append(",".join(patterns[start : start + _PATTERNS_PER_COMMAND]))
    return values
