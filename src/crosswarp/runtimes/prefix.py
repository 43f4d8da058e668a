"""Builds with no container engine, by installing tools from conda-forge into folders of the cache.

Such a folder is a prefix. A step uses up to three: one for gcc, one for the toolkit, and one for Python with the
step's packages. Each is named by the hash of what goes into it, so variants share those that they have in common.
"""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from crosswarp import settings, verbose
from crosswarp.errors import InfrastructureError
from crosswarp.inside import SCRIPTS
from crosswarp.masking import redact
from crosswarp.matrix.model import Step, Variant
from crosswarp.runtimes import inheritance
from crosswarp.runtimes.local import LocalRuntime
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Environment, RuntimeName, Sandbox
from crosswarp.runtimes.recipe import gcc_version, recipe, toolchain
from crosswarp.storage import cache_dir, digest, file_digest, remove_tree, replacing

_CONDA_INSTALLER = SCRIPTS / "conda_install.py"
_READY = "ready"
"""The file that lists a prefix's packages. It is written last, so a prefix without it was cut short."""
# An old C library to link against, so that what is built loads on this machine whatever its age.
_OLD_C_LIBRARY = "sysroot_linux-64=2.17"


class PrefixRuntime(LocalRuntime):
    """The runtime that uses conda prefixes."""

    name = RuntimeName.PREFIX
    # All that a shell treats specially: conda-forge's gcc passes its own path on without quotes.
    bad_path_character = r"""[\s:;,'"`$%&|<>()\\]"""

    @cached_property
    def _inherited(self) -> dict[str, str]:
        """The caller's variables that every job gets, with their hash."""
        names = ["LD_LIBRARY_PATH", "SSL_CERT_FILE", "PIP_CERT", *inheritance.device_variables()]
        return inheritance.with_hash(inheritance.from_caller(*names))

    def _install(self, variant: Variant, step: Step, log: Log) -> Sandbox:
        wanted = recipe(variant, step)
        variables = dict(self._inherited)
        # As in a container, a step's own `pip install` goes to its HOME, and leaves the cached prefix alone.
        variables["PIP_USER"] = "1"
        library_folders = []

        gcc_specs = (f"gxx={gcc_version(variant)}", "binutils", "make", _OLD_C_LIBRARY)
        compilers = [self._prefix(gcc_specs, log)]
        backend = variant.backend
        if backend.compiler:
            toolkit = self._prefix(backend.conda_packages(toolchain(variant, step)), log)
            compilers.append(toolkit)
            variables[backend.compiler.home_variable] = str(toolkit / backend.conda_home)
            library_folders.append(str(toolkit / backend.conda_libraries))
        python = self._prefix(wanted.python, log, wanted.layers, compilers)

        prefixes = [python, *compilers]
        if "LD_LIBRARY_PATH" in self._inherited:
            library_folders.append(self._inherited["LD_LIBRARY_PATH"])
        variables["LD_LIBRARY_PATH"] = ":".join(library_folders)
        variables["PATH"] = _search_path(prefixes)

        package_lists = [(prefix / _READY).read_text() for prefix in prefixes]
        identity = digest(package_lists, variables[inheritance.HASH_VARIABLE])
        return Sandbox(Environment(runtime=self.name, id=identity), variables)

    def _prefix(
        self, specs: Sequence[str], log: Log, layers: Sequence[str] = (), compilers: Sequence[Path] = ()
    ) -> Path:
        """Give a prefix with these conda packages and then these requirements files, making it if need be.

        pip gets the prefixes in `compilers` on its PATH, for packages that it has to build.
        """
        prefix = cache_dir("prefixes") / digest(specs, layers, file_digest(_CONDA_INSTALLER))[:16]
        if (prefix / _READY).exists():
            return prefix
        log.say(f"crosswarp: waiting for the prefix with {' '.join(specs)}")
        with FileLock(prefix.with_suffix(".lock")):
            if (prefix / _READY).exists():  # whoever held the lock has made it
                return prefix
            remove_tree(prefix)
            if layers:
                # As with an image, the last layer is added to a copy of the prefix that has the others.
                parent = self._prefix(specs, log, layers[:-1], compilers)
                log.say(f"crosswarp: copying the prefix {parent}")
                _clone(parent, prefix)
                self._pip_install(prefix, layers[-1], compilers, log)
            else:
                self._conda_install(prefix, specs, compilers, log)
            _mark_ready(prefix)
        return prefix

    def _conda_install(self, prefix: Path, specs: Sequence[str], compilers: Sequence[Path], log: Log) -> None:
        variables = _installer_variables([prefix, *compilers])
        # crosswarp's own Python runs the installer, and must find its packages where it found them for us.
        variables |= inheritance.from_caller("PYTHONPATH")
        command = [sys.executable, str(_CONDA_INSTALLER), str(cache_dir("conda")), str(prefix), *specs]
        self._run_installer(" ".join(specs), command, variables, log)

    def _pip_install(self, prefix: Path, requirements: str, compilers: Sequence[Path], log: Log) -> None:
        variables = _installer_variables([prefix, *compilers])
        variables["PYTHONNOUSERSITE"] = "1"  # or pip would take the caller's own packages as installed
        requirements_file = prefix / "requirements.txt"
        requirements_file.write_text(requirements)
        command = [str(prefix / "bin/python"), "-m", "pip", "install", "-r", str(requirements_file)]
        command += ["--root-user-action=ignore", "--no-input", "--no-cache-dir"]
        self._run_installer(" ".join(requirements.split()), command, variables, log)
        requirements_file.unlink()

    def _run_installer(self, packages: str, command: list[str], variables: dict[str, str], log: Log) -> None:
        verbose.say(f"installing {packages}: {shlex.join(command)}")
        log.say(f"crosswarp: installing {packages}")
        outcome = self._processes.run(command, self.scratch, variables, log)
        if outcome.code != 0:
            raise InfrastructureError(f"could not install {redact(packages)}: {' '.join(log.last_lines(2))}")


