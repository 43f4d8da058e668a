"""Toolchains from conda-forge, installed into the cache: builds with no container engine."""

import os
import shutil
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from crosswarp.backends import CUDA
from crosswarp.errors import InfrastructureError
from crosswarp.inside import SCRIPTS
from crosswarp.masking import redact
from crosswarp.matrix.model import Step, Variant
from crosswarp.runtimes.inheritance import INHERITED_HASH, inherited, with_hash
from crosswarp.runtimes.local import GPU_SETTINGS, LocalRuntime
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Environment, RuntimeName, Sandbox
from crosswarp.runtimes.recipe import cuda_specs, gcc_version, recipe
from crosswarp.storage import cache_dir, digest, file_digest, remove_tree, replacing

_INSTALLER = SCRIPTS / "conda_install.py"
_READY = "ready"


class PrefixRuntime(LocalRuntime):
    name = RuntimeName.PREFIX
    unfit = r"""[\s:;,'"`$%&|<>()\\]"""  # conda-forge's gcc passes its own path on without quotes

    @cached_property
    def _inherited(self) -> dict[str, str]:
        return with_hash(inherited("LD_LIBRARY_PATH", "SSL_CERT_FILE", "PIP_CERT", *GPU_SETTINGS))

    def _install(self, variant: Variant, step: Step, log: Log) -> Sandbox:
        wanted = recipe(variant, step)
        # An old C library to link against, so that what is built loads on this machine whatever its age.
        gcc = self._prefix((f"gxx={gcc_version(variant)}", "binutils", "make", "sysroot_linux-64=2.17"), (), log)
        prefixes = [gcc]
        # As in a container, a step's own `pip install` goes to its HOME, and leaves the cached prefix alone.
        variables = {**self._inherited, "PIP_USER": "1"}
        libraries = []
        if variant.backend is CUDA:
            prefixes.append(cuda := self._prefix(cuda_specs(variant), (), log))
            variables["CUDA_HOME"] = str(cuda / "home")
            libraries.append(str(cuda / "home/lib64"))
        prefixes.insert(0, self._prefix(wanted.python, wanted.layers, log, tools=prefixes))
        variables["PATH"] = _path(prefixes, os.defpath)
        variables["LD_LIBRARY_PATH"] = ":".join([*libraries, *inherited("LD_LIBRARY_PATH").values()])
        contents = [(prefix / _READY).read_text() for prefix in prefixes]
        return Sandbox(Environment(runtime=self.name, id=digest(contents, variables[INHERITED_HASH])), variables)

    def _prefix(self, specs: Sequence[str], layers: Sequence[str], log: Log, tools: Sequence[Path] = ()) -> Path:
        """A prefix counts only once it holds `ready`: one that was cut short is made again."""
        prefix = cache_dir("prefixes") / digest(specs, layers, file_digest(_INSTALLER))[:16]
        with FileLock(prefix.with_suffix(".lock")):
            if (prefix / _READY).exists():
                return prefix
            remove_tree(prefix)
            parent = self._prefix(specs, layers[:-1], log, tools) if layers else None
            variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
            variables |= {"PATH": _path([prefix, *tools], os.defpath), "PYTHONNOUSERSITE": "1", "PIP_USER": "0"}
            if index := os.environ.get("CROSSWARP_INDEX_URL"):
                variables["PIP_INDEX_URL"] = index
            if bundle := os.environ.get("CROSSWARP_CA_BUNDLE"):
                variables |= dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT"), str(Path(bundle).absolute()))

            def install(what: str, *arguments: str | Path, **more: str) -> None:
                log.say(f"crosswarp: installing {what}")
                if self._execute(arguments, self.scratch, variables | more, log).code:
                    raise InfrastructureError(f"could not install {redact(what)}: {' '.join(log.last_lines(2))}")

            if parent:
                _clone(parent, prefix)
                (listing := prefix / "requirements.txt").write_text(layers[-1])
                pip = (prefix / "bin/python", "-m", "pip", "install", "--root-user-action=ignore", "--no-input")
                install(" ".join(layers[-1].split()), *pip, "--no-cache-dir", "-r", listing)
                listing.unlink()
            else:
                conda: list[str | Path] = [sys.executable, _INSTALLER, cache_dir("conda"), prefix, *specs]
                install(" ".join(specs), *conda, **inherited("PYTHONPATH"), PYTHONNOUSERSITE="")
            patterns = ("conda-meta/*.json", "lib/python3*/site-packages/*.dist-info")
            with replacing(prefix / _READY) as ready:
                ready.write_text("\n".join(sorted(path.name for glob in patterns for path in prefix.glob(glob))))
        return prefix


def _clone(parent: Path, prefix: Path) -> None:
    """By hard links, so that prefixes share one torch, as images do. pip replaces a file, and never writes into it."""

    def link(source: str, target: str) -> None:
        if Path(source) != parent / _READY:
            os.link(source, target)

    shutil.copytree(parent, prefix, symlinks=True, copy_function=link)
    for script in (prefix / "bin").iterdir():
        if not script.is_symlink() and script.is_file() and (content := script.read_bytes()).startswith(b"#!"):
            with replacing(script) as moved:
                moved.write_bytes(content.replace(os.fsencode(parent), os.fsencode(prefix)))
                shutil.copymode(script, moved)


def _path(prefixes: Sequence[Path], rest: str) -> str:
    return ":".join([*(str(prefix / "bin") for prefix in prefixes), rest])
