"""What decides the bytes of a checked-out file, besides its commit: filters, attributes, line endings and Git LFS."""

import re
from collections.abc import Sequence
from pathlib import Path

from crosswarp.git.calls import git_paths

_SETTING = re.compile(
    r"(filter|lfs)\..+|attr\.tree|core\.(autocrlf|eol|symlinks|attributesfile|checkroundtripencoding)", re.DOTALL
)
_POINTER = b"version https://git-lfs.github.com/spec/"
_PATTERNS_AT_ONCE = 100


def checkout_settings(repository: Path, git_folder: Path) -> dict[str, str]:
    """Read the settings that shape a checkout, in a form that means the same in another repository."""
    settings = {}
    # Not only its own config file: a worktree's, or an `includeIf` of the user's, applies to this repository alone.
    for entry in git_paths(repository, "config", "-z", "--list"):
        key, has_value, value = entry.partition("\n")
        if not _SETTING.fullmatch(key):
            continue
        if not has_value:
            value = "true"
        settings[key] = value
    for key, base in (("core.attributesfile", repository), ("lfs.storage", git_folder)):
        if settings.get(key) and not settings[key].startswith("~"):
            settings[key] = str(base / settings[key])
    return settings


def lfs_files(repository: Path) -> tuple[set[str], set[str]]:
    """Sort a working tree's LFS files into those that hold their content, and those that are still pointers."""
    filled, pointers = set(), set()
    for name in git_paths(repository, "ls-files", "-z", "--", ":(attr:filter=lfs)"):
        path = repository / name
        if path.is_symlink() or not path.is_file():
            continue
        with path.open("rb") as file:
            start = file.read(len(_POINTER))
        if start == _POINTER:
            pointers.add(name)
        else:
            filled.add(name)
    return filled, pointers


def lfs_includes(names: Sequence[str]) -> list[str]:
    """Write paths as values for `git lfs pull --include`, each short enough for a command line."""
    # It has no escape for its separator or its wildcards, so `?` stands for them.
    patterns = [re.sub(r"[,\\\[\]*!# ]", "?", name) for name in names]
    return [",".join(patterns[at : at + _PATTERNS_AT_ONCE]) for at in range(0, len(patterns), _PATTERNS_AT_ONCE)]
