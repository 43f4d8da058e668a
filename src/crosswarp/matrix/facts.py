"""Questions that toolchains.toml answers."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from crosswarp.matrix.archs import Arch, Backend
from crosswarp.matrix.versions import Range, Version


@cache
def _tables() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("toolchains.toml").read_text(encoding="utf-8"))


@cache
def releases(backend: Backend) -> tuple[Version, ...]:
    """Every release of the toolkit that we know of, oldest first."""
    return tuple(map(Version.parse, _tables()[backend]["releases"]))


def is_newer_than_tables(backend: Backend, version: Version) -> bool:
    return version.release > releases(backend)[-1]


@cache
def arch_releases(backend: Backend) -> dict[Arch, Range]:
    """Every arch that we know of, in order, with the releases that compile it."""
    table = {Arch(name): Range.parse(text) for text, names in _tables()[backend]["archs"].items() for name in names}
    return dict(sorted(table.items(), key=lambda item: (item[0].number, item[0].name)))


@cache
def archs(backend: Backend, version: Version) -> tuple[Arch, ...]:
    return tuple(arch for arch, versions in arch_releases(backend).items() if version in versions)


def default_arch(backend: Backend) -> Arch:
    return Arch(_tables()[backend]["default-arch"])


def usual_release(backend: Backend) -> Version:
    return Version.parse(_tables()[backend]["usual"])


@cache
def newest_gcc(cuda: Version) -> int:
    return next(int(gcc) for text, gcc in _tables()["cuda"]["newest-gcc"].items() if cuda in Range.parse(text))


@cache
def torch_releases() -> tuple[Version, ...]:
    return tuple(map(Version.parse, _tables()["torch"]))


def torch_toolkits(torch: Version, backend: Backend) -> tuple[Version, ...] | None:
    """The toolkit versions that this torch is published for; None where the tables don't say."""
    row = _tables()["torch"].get(str(torch.release))
    return tuple(map(Version.parse, row[backend])) if row else None


def torch_python(torch: Version) -> str | None:
    """Its newest Python, where that is older than our default."""
    python: str | None = _tables()["torch"].get(str(torch.release), {}).get("python")
    return python


def plain_torch_cuda(torch: Version) -> Version | None:
    """The CUDA version of the build in the default package index."""
    newest = min(torch.release, torch_releases()[-1])
    row = _tables()["torch"].get(str(newest))
    return Version.parse(row["plain"]) if row else None
