"""Keeps the steps that passed, by their key. An entry that is damaged counts as a miss.

An entry is a folder with `entry.json`, the step's `log`, and what the step made in `out/`.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec

from crosswarp.pipeline.artifacts import Artifacts, folder_files
from crosswarp.pipeline.keys import StepKey
from crosswarp.results import Result
from crosswarp.storage import (
    cache_dir,
    cache_limit,
    digest,
    remove_tree,
    temporary_folder,
    valid_utf8,
    with_utf8_keys,
    write_json,
)

_MOST_REMEMBERED_KEYS = 1000


class _Entry(msgspec.Struct, frozen=True):
    result: Result
    artifacts: dict[str, str]
    """The hash of each file in `out/`."""


class StepCache:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.root = cache_dir("steps")
        self._has_grown = False
        self._limit = cache_limit()

    def get(self, key: str, log: Path, out: Path) -> Result | None:
        """Look for a pass. On a hit, its log is copied to `log`, and what it made to `out`."""
        folder = self.root / key
        if not folder.exists():
            return None
        with suppress(OSError, ValueError):
            entry = msgspec.json.decode((folder / "entry.json").read_bytes(), type=_Entry)
            shutil.copytree(folder / "out", out, symlinks=True)
            # The copy is what we check, since another run may be removing the entry.
            if with_utf8_keys(Artifacts.read(out).digests) == entry.artifacts and entry.result.key == key:
                shutil.copy(folder / "log", log)
                os.utime(folder)  # `trim` goes by when an entry was last used
                return entry.result
        remove_tree(out)
        self.forget(key)
        return None

    def put(self, result: Result, log: Path, artifacts: Artifacts | None) -> None:
        assert result.key
        # A full disk, or another run that stored it first, costs nothing but a later hit.
        with suppress(OSError), temporary_folder(self.scratch) as staging:
            folder = staging / "entry"
            (folder / "out").mkdir(parents=True)
            hashes = {}
            if artifacts:
                artifacts.copy_to(folder / "out")
                hashes = with_utf8_keys(artifacts.digests)
            shutil.copy(log, folder / "log")
            write_json(folder / "entry.json", _Entry(result, hashes))
            folder.rename(self.root / result.key)
            self._has_grown = True

    def forget(self, key: str) -> None:
        remove_tree(self.root / key)

    def remember_key(self, project: Path, step: str, key: StepKey) -> None:
        """Keep the key that a step is about to run with, so that `--verbose` can say why the next one missed."""
        with suppress(OSError):
            write_json(_key_file(project, step), key)

    def last_key(self, project: Path, step: str) -> StepKey | None:
        try:
            return msgspec.json.decode(_key_file(project, step).read_bytes(), type=StepKey)
        except (OSError, ValueError):
            return None

    def trim(self) -> None:
        """Drop the entries that were used longest ago, down to the size limit."""
        if not self._has_grown:
            return
        with suppress(FileNotFoundError):  # another run is trimming it
            total = 0
            for folder in _newest_first(self.root):
                total += sum(path.lstat().st_size for path in folder_files(folder).values())
                if total > self._limit:
                    remove_tree(folder)
            for path in _newest_first(cache_dir("keys"))[_MOST_REMEMBERED_KEYS:]:
                path.unlink()


def _key_file(project: Path, step: str) -> Path:
    return cache_dir("keys") / digest(valid_utf8(str(project)), step)


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime, reverse=True)
