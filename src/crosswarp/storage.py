"""Where crosswarp keeps files, and how it writes them."""

import hashlib
import os
import shutil
import stat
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
"""Folders that are never inputs of a step, even if git tracks them."""

# The prefixes with which `file_digest` marks a symlink and an executable file.
LINK_HASH_PREFIX = "link:"
EXECUTABLE_HASH_PREFIX = "x:"


def cache_dir(*parts: str) -> Path:
    """Create and return a folder in the user's cache. `v1` is the version of the cache's layout."""
    return own_folder(settings.cache_folder() / "v1", *parts)


def cache_limit() -> int:
    """Give the most bytes that cached steps may take. The compiler cache has a separate limit of the same size."""
    try:
        return values.size(settings.cache_size())
    except ValueError as error:
        raise UsageError(f"CROSSWARP_CACHE_SIZE: {error}") from None


def own_folder(root: Path, *parts: str) -> Path:
    """Make a folder below `root`, and have git ignore `root` unless that already holds other files."""
    root.mkdir(parents=True, exist_ok=True)
    gitignore = root / ".gitignore"
    entries = list(root.iterdir())
    # An empty .gitignore with nothing beside it is rewritten: an earlier run was killed or ran out of disk.
    if not entries or (entries == [gitignore] and not gitignore.lstat().st_size):
        gitignore.write_text("*\n")
    folder = root.joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def digest(*parts: object) -> str:
    """Hash any values. Exports hold such hashes, so the same values must always give the same one."""
    return hashlib.sha256(msgspec.json.encode(parts, enc_hook=_json_fallback, order="sorted")).hexdigest()


def _json_fallback(value: object) -> object:
    """Convert what JSON has no form for, such as a Version or a Path."""
    if isinstance(value, tuple):  # msgspec doesn't encode subclasses of tuple, such as Version
        return list(value)
    return str(value)


def valid_utf8(name: str) -> str:
    """Escape the bytes of a file name or a variable that aren't UTF-8, which JSON can't hold."""
    return name.encode(errors="backslashreplace").decode()


def with_utf8_names(digests: dict[str, str]) -> dict[str, str]:
    """Escape the file names that are not valid UTF-8, which JSON requires. `digests` maps file names to hashes."""
    return {valid_utf8(name): value for name, value in digests.items()}


def content_digest(content: bytes) -> str:
    """Hash bytes as `file_digest` would hash a plain file that holds them."""
    return hashlib.sha256(content).hexdigest()


def file_digest(path: Path) -> str:
    """Hash all that a build can see of a file: the bytes, the executable bit, and where a link points."""
    if path.is_symlink():
        return LINK_HASH_PREFIX + hashlib.sha256(os.fsencode(path.readlink())).hexdigest()
    with path.open("rb") as stream:
        content = hashlib.file_digest(stream, "sha256").hexdigest()
        is_executable = os.fstat(stream.fileno()).st_mode & stat.S_IXUSR
    if is_executable:
        return EXECUTABLE_HASH_PREFIX + content
    return content


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which then replaces `path` atomically. A symlink there is replaced, not followed."""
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
    """Remove a folder, if it is there."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():  # a build may leave folders that their owner can't write to
        folder.chmod(0o700)
        for child in folder.iterdir():
            if child.is_dir():
                remove_tree(child)
        shutil.rmtree(folder, ignore_errors=True)


def discard(folder: Path) -> None:
    """Remove a folder atomically, by moving it aside first.

    If the process is killed, git ignores the leftovers, and the next call removes them.
    """
    trash = folder.with_name(f".{folder.name}.discarded")
    remove_tree(trash / "old")
    with suppress(FileNotFoundError):
        moved = folder.rename(own_folder(trash) / "old")
        remove_tree(moved)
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
    """Make a run's scratch folder, and remove those of runs that were killed. A living run holds its folder's lock."""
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
    """Tell whether a run still holds the lock of this scratch folder."""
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
