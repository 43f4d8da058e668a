"""Says which of the caller's variables a local runtime passes to its jobs, and hashes what they lead to.

A job on this machine can read files outside its inputs, such as the headers under $CPATH. The hash goes into the keys
of steps and of object files, so that a change to one of those files runs the step again.
"""

import os
import shutil
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from pathlib import Path

from crosswarp.backends import BACKENDS
from crosswarp.sources.stamps import stamp
from crosswarp.storage import digest

HASH_VARIABLE = "CROSSWARP_INHERITED"
"""The variable that takes the hash to inside/compile.py."""


class VariableKind(Enum):
    """What a variable's value names."""

    COMMAND = auto()
    """A command line, such as `ccache gcc`."""
    FOLDERS = auto()
    """Folders with programs or libraries, which count only at the top of each."""
    TREES = auto()
    """Folders with headers or modules, which count at any depth."""
    PREFIXES = auto()
    """Folders that have their own include/, bin/ and lib/."""


def tool_variables() -> dict[str, VariableKind]:
    """List the variables through which builds find compilers, libraries and headers, with what each one names."""
    kinds = {
        "CC": VariableKind.COMMAND,
        "CXX": VariableKind.COMMAND,
        "PATH": VariableKind.FOLDERS,
        "LD_LIBRARY_PATH": VariableKind.FOLDERS,
        "LIBRARY_PATH": VariableKind.FOLDERS,
        "PKG_CONFIG_PATH": VariableKind.FOLDERS,
        "CPATH": VariableKind.TREES,
        "PYTHONPATH": VariableKind.TREES,
        "CMAKE_PREFIX_PATH": VariableKind.PREFIXES,
        "CONDA_PREFIX": VariableKind.PREFIXES,
        "VIRTUAL_ENV": VariableKind.PREFIXES,
    }
    for backend in BACKENDS.values():
        compiler = backend.compiler
        if compiler is None:
            continue
        for name in (compiler.home_variable, *compiler.other_home_variables):
            kinds[name] = VariableKind.PREFIXES
        for name in compiler.command_variables:
            kinds[name] = VariableKind.COMMAND
    return kinds


def device_variables() -> list[str]:
    """List the variables with which the caller may have chosen among the machine's GPUs."""
    names: list[str] = []
    for backend in BACKENDS.values():
        names += backend.device_variables
    return names


def from_caller(*names: str) -> dict[str, str]:
    """Give those of these variables that are set in this process."""
    return {name: os.environ[name] for name in names if name in os.environ}


def with_hash(variables: Mapping[str, str], searched: Iterable[str] = ()) -> dict[str, str]:
    """Add a hash of the variables, the files that they lead to, and the places that are `searched` without them.

    Only the hash is ever stored, since a value may be a secret.
    """
    kinds = tool_variables()
    values = {}
    named_files = {}
    for name, value in variables.items():
        values[name] = os.fsencode(value)  # it need not be UTF-8
        named_files[name] = _stamps(kinds.get(name), value)
    searched_files = [stamp(path, deep=False) for path in searched]
    return {**variables, HASH_VARIABLE: digest(values, named_files, searched_files)}


def _stamps(kind: VariableKind | None, value: str) -> list[str]:
    """Stamp the files that a variable's value leads to."""
    stamps = []
    if kind is VariableKind.COMMAND:
        for word in value.split():
            program = shutil.which(word)
            if program:
                stamps.append(stamp(program))
    elif kind is VariableKind.FOLDERS:
        stamps = [stamp(folder, deep=False) for folder in _absolute_folders(value)]
    elif kind is VariableKind.TREES:
        stamps = [stamp(folder) for folder in _absolute_folders(value)]
    elif kind is VariableKind.PREFIXES:
        for prefix in _absolute_folders(value):
            for name in ("include", "lib/cmake", "lib64/cmake", "share/cmake", "lib/pkgconfig"):
                stamps.append(stamp(prefix / name))
            for name in (".", "bin", "lib", "lib64"):
                stamps.append(stamp(prefix / name, deep=False))
    return stamps


def _absolute_folders(search_path: str) -> list[Path]:
    """Split a value like PATH's. A relative folder is left out: it lies in the step's own copy of its inputs."""
    folders = [Path(name) for name in dict.fromkeys(search_path.split(os.pathsep))]
    return [folder for folder in folders if folder.is_absolute()]
