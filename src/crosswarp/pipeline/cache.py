"""Passed steps, by the hash of all that they depend on. An entry that is damaged is a miss."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec

from crosswarp.pipeline.artifacts import Artifacts, folder_files
from crosswarp.results import Result
from crosswarp.storage import cache_dir, cache_limit, remove_tree, storable_keys, temporary_folder, write_json


class _Entry(msgspec.Struct, frozen=True):
    result: Result
    artifacts: dict[str, str]


class StepCache:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.root = cache_dir("steps")
        self._grown = False
        self._limit = cache_limit()

    def get(self, key: str, log: Path, out: Path) -> Result | None:
        """On a hit, the step's log is at `log`, and its artifacts are in `out`."""
        folder = self.root / key
        if not folder.exists():
            return None
        with suppress(OSError, ValueError):
            entry = msgspec.json.decode((folder / "entry.json").read_bytes(), type=_Entry)
            # Checked after copying, since another run may be removing the entry.
            shutil.copytree(folder / "out", out, symlinks=True)
            if storable_keys(Artifacts.read(out).digests) == entry.artifacts and entry.result.key == key:
                shutil.copy(folder / "log", log)
                os.utime(folder)
                return entry.result
        remove_tree(out)
        self.forget(key)
        return None

    def put(self, result: Result, log: Path, artifacts: Artifacts | None) -> None:
        assert result.key
        # A full disk, or another run that stored it first, costs nothing but a later hit.
        with suppress(OSError), temporary_folder(self.scratch) as staging:
            (folder := staging / "entry").mkdir()
            (artifacts or Artifacts(folder, {})).copy_to(folder / "out")
            shutil.copy(log, folder / "log")
            write_json(folder / "entry.json", _Entry(result, storable_keys(artifacts.digests) if artifacts else {}))
            folder.rename(self.root / result.key)
            self._grown = True

    def forget(self, key: str) -> None:
        remove_tree(self.root / key)

    def trim(self) -> None:
        """Drops the entries that were used longest ago, down to the size limit."""
        if not self._grown:
            return
        total = 0
        with suppress(FileNotFoundError):  # another run is trimming it
            for folder in sorted(self.root.iterdir(), key=lambda folder: -folder.stat().st_mtime):
                total += sum(path.lstat().st_size for path in folder_files(folder).values())
                if total > self._limit:
                    remove_tree(folder)
