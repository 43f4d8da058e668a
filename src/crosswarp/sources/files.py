"""Lists, reads and writes a project's files. Paths are relative to its root, with forward slashes."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from crosswarp.errors import BadInput, UsageError
from crosswarp.git.calls import GitError, git_paths
from crosswarp.matrix.model import Matrix

FILE_BYTES = 16 * 2**20
COMPILED = (".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".hip", ".mm")
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".h++", ".cuh", ".inl", ".inc", ".ipp", ".tpp", ".tcc")
C_FAMILY = (*COMPILED, *_HEADERS, ".h.in", ".hpp.in", ".cuh.in")
CMAKE = ("CMakeLists.txt", ".cmake", ".cmake.in")
_SCRIPTS = (*CMAKE, ".py", ".toml", ".sh", ".mk", "Makefile", "meson.build", ".bzl", ".bazel", "BUILD", ".yaml", ".yml")


def is_script(path: str) -> bool:
    """Whether it may say how the sources are compiled."""
    return path.endswith(_SCRIPTS)


class Listing(NamedTuple):
    paths: list[str]
    refusal: str | None = None
    """What git said, if it would not list this checkout. The paths may then hold ignored files."""


def listing(root: Path) -> Listing:
    """In a repository, all that git doesn't ignore; elsewhere, all outside hidden folders and virtual environments."""
    refusal = None
    if any((folder / ".git").exists() for folder in (root, *root.parents)):
        try:
            if listed := git_paths(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard"):
                return Listing(sorted(set(listed)))
        except GitError as error:
            # A worktree that has lost its repository gets other words, and still has ignored files.
            if "not a git repository (or any" not in str(error):
                refusal = str(error).partition("\n")[0].rpartition("fatal: ")[2]
    return Listing(sorted(_walk(root, "")), refusal)


def list_files(root: Path) -> list[str]:
    return listing(root).paths


def _walk(root: Path, start: str) -> list[str]:
    return [path for path, _ in entries(root, start, skip=lambda name: name.startswith("."))]


def entries(root: Path, start: str, *, skip: Callable[[str], bool]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield the files and links under a folder, outside virtual environments and the folders to skip."""
    pending = [start]
    while pending:
        prefix = pending.pop()
        try:
            with os.scandir(f"{root}/{prefix}") as scan:
                children = list(scan)
        except (PermissionError, FileNotFoundError):  # a compiler could not read it either
            continue
        if prefix != start and any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in children):
            continue
        for entry in children:
            if not entry.is_dir(follow_symlinks=False):
                yield prefix + entry.name, entry
            elif not skip(entry.name):
                pending.append(f"{prefix}{entry.name}/")


def relative(root: Path, path: Path) -> str:
    if not os.path.lexists(path):
        raise UsageError(f"there is no {path}")
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(root):
        raise UsageError(f"{path} is outside the project in {root}; run from its own project, or pass --matrix")
    return real.relative_to(root).as_posix()


def unlisted(root: Path, named: Iterable[str], listed: Sequence[str]) -> list[str]:
    """The files under names that the listing left out whole: what is asked for is scanned, ignored or not."""
    known = set(listed)
    # git lists a submodule as if it were a file.
    absent = (name for name in dict.fromkeys(named) if name not in known or (root / name).is_dir())
    missing = [name for name in absent if name != "." and not any(path.startswith(f"{name}/") for path in listed)]
    return [path for name in missing for path in (_walk(root, f"{name}/") if (root / name).is_dir() else [name])]


def under(paths: Sequence[str], names: Iterable[str]) -> list[str]:
    """The paths that are one of these files, or in one of these folders."""
    exact = {name.removeprefix("./").rstrip("/") for name in names}
    if exact & {".", ""}:
        return list(paths)
    folders = tuple(f"{name}/" for name in exact)
    return [path for path in paths if path in exact or path.startswith(folders)]


def select(matrix: Matrix, paths: Sequence[str], named: Sequence[str]) -> list[str]:
    """What is reported and edited: the matrix's `sources` less its `exclude`, within what was named."""
    chosen = under(under(paths, named or ["."]), matrix.sources)
    if not matrix.exclude:
        return chosen
    from pathspec import GitIgnoreSpec

    return list(GitIgnoreSpec.from_lines(matrix.exclude).match_files(chosen, negate=True))


def read(root: Path, path: str) -> bytes:
    """A file that is gone, or is no plain file, is empty."""
    try:
        descriptor = os.open(f"{root}/{path}", os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise BadInput(f"can't read it: {error.strerror}") from None
    try:
        status = os.fstat(descriptor)
        if status.st_size > FILE_BYTES:
            raise BadInput(f"it is over the limit of {FILE_BYTES // 2**20} MiB")
        return as_text(os.read(descriptor, status.st_size)) if stat.S_ISREG(status.st_mode) else b""
    finally:
        os.close(descriptor)


def as_text(data: bytes) -> bytes:
    if (at := data.find(b"\0")) >= 0:
        raise BadInput("it is binary or UTF-16, not source that a compiler reads", data.count(b"\n", 0, at) + 1)
    return data


def write(path: Path, old: bytes, new: bytes) -> None:
    """Replaces a file at one stroke, with its mode and, where we may, its owner."""
    import shutil
    import tempfile
    from contextlib import suppress

    if path.read_bytes() != old:
        raise BadInput("it changed during the scan, so it was not fixed")
    descriptor, scratch = tempfile.mkstemp(dir=path.parent, prefix=".crosswarp-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(new)
        with suppress(PermissionError):
            os.chown(scratch, path.stat().st_uid, path.stat().st_gid)
        shutil.copymode(path, scratch)
        Path(scratch).replace(path)
    finally:
        Path(scratch).unlink(missing_ok=True)
