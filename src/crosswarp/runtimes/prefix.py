"""Builds with no container engine, by installing tools from conda-forge into folders of the cache.

Such a folder is a prefix. A step uses up to three: one for gcc, one for the toolkit, and one for Python with the
step's packages. Each is named by the hash of what goes into it, so variants with the same needs share a prefix.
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
from crosswarp.inside.wrap_compiler import wrap
from crosswarp.masking import redact
from crosswarp.matrix.model import Step, Variant
from crosswarp.runtimes import inheritance
from crosswarp.runtimes.local import LocalRuntime
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Environment, RuntimeName, Sandbox
from crosswarp.runtimes.recipe import gcc_version, recipe, toolchain
from crosswarp.storage import cache_dir, digest, file_digest, remove_tree, replacing

_CONDA_INSTALLER = SCRIPTS / "conda_install.py"
_READY_FILE = "ready"
"""The file that lists a prefix's packages. It is written last, so a prefix without it is incomplete."""
# Builds link against an old glibc, so that their binaries load even if this machine's glibc is old.
_OLD_GLIBC_SPEC = "sysroot_linux-64=2.17"


class PrefixRuntime(LocalRuntime):
    """The runtime that uses conda prefixes."""

    name = RuntimeName.PREFIX
    # Characters that break an unquoted path in a shell command. conda-forge's gcc uses its own path without quotes.
    bad_path_pattern = r"""[\s:;,'"`$%&|<>()\\]"""

    @cached_property
    def _inherited_variables(self) -> dict[str, str]:
        """The variables that jobs inherit from the user's shell, plus one with their hash, for the environment's id."""
        names = ["LD_LIBRARY_PATH", "SSL_CERT_FILE", "PIP_CERT", *inheritance.device_variables()]
        return inheritance.with_hash(inheritance.from_environ(*names))

    def _install(self, variant: Variant, step: Step, log: Log) -> Sandbox:
        step_recipe = recipe(variant, step)
        variables = dict(self._inherited_variables)
        # As in a container, a step's own `pip install` goes to its HOME, so the cached prefix is never modified.
        variables["PIP_USER"] = "1"
        library_folders = []

        gcc_specs = (f"gxx={gcc_version(variant)}", "binutils", "make", _OLD_GLIBC_SPEC)
        compiler_prefixes = [self._ensure_prefix(gcc_specs, log)]
        backend = variant.backend
        if backend.compiler:
            toolkit_prefix = self._ensure_prefix(backend.conda_packages(toolchain(variant, step)), log)
            if backend.known_compiler:
                with FileLock(toolkit_prefix.with_suffix(".lock")):
                    wrap(toolkit_prefix / backend.conda_home / "bin" / backend.compiler.name)
            compiler_prefixes.append(toolkit_prefix)
            variables[backend.compiler.home_variable] = str(toolkit_prefix / backend.conda_home)
            library_folders.append(str(toolkit_prefix / backend.conda_libraries))
        python_prefix = self._ensure_prefix(
            step_recipe.conda_specs, log, step_recipe.requirements_texts, compiler_prefixes
        )

        prefixes = [python_prefix, *compiler_prefixes]
        if "LD_LIBRARY_PATH" in self._inherited_variables:
            library_folders.append(self._inherited_variables["LD_LIBRARY_PATH"])
        variables["LD_LIBRARY_PATH"] = ":".join(library_folders)
        variables["PATH"] = _search_path(prefixes)

        package_lists = [(prefix / _READY_FILE).read_text() for prefix in prefixes]
        environment_id = digest(package_lists, variables[inheritance.INHERITED_HASH_VARIABLE])
        return Sandbox(Environment(runtime=self.name, id=environment_id), variables)

    def _ensure_prefix(
        self,
        specs: Sequence[str],
        log: Log,
        requirements_texts: Sequence[str] = (),
        compiler_prefixes: Sequence[Path] = (),
    ) -> Path:
        """Return the prefix with these conda packages (`specs`) and pip requirements, creating it if needed.

        Each of `requirements_texts` is the content of one requirements file; they are installed in order.
        `compiler_prefixes` go on pip's PATH, for packages that it has to build from source.
        """
        prefix = cache_dir("prefixes") / digest(specs, requirements_texts, file_digest(_CONDA_INSTALLER))[:16]
        if (prefix / _READY_FILE).exists():
            return prefix
        log.say(f"crosswarp: waiting for the prefix with {' '.join(specs)}")
        with FileLock(prefix.with_suffix(".lock")):
            if (prefix / _READY_FILE).exists():  # another process or thread created it while this one waited
                return prefix
            remove_tree(prefix)  # an interrupted install may have left files behind
            if requirements_texts:
                # Install the last requirements file into a copy of the prefix that has all the earlier ones.
                parent = self._ensure_prefix(specs, log, requirements_texts[:-1], compiler_prefixes)
                log.say(f"crosswarp: copying the prefix {parent}")
                _copy_with_hard_links(parent, prefix)
                self._pip_install(prefix, requirements_texts[-1], compiler_prefixes, log)
            else:
                self._conda_install(prefix, specs, compiler_prefixes, log)
            _mark_ready(prefix)
        return prefix

    def _conda_install(self, prefix: Path, specs: Sequence[str], compiler_prefixes: Sequence[Path], log: Log) -> None:
        variables = _installer_variables([prefix, *compiler_prefixes])
        # crosswarp's own Python runs the installer, and may need PYTHONPATH to find its dependencies.
        variables |= inheritance.from_environ("PYTHONPATH")
        command = [sys.executable, str(_CONDA_INSTALLER), str(cache_dir("conda")), str(prefix), *specs]
        self._run_installer(" ".join(specs), command, variables, log)

    def _pip_install(self, prefix: Path, requirements: str, compiler_prefixes: Sequence[Path], log: Log) -> None:
        variables = _installer_variables([prefix, *compiler_prefixes])
        variables["PYTHONNOUSERSITE"] = "1"  # otherwise pip would skip packages that the user has in ~/.local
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
    """Give conda or pip the user's variables, such as proxies, except PYTHON*, which could select other packages."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    variables["PATH"] = _search_path(prefixes)
    variables["PIP_USER"] = "0"  # install into the prefix, whatever the user's pip configuration says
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


def _copy_with_hard_links(parent: Path, prefix: Path) -> None:
    """Copy a prefix using hard links, so that large packages such as torch are stored only once.

    This is safe because pip replaces a file instead of editing it, so the parent's copy never changes.
    """

    def link(source: str, target: str) -> None:
        # The copy must not look finished until its last requirements file is installed.
        if Path(source) != parent / _READY_FILE:
            os.link(source, target)

    shutil.copytree(parent, prefix, symlinks=True, copy_function=link)

    # A script such as bin/pytest has the parent's Python in its shebang line, so point it at the copy's.
    for program in (prefix / "bin").iterdir():
        if program.is_symlink() or not program.is_file():
            continue
        content = program.read_bytes()
        if content.startswith(b"#!"):
            with replacing(program) as new_program:
                new_program.write_bytes(content.replace(os.fsencode(parent), os.fsencode(prefix)))
                shutil.copymode(program, new_program)


def _mark_ready(prefix: Path) -> None:
    """Write the ready file. It lists the metadata files of conda and pip packages, whose names include versions."""
    records = [*prefix.glob("conda-meta/*.json"), *prefix.glob("lib/python3*/site-packages/*.dist-info")]
    names = sorted(record.name for record in records)
    with replacing(prefix / _READY_FILE) as ready:
        ready.write_text("\n".join(names))
