"""Tells whether files on this machine have changed, without reading them, since a toolkit can hold gigabytes.

A stamp is a hash of what `stat` says about each file. If the stamp of /usr/local/cuda is the same as in an earlier
run, its files count as unchanged, and results that depend on them can be reused.
"""

import hashlib
import os
import stat
import uuid
from collections import deque
from contextlib import suppress
from pathlib import Path

from crosswarp.storage import UNSEEN_FOLDERS

_MAX_ENTRIES = 200_000
"""A tree with more files and folders than this gets a random stamp, and so always counts as changed."""


def stamp(path: str | Path, *, deep: bool = True) -> str:
    """Hash the sizes and times of a file, or of everything in a folder. Links are followed.

    Without `deep`, a subfolder counts with its own size and times, and is not visited_folders.
    """
    # This loop uses strings and `os`, since making a Path for each file would take longer than the `stat`.
    top = os.fspath(path)
    hasher = hashlib.sha256()
    visited_folders = set()
    pending = deque([top])
    for _ in range(_MAX_ENTRIES):
        if not pending:
            return hasher.hexdigest()
        current = pending.popleft()
        with suppress(OSError):  # a step can't see a missing or forbidden file either
            status = os.stat(current)  # noqa: PTH116
            hasher.update(os.fsencode(current) + b"\0%d %d\0" % (status.st_ino, status.st_mode))
            is_folder = stat.S_ISDIR(status.st_mode)
            if is_folder and (deep or current == top):
                # Its children are hashed instead of its own times, which a new `__pycache__` would change.
                identity = (status.st_dev, status.st_ino)
                if identity not in visited_folders:  # links can form a loop
                    visited_folders.add(identity)
                    pending.extend(_children(current))
            elif is_folder or stat.S_ISREG(status.st_mode):
                # The ctime reveals an edit that kept the file's size and its mtime.
                hasher.update(b"%d %d %d\0" % (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return uuid.uuid4().hex  # too many entries to examine


def _children(folder: str) -> list[str]:
    names = set(os.listdir(folder)) - UNSEEN_FOLDERS  # noqa: PTH208
    return [f"{folder}/{name}" for name in sorted(names)]
