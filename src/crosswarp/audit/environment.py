"""Finds out which symbols an environment provides, and which torch it has.

Whether `import mypkg._C` will work depends on libraries that exist only in the variant's environment. So `ask` runs
inside/loader_probe.py (the *probe*) there. It loads libraries such as libcudart.so.12, looks up the given symbols, and
prints what it found as JSON.
"""

import shlex
import subprocess
from collections.abc import Callable, Collection, Iterable

import msgspec

from crosswarp import verbose
from crosswarp.backends import Backend, gpu_backends
from crosswarp.errors import UnavailableError
from crosswarp.inside import SCRIPTS
from crosswarp.inside.loader_probe import MARK

Probe = Callable[[str], str]
"""Runs a script with the environment's Python, and returns what it printed."""

_MAX_CHARACTERS_SHOWN = 1000


class Torch(msgspec.Struct, frozen=True):
    """The torch that an environment has."""

    version: str
    toolkits: dict[str, str]
    """The attributes of `torch.version` that name a toolkit, such as `{"cuda": "12.8"}`. A CPU build has none."""
    cxx11_abi: bool

    def toolkit_version(self, backend: Backend) -> str | None:
        """Give the version of the backend's toolkit that torch is built for. None if it is not built for it."""
        if not backend.torch_attribute:
            return None
        return self.toolkits.get(backend.torch_attribute)


class LoaderEnvironment(msgspec.Struct, frozen=True):
    """The probe's answer. Its sets hold only symbols that it was asked about."""

    python: str
    """Python's version, as in a module's name: `311`."""
    torch: Torch | None
    process: frozenset[str]
    """The global symbols of a Python process with torch imported. Any library can use them without linking."""
    libraries: dict[str, frozenset[str]]
    """The symbols that each library provides. One that could not be loaded is left out."""

    def symbols_with(self, library_names: Iterable[str]) -> set[str]:
        """Return the symbols that are available to a library which links the named libraries."""
        symbols = set(self.process)
        for name in library_names:
            symbols.update(self.libraries.get(name, ()))
        return symbols


def ask(probe: Probe, libraries: Collection[str], symbols: Collection[str], *, torch: bool) -> LoaderEnvironment:
    """Look for the symbols in these libraries and in the process. With `torch`, import and describe torch first."""
    request = {
        "libraries": sorted(libraries),
        "symbols": sorted(symbols),
        "torch": torch,
        "torch_attributes": [backend.torch_attribute for backend in gpu_backends() if backend.torch_attribute],
        "home_variables": [backend.compiler.home_variable for backend in gpu_backends() if backend.compiler],
    }
    source = (SCRIPTS / "loader_probe.py").read_text(encoding="utf-8")
    request_json = msgspec.json.encode(request).decode()
    # The script is the probe's source, plus a call of its `answer` function. `!a` writes an ASCII string literal.
    output = probe(f"{source}\nanswer({request_json!a})\n")

    # The answer is the rest of the line after MARK, because torch and the libraries may print to stdout too.
    _, _, after_mark = output.rpartition(MARK)
    answer, _, _ = after_mark.partition("\n")
    try:
        return msgspec.json.decode(answer, type=LoaderEnvironment)
    except msgspec.DecodeError:
        shown = output.strip()[-_MAX_CHARACTERS_SHOWN:] or "no output"
        raise UnavailableError(f"the audit's probe did not run: {shown}") from None


def probe_with(python: str) -> Probe:
    """Make a probe that uses an interpreter on this machine."""

    def probe(script: str) -> str:
        command = [python, "-"]
        verbose.say(shlex.join(command))
        process = subprocess.run(command, input=script.encode(), capture_output=True, check=False)
        return (process.stdout + process.stderr).decode(errors="replace")

    return probe
