"""Where crosswarp keeps files, and how it writes them."""

import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from crosswarp import settings
from crosswarp.errors import UsageError
from crosswarp.matrix import values

RESULTS_FOLDER = ".crosswarp"
UNSEEN_FOLDERS = frozenset({".git", ".nox", "__pycache__", RESULTS_FOLDER})
"""Never inputs of a step, whatever git says of them."""


def cache_dir(*parts: str) -> Path:
    return own_folder(settings.cache_folder() / "v1", *parts)


def cache_limit() -> int:
    """In bytes, for the cache of steps and for that of object files, each."""
    try:
        return values.size(settings.cache_size())
    except ValueError as error:
        raise UsageError(f"CROSSWARP_CACHE_SIZE: {error}") from None


def own_folder(root: Path, *parts: str) -> Path:
    """Makes a folder that git ignores, wherever it lies. One that already holds other files is left as it is."""
    root.mkdir(parents=True, exist_ok=True)
    marker = root / ".gitignore"
    entries = list(root.iterdir())
    # An empty one with nothing beside it is ours too: a kill or a full disk cut it short.
    if not entries or (entries == [marker] and not marker.lstat().st_size):
        marker.write_text("*\n")
    folder = root.joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, enc_hook=_plain, order="sorted")).hexdigest()


def _plain(value: object) -> object:
    return list(value) if isinstance(value, tuple) else str(value)


def storable(name: str) -> str:
    """JSON can't hold a file name or a variable that isn't UTF-8."""
    return name.encode(errors="backslashreplace").decode()


def storable_keys(digests: dict[str, str]) -> dict[str, str]:
    return {storable(name): value for name, value in digests.items()}


def file_digest(path: Path) -> str:
    """Covers what a build can tell apart: the bytes, the executable bit, and where a link points."""
    if path.is_symlink():
        return "link:" + hashlib.sha256(os.fsencode(path.readlink())).hexdigest()
    with path.open("rb") as stream:
        executable = os.fstat(stream.fileno()).st_mode & 0o100
        return ("x:" if executable else "") + hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a file to write. A reader sees the old one or the new one, never half of one; a link is not followed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with replacing(path) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target, follow_symlinks=False)


def remove_tree(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():  # a build may leave folders that their owner can't write to
        folder.chmod(0o700)
        for child in folder.iterdir():
            if child.is_dir():
                remove_tree(child)
        shutil.rmtree(folder, ignore_errors=True)


def discard(folder: Path) -> None:
    """Removes a folder at one stroke. What a kill leaves is hidden from git, and goes with the next call."""
    trash = folder.with_name(f".{folder.name}.discarded")
    remove_tree(trash / "old")
    with suppress(FileNotFoundError):
        remove_tree(folder.rename(own_folder(trash) / "old"))
    remove_tree(trash)


@contextmanager
def temporary_folder(parent: Path) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(dir=parent))
    try:
        yield folder
    finally:
        remove_tree(folder)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder that is locked while its run lives, so that a later run can clear up after one that was killed."""
    from filelock import FileLock

    root = cache_dir("scratch")
    with FileLock(root / "lock"):
        for other in root.iterdir():
            if other.is_dir() and not is_in_use(other):
                remove_tree(other)
        folder = Path(tempfile.mkdtemp(dir=root))
        lock = FileLock(folder / "lock")
        lock.acquire()
    try:
        yield folder
    finally:
        lock.release()
        remove_tree(folder)


def is_in_use(scratch: Path) -> bool:
    from filelock import FileLock, Timeout

    try:
        if scratch.is_dir():
            with FileLock(scratch / "lock", blocking=False):
                pass
    except Timeout:
        return True
    except FileNotFoundError:  # its run has just ended
        pass
    return False
