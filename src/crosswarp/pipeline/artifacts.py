"""What a build left in $CROSSWARP_OUT, and how its wheels are installed for a check."""

import zipfile
from pathlib import Path

import msgspec

from crosswarp.storage import copy_file, digest, file_digest, valid_utf8


class BadWheelError(ValueError):
    """A wheel can't be installed."""


class Artifacts(msgspec.Struct, frozen=True):
    """A build's output files."""

    folder: Path
    digests: dict[str, str]
    """The hash of each file, by its path in the folder."""

    @classmethod
    def read(cls, folder: Path) -> "Artifacts":
        """Hash the files in a folder. Raises ValueError for a symlink that points outside the folder."""
        digests = {}
        for name, path in folder_files(folder).items():
            if path.is_symlink() and not _stays_inside(path, folder):
                raise ValueError(f"{name} is a link to something outside $CROSSWARP_OUT; copy the file there instead")
            digests[name] = file_digest(path)
        return cls(folder, digests)

    @property
    def paths(self) -> list[Path]:
        return [self.folder / name for name in self.digests]

    def content(self) -> str:
        """Return one hash of all files. It ignores timestamps in wheels, so an identical rebuild reruns no check."""
        hashes = {}
        for name, file_hash in self.digests.items():
            hashes[valid_utf8(name)] = _wheel_content(self.folder / name) or file_hash
        return digest(hashes)

    def copy_to(self, folder: Path) -> "Artifacts":
        folder.mkdir(parents=True, exist_ok=True)
        for name in self.digests:
            copy_file(self.folder / name, folder / name)
        return Artifacts(folder, self.digests)


def folder_files(folder: Path, prefix: str = "") -> dict[str, Path]:
    """List the files and links below a folder, by their relative path with `prefix` in front."""
    files = {}
    for path in sorted(folder.rglob("*")):
        if path.is_symlink() or path.is_file():
            files[prefix + str(path.relative_to(folder))] = path
    return files


def installed_files(artifacts: Artifacts, site: Path) -> dict[str, Path]:
    """Install the wheels into `site`. Return the files for a job's workspace: `site/` (installed) and `out/` (raw)."""
    for path in artifacts.paths:
        if path.suffix == ".whl":
            _install_wheel(path, site)
    # The path of the job's Python isn't known until the job starts, so the scripts' shebangs must use PATH.
    for script in folder_files(site / "bin").values():
        content = script.read_bytes()
        if content.startswith(b"#!python3"):
            script.write_bytes(b"#!/usr/bin/env " + content.removeprefix(b"#!"))
    return folder_files(site, "site/") | folder_files(artifacts.folder, "out/")


def _install_wheel(wheel: Path, site: Path) -> None:
    """Unpack a wheel as `pip install --no-deps --target` would."""
    import installer
    from installer.destinations import SchemeDictionaryDestination
    from installer.exceptions import InstallerError
    from installer.sources import WheelFile

    folders = {
        "purelib": str(site),
        "platlib": str(site),
        "data": str(site),
        "scripts": str(site / "bin"),
        "headers": str(site / "include"),
    }
    destination = SchemeDictionaryDestination(folders, "python3", script_kind="posix")
    try:
        with WheelFile.open(wheel) as source:
            installer.install(source, destination, additional_metadata={})
    except (InstallerError, zipfile.BadZipFile, ValueError, KeyError, FileExistsError) as error:
        raise BadWheelError(f"{wheel.name} can't be installed: {error}") from None


def _wheel_content(path: Path) -> str | None:
    """Hash a wheel by its members' names, modes and checksums. None if the file is no wheel."""
    if path.suffix != ".whl":
        return None
    members = []
    records = []
    try:
        with zipfile.ZipFile(path) as wheel:
            for member in sorted(wheel.infolist(), key=lambda member: member.filename):
                members.append((member.filename, member.external_attr, member.file_size, member.CRC))
                # A CRC is weak, but RECORD has the SHA-256 of every member.
                if member.filename.endswith(".dist-info/RECORD"):
                    records.append(wheel.read(member))
    except zipfile.BadZipFile:
        return None
    return digest(members, records)


def _stays_inside(link: Path, folder: Path) -> bool:
    # An absolute link would break as soon as the folder is copied, wherever it points now.
    if link.readlink().is_absolute() or not link.exists():
        return False
    return link.resolve().is_relative_to(folder.resolve())
