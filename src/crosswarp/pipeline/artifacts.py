"""What a build left in $CROSSWARP_OUT."""

import zipfile
from contextlib import suppress
from pathlib import Path

import msgspec

from crosswarp.storage import copy_file, digest, file_digest, storable


class Artifacts(msgspec.Struct, frozen=True):
    folder: Path
    digests: dict[str, str]

    @classmethod
    def read(cls, folder: Path) -> "Artifacts":
        """Raises ValueError for a link that leads out of the folder."""
        digests = {}
        for name, path in folder_files(folder).items():
            if path.is_symlink() and (path.readlink().is_absolute() or not _stays_inside(path, folder)):
                raise ValueError(f"{name} is a link to something outside $CROSSWARP_OUT; copy the file there instead")
            digests[name] = file_digest(path)
        return cls(folder, digests)

    @property
    def paths(self) -> list[Path]:
        return [self.folder / name for name in self.digests]

    def content(self) -> str:
        """A hash that leaves out the dates inside wheels: a rebuild that changed nothing invalidates no check."""
        return digest(
            {storable(name): _wheel_content(self.folder / name) or value for name, value in self.digests.items()}
        )

    def copy_to(self, folder: Path) -> "Artifacts":
        folder.mkdir(parents=True, exist_ok=True)
        for name in self.digests:
            copy_file(self.folder / name, folder / name)
        return Artifacts(folder, self.digests)


def _wheel_content(path: Path) -> str | None:
    if path.suffix == ".whl":
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as wheel:
            members = sorted((item.filename, item.external_attr, item.file_size, item.CRC) for item in wheel.infolist())
            return digest(members, [wheel.read(name) for name, *_ in members if name.endswith(".dist-info/RECORD")])
    return None


def _stays_inside(link: Path, folder: Path) -> bool:
    return link.exists() and link.resolve().is_relative_to(folder.resolve())


def folder_files(folder: Path, prefix: str = "") -> dict[str, Path]:
    paths = sorted(path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return {prefix + str(path.relative_to(folder)): path for path in paths}


def installed_files(artifacts: Artifacts, site: Path) -> dict[str, Path]:
    """Install the wheels into `site`, and list the build as a job takes it. Raises ValueError for a broken wheel."""
    install_wheels(artifacts, site)
    return folder_files(site, "site/") | folder_files(artifacts.folder, "out/")


def install_wheels(artifacts: Artifacts, site: Path) -> None:
    """Unpacks the wheels as `pip install --no-deps --target` would. Raises ValueError for a broken one."""
    import installer
    from installer.destinations import SchemeDictionaryDestination
    from installer.exceptions import InstallerError
    from installer.sources import WheelFile

    folders = {"purelib": site, "platlib": site, "data": site, "scripts": site / "bin", "headers": site / "include"}
    destination = SchemeDictionaryDestination(
        {scheme: str(folder) for scheme, folder in folders.items()}, "python3", script_kind="posix"
    )
    for wheel in artifacts.paths:
        if wheel.suffix == ".whl":
            try:
                with WheelFile.open(wheel) as source:
                    installer.install(source, destination, {})
            except (InstallerError, zipfile.BadZipFile, ValueError, KeyError, FileExistsError) as error:
                raise ValueError(f"{wheel.name} can't be installed: {error}") from None
    # Python's path isn't known until the job starts, and a shebang can't search for it.
    for script in folder_files(folders["scripts"]).values():
        if (content := script.read_bytes()).startswith(b"#!python3"):
            script.write_bytes(b"#!/usr/bin/env " + content[2:])
