"""Lists the environment variables that host and prefix jobs inherit from the user, and hashes the files they name.

A job on this machine can read files outside its inputs, such as the headers under $CPATH. The hash goes into the
cache keys of steps and of object files, so that a change to one of those files runs the step again.
"""

import os
import shutil
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from pathlib import Path

from crosswarp.backends import BACKENDS
from crosswarp.sources.stamps import stamp
from crosswarp.storage import digest

INHERITED_HASH_VARIABLE = "CROSSWARP_INHERITED"
"""The variable that holds the hash. inside/building/object_key.py adds it to the cache key of each object file."""


class VariableKind(Enum):
    """What a variable's value refers to, which decides the files that are hashed for it."""

    COMMAND = auto()
    """A command line, such as `ccache gcc`."""
    FOLDERS = auto()
    """Folders with programs or libraries. Only their direct entries are hashed."""
    TREES = auto()
    """Folders with headers or modules. They are hashed recursively."""
    PREFIXES = auto()
    """Installation prefixes: folders with their own include/, bin/ and lib/."""


def tool_variables() -> dict[str, VariableKind]:
    """Map each variable through which builds find compilers, libraries and headers to its kind."""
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
    """List the variables that select GPUs, such as CUDA_VISIBLE_DEVICES."""
    names: list[str] = []
    for backend in BACKENDS.values():
        names += backend.device_variables
    return names


def from_environ(*names: str) -> dict[str, str]:
    """Copy the named variables from this process's environment, skipping any that aren't set."""
    return {name: os.environ[name] for name in names if name in os.environ}


def with_hash(variables: Mapping[str, str], extra_paths: Iterable[str] = ()) -> dict[str, str]:
    """Add INHERITED_HASH_VARIABLE: a hash of the variables' values, the files they name, and `extra_paths`.

    Only the hash is ever stored, since a value may be a secret.
    """
    kinds = tool_variables()
    values = {}
    stamps_by_variable = {}
    for name, value in variables.items():
        values[name] = os.fsencode(value)  # as bytes, because the value may not be valid UTF-8
        stamps_by_variable[name] = _stamps(kinds.get(name), value)
    extra_stamps = [stamp(path, deep=False) for path in extra_paths]
    return {**variables, INHERITED_HASH_VARIABLE: digest(values, stamps_by_variable, extra_stamps)}


def _stamps(kind: VariableKind | None, value: str) -> list[str]:
    """Give a stamp (a hash of sizes and times, not of contents) for each path that a variable's value refers to."""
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
            # Headers and package descriptions are hashed recursively; for binaries, direct entries are enough.
            for name in ("include", "lib/cmake", "lib64/cmake", "share/cmake", "lib/pkgconfig"):
                stamps.append(stamp(prefix / name))
            for name in (".", "bin", "lib", "lib64"):
                stamps.append(stamp(prefix / name, deep=False))
    return stamps


def _absolute_folders(search_path: str) -> list[Path]:
    """Split a PATH-like value. Relative folders are skipped, because they point into the step's own inputs."""
    folders = [Path(name) for name in dict.fromkeys(search_path.split(os.pathsep))]
    return [folder for folder in folders if folder.is_absolute()]
