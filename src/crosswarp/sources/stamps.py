"""Tells whether files of this machine have changed, without reading them: a toolkit can hold gigabytes."""

import hashlib
import os
import stat
import uuid
from collections import deque
from contextlib import suppress
from pathlib import Path

from crosswarp.storage import UNSEEN_FOLDERS

MOST_ENTRIES = 200_000


def stamp(path: str | Path, *, deep: bool = True) -> str:
    """Hash the sizes and times of a file, or of what a folder holds. Links are followed.

    Without `deep`, the folder's subfolders are not entered. A tree too large to go through gets a new stamp each time.
    """
    top = os.fspath(path)
    summary = hashlib.sha256()
    entered = set()
    waiting = deque([top])
    for _ in range(MOST_ENTRIES):
        if not waiting:
            return summary.hexdigest()
        current = waiting.popleft()
        with suppress(OSError):  # what is missing or closed to us is so to a step too
            status = os.stat(current)  # noqa: PTH116 (making a Path for each file takes longer than this)
            summary.update(os.fsencode(current) + b"\0%d %d\0" % (status.st_ino, status.st_mode))
            is_folder = stat.S_ISDIR(status.st_mode)
            if is_folder and (deep or current == top):
                if (status.st_dev, status.st_ino) not in entered:
                    entered.add((status.st_dev, status.st_ino))
                    names = sorted(set(os.listdir(current)) - UNSEEN_FOLDERS)  # noqa: PTH208
                    waiting.extend(f"{current}/{name}" for name in names)
            elif is_folder or stat.S_ISREG(status.st_mode):
                # The time of the last change of status gives away an edit that kept the file's size and date.
                summary.update(b"%d %d %d\0" % (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return uuid.uuid4().hex
