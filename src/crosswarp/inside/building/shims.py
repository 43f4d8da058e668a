"""Puts the launcher in front of every compiler that a build may call, with no change to the project.

Builds find a compiler in four ways, and each leads to a *shim*, a script that calls the launcher:

- By name: the shims' folder comes first on PATH.
- Through CC or CXX: these name a shim.
- As `$CUDA_HOME/bin/nvcc`: that variable names a *mirror* of the toolkit, made of links, with a shim in it.
- CMake, wherever it found one: CMAKE_<LANG>_COMPILER_LAUNCHER is the launcher itself.

The launcher turns all these paths back into the real ones, so the compilers never see them.
"""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from contextlib import suppress

from crosswarp.inside.building.commands import is_driver
from crosswarp.inside.building.settings import LAUNCHER, TOOLS, BuildSettings

# The toolkit's mirror lies at the toolkit's own path below this, since scripts use its name and its neighbours.
_MIRROR_ROOT = os.path.join(TOOLS, "root")
# `-IS` keeps the build's PYTHONPATH and site-packages from affecting the launcher.
_START_LAUNCHER = f"import sys; sys.path.insert(0, {TOOLS!r}); import crosswarp.inside.building.launcher as m; m.main()"


def install(settings: BuildSettings) -> BuildSettings:
    """Write the shims, change this process's variables to use them, and add to the settings where they lead."""
    _write_script(LAUNCHER, [sys.executable, "-IS", "-c", _START_LAUNCHER])
    for language in settings.cmake_languages:
        os.environ[f"CMAKE_{language}_COMPILER_LAUNCHER"] = LAUNCHER
    if not settings.ccache:  # the launcher then only starts the compiler, so there is no point in shims
        return settings

    home = _toolkit_home(settings)
    # In the mirror, because scripts take the folder two levels above `which nvcc` for the toolkit.
    shims = f"{_MIRROR_ROOT}{home}/shims"
    real_paths = {os.path.join(shims, name): path for name, path in _compilers_on_path().items()}
    # A project that called ccache itself would get stale objects, and hide compiles from the tracer.
    real_paths[os.path.join(shims, "ccache")] = settings.ccache
    for variable in ("CC", "CXX"):
        path = os.environ.get(variable, "")
        if os.path.isabs(path) and os.path.isfile(path) and is_driver(path):
            os.environ[variable] = os.path.join(TOOLS, variable, os.path.basename(path))
            real_paths[os.environ[variable]] = path
    for shim, path in real_paths.items():
        _write_script(shim, [LAUNCHER, path])

    if home:
        _mirror_toolkit(home, shims, settings)
        real_paths.update({shims: f"{home}/bin", _MIRROR_ROOT: ""})
    os.environ["PATH"] = f"{shims}:{os.environ['PATH']}"
    # The longest come first, so that a shim is replaced before the folder that holds it, and `gcc-12` before `gcc`.
    return settings._replace(shims=shims, real_paths=dict(sorted(real_paths.items(), key=lambda item: -len(item[0]))))


def _compilers_on_path() -> dict[str, str]:
    """Find the compiler that each name stands for. ccache's own stand-ins for compilers are passed over."""
    found: dict[str, str] = {}
    for folder in os.environ["PATH"].split(":"):
        if not os.path.isabs(folder) or not os.path.isdir(folder) or not os.access(folder, os.R_OK):
            continue
        for name in filter(is_driver, os.listdir(folder)):
            path = os.path.join(folder, name)
            if shutil.which(path) and os.path.basename(os.path.realpath(path)) != "ccache":
                found.setdefault(name, path)
    return found


def _toolkit_home(settings: BuildSettings) -> str:
    """Give the toolkit's folder, or an empty string if there is none to mirror."""
    if not settings.home_variables:
        return ""
    home = os.environ.get(settings.home_variables[0], "")
    if not os.path.isabs(home) or not os.path.isfile(os.path.join(home, "bin", settings.compiler)):
        return ""
    return os.path.normpath(home).removesuffix("/")


def _mirror_toolkit(home: str, shims: str, settings: BuildSettings) -> None:
    """Fill the mirror, and point the toolkit's variables at it."""
    programs = f"{home}/bin"
    _write_script(f"{_MIRROR_ROOT}{programs}/{settings.compiler}", [LAUNCHER, f"{programs}/{settings.compiler}"])
    folder = programs
    while folder != "/":
        with suppress(PermissionError):  # a folder above the toolkit may not be ours to list
            _link_entries(folder, os.listdir(folder), _MIRROR_ROOT + folder)
        folder = os.path.dirname(folder)
    # Scripts also look for tools beside `which nvcc`. /usr/bin is left out, as it holds all other programs too.
    if os.path.realpath(home) != "/usr":
        _link_entries(programs, [name for name in os.listdir(programs) if _is_found_in(programs, name)], shims)
    for variable in settings.home_variables:
        if os.path.normpath(os.environ.get(variable, "")) == home:
            os.environ[variable] = _MIRROR_ROOT + home


def _is_found_in(folder: str, name: str) -> bool:
    path = shutil.which(name)
    return path is not None and os.path.samefile(os.path.dirname(path), folder)


def _link_entries(folder: str, names: list[str], target: str) -> None:
    for name in names:
        if not os.path.lexists(os.path.join(target, name)):
            os.symlink(os.path.join(folder, name), os.path.join(target, name))


def _write_script(path: str, command: list[str]) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w", errors="surrogateescape") as stream:
        stream.write(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    os.chmod(path, 0o755)
