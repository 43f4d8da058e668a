"""What the environment that will load a build provides."""

from collections.abc import Callable, Collection

import msgspec

from crosswarp.errors import UnavailableError
from crosswarp.inside import SCRIPTS
from crosswarp.inside.loader_probe import MARK

Probe = Callable[[str], str]
"""Runs a script with the environment's Python, and returns what it printed."""


class Torch(msgspec.Struct, frozen=True):
    version: str
    cuda: str | None
    hip: str | None
    cxx11_abi: bool


class LoaderEnvironment(msgspec.Struct, frozen=True):
    python: str
    """As in a module's name: `311`."""
    torch: Torch | None
    process: frozenset[str]
    """Of the symbols that were asked about, those that Python and torch put within every library's reach."""
    libraries: dict[str, frozenset[str]]
    """Those that each library provides; one that could not be loaded is left out."""


def ask(probe: Probe, libraries: Collection[str], symbols: Collection[str], *, torch: bool) -> LoaderEnvironment:
    request = msgspec.json.encode({"libraries": sorted(libraries), "symbols": sorted(symbols), "torch": torch})
    source = (SCRIPTS / "loader_probe.py").read_text(encoding="utf-8")
    output = probe(f"{source}\nanswer({request.decode()!a})\n")
    try:
        return msgspec.json.decode(output.rpartition(MARK)[2].partition("\n")[0], type=LoaderEnvironment)
    except msgspec.DecodeError:
        raise UnavailableError(f"the audit's probe did not run: {output.strip()[-1000:] or 'no output'}") from None
