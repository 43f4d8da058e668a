"""Tells whether files on this machine have changed, without reading them, since a toolkit can hold gigabytes.

A stamp is a hash of what `stat` says about each file. If a stamp is the same as before, so are the files.
"""

import hashlib
import os
import stat
import uuid
from collections import deque
from contextlib import suppress
from pathlib import Path

from crosswarp.storage import UNSEEN_FOLDERS

MOST_ENTRIES = 200_000
"""A tree with more files and folders than this gets a new stamp each time, and so always counts as changed."""


def stamp(path: str | Path, *, deep: bool = True) -> str:
    """Hash the sizes and times of a file, or of everything in a folder. Links are followed.

    Without `deep`, a subfolder counts with its own size and times, and is not entered.
    """
    # This loop uses strings and `os`, since making a Path for each file would take longer than the `stat`.
    top = os.fspath(path)
    summary = hashlib.sha256()
    entered = set()
    pending = deque([top])
    for _ in range(MOST_ENTRIES):
        if not pending:
            return summary.hexdigest()
        current = pending.popleft()
        with suppress(OSError):  # a step can't see a missing or forbidden file either
            status = os.stat(current)  # noqa: PTH116
            summary.update(os.fsencode(current) + b"\0%d %d\0" % (status.st_ino, status.st_mode))
            is_folder = stat.S_ISDIR(status.st_mode)
            if is_folder and (deep or current == top):
                identity = (status.st_dev, status.st_ino)
                if identity not in entered:  # links can form a loop
                    entered.add(identity)
                    pending.extend(_children(current))
            elif is_folder or stat.S_ISREG(status.st_mode):
                # The ctime gives away an edit that kept the file's size and its mtime.
                summary.update(b"%d %d %d\0" % (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return uuid.uuid4().hex


def _children(folder: str) -> list[str]:
    names = set(os.listdir(folder)) - UNSEEN_FOLDERS  # noqa: PTH208
    return [f"{folder}/{name}" for name in sorted(names)]
