"""What a local runtime takes from the caller's environment, and a hash of it for the keys of steps and object files."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from crosswarp.sources.stamps import stamp
from crosswarp.storage import digest

INHERITED_HASH = "CROSSWARP_INHERITED"
"""The variable that takes the hash to inside/compile.py."""

# Lists of folders. A header or a module may lie at any depth in its folder; a program or a library only at the top.
_TREES = ("CPATH", "PYTHONPATH")
_FOLDERS = ("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "PKG_CONFIG_PATH")
_PREFIXES = ("CMAKE_PREFIX_PATH", "CUDA_HOME", "CUDA_PATH", "ROCM_PATH", "HIP_PATH")
_COMMANDS = ("CC", "CXX", "CUDAHOSTCXX")


def inherited(*names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def with_hash(variables: Mapping[str, str], searched: Iterable[str] = ()) -> dict[str, str]:
    """Add a hash of the variables, the files that they lead to, and the places that are `searched` without them.

    Only the hash is ever stored, since a value may be a secret.
    """
    values = {name: os.fsencode(value) for name, value in variables.items()}
    named_files = {name: list(_stamps(name, value)) for name, value in variables.items()}
    searched_files = [stamp(path, deep=False) for path in searched]
    return {**variables, INHERITED_HASH: digest(values, named_files, searched_files)}


def _stamps(name: str, value: str) -> Iterator[str]:
    if name in _COMMANDS:
        for word in value.split():  # as in `ccache gcc`
            program = shutil.which(word)
            if program:
                yield stamp(program)
    for folder in map(Path, dict.fromkeys(value.split(os.pathsep))):
        if not folder.is_absolute():  # it lies in the step's own copy of its inputs
            continue
        if name in _TREES or name in _FOLDERS:
            yield stamp(folder, deep=name in _TREES)
        elif name in _PREFIXES:
            yield stamp(folder / "include")
            for inner in (".", "bin", "lib", "lib64"):
                yield stamp(folder / inner, deep=False)
