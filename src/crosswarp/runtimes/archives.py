"""Files go into and out of containers as tar streams, so the engine may be anywhere."""

import posixpath
import shutil
import tarfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import IO


def pack(stream: IO[bytes], top: str, folders: Iterable[str], files: Mapping[str, Path], user: tuple[int, int]) -> None:
    """Everything belongs to that user and group, and lies under `top`."""

    def own(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname = *user, "", ""
        member.mtime = int(member.mtime)
        return member

    parents = {str(parent) for name in files for parent in PurePosixPath(name).parents}
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for folder in sorted({".", *folders, *parents}):
            member = tarfile.TarInfo(posixpath.normpath(f"{top}/{folder}"))
            member.type, member.mode, member.mtime = tarfile.DIRTYPE, 0o755, time.time()
            archive.addfile(own(member))
        for name, source in files.items():
            archive.add(source, f"{top}/{name}", recursive=False, filter=own)
    stream.seek(0)


def unpack(stream: IO[bytes], target: Path) -> None:
    """Writes the content of the archive's one top folder: files and links, never devices, owners or special bits."""
    target.mkdir()
    with tarfile.open(fileobj=stream) as archive:
        for member in archive:
            path = target.joinpath(*PurePosixPath(member.name).parts[1:])
            if path == target or not path.resolve().is_relative_to(target.resolve()):
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            if member.issym():
                path.symlink_to(member.linkname)
            elif (member.isfile() or member.islnk()) and (content := archive.extractfile(member)):
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
                path.chmod(0o755 if member.mode & 0o100 else 0o644)
