"""Questions that toolchains.toml answers."""

from functools import cache

from crosswarp.backends.model import Arch, Backend
from crosswarp.backends.tables import tables
from crosswarp.versions import Range, Version


@cache
def releases(backend: Backend) -> tuple[Version, ...]:
    """Every release of the toolkit that we know of, oldest first."""
    return tuple(map(Version.parse, backend.table["releases"]))


def is_newer_than_tables(backend: Backend, version: Version) -> bool:
    return version.release > releases(backend)[-1]


@cache
def arch_releases(backend: Backend) -> dict[Arch, Range]:
    """Every arch that we know of, in order, with the releases that compile it."""
    table = {Arch(name): Range.parse(text) for text, names in backend.table["archs"].items() for name in names}
    return dict(sorted(table.items(), key=lambda item: (item[0].number, item[0].name)))


@cache
def archs(backend: Backend, version: Version) -> tuple[Arch, ...]:
    return tuple(arch for arch, versions in arch_releases(backend).items() if version in versions)


def default_arch(backend: Backend) -> Arch:
    return Arch(backend.table["default-arch"])


def usual_release(backend: Backend) -> Version:
    return Version.parse(backend.table["usual"])


@cache
def torch_releases() -> tuple[Version, ...]:
    return tuple(map(Version.parse, tables()["torch"]))


def torch_toolkits(torch: Version, backend: Backend) -> tuple[Version, ...] | None:
    """The toolkit versions that this torch is published for; None where the tables don't say."""
    row = tables()["torch"].get(str(torch.release))
    return tuple(map(Version.parse, row[backend.name])) if row and backend.name in row else None


def torch_python(torch: Version) -> str | None:
    """Its newest Python, where that is older than our default."""
    python: str | None = tables()["torch"].get(str(torch.release), {}).get("python")
    return python