def _installer_variables(prefixes: Sequence[Path]) -> dict[str, str]:
    """Give an installer the caller's variables, such as proxies, but none that would lead it to another Python."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    variables["PATH"] = _search_path(prefixes)
    variables["PIP_USER"] = "0"
    index_url = settings.index_url()
    if index_url:
        variables["PIP_INDEX_URL"] = index_url
    ca_bundle = settings.ca_bundle()
    if ca_bundle:
        variables["SSL_CERT_FILE"] = str(ca_bundle)
        variables["PIP_CERT"] = str(ca_bundle)
    return variables


def _search_path(prefixes: Sequence[Path]) -> str:
    """Make a PATH with the programs of these prefixes, and then the system's."""
    folders = [str(prefix / "bin") for prefix in prefixes]
    return ":".join([*folders, os.defpath])


def _clone(parent: Path, prefix: Path) -> None:
    """Copy a prefix by hard links, so that prefixes share one torch. pip replaces files, and never writes into one."""

    def link(source: str, target: str) -> None:
        if Path(source) != parent / _READY:
            os.link(source, target)

    shutil.copytree(parent, prefix, symlinks=True, copy_function=link)

    # A script such as bin/pytest names its own prefix's Python in its first line.
    for program in (prefix / "bin").iterdir():
        if program.is_symlink() or not program.is_file():
            continue
        content = program.read_bytes()
        if content.startswith(b"#!"):
            with replacing(program) as new_program:
                new_program.write_bytes(content.replace(os.fsencode(parent), os.fsencode(prefix)))
                shutil.copymode(program, new_program)


def _mark_ready(prefix: Path) -> None:
    """List the prefix's conda and Python packages, by file names that hold their versions."""
    records = [*prefix.glob("conda-meta/*.json"), *prefix.glob("lib/python3*/site-packages/*.dist-info")]
    names = sorted(record.name for record in records)
    with replacing(prefix / _READY) as ready:
        ready.write_text("\n".join(names))
