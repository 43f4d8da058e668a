"""Toolchains from conda-forge, installed into the cache: builds with no container engine."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from crosswarp.errors import InfrastructureError
from crosswarp.matrix.archs import Backend
from crosswarp.matrix.model import Step, Variant
from crosswarp.runtimes.local import LocalRuntime, inherited
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import CONTAINERS, Environment, RuntimeName, Sandbox
from crosswarp.runtimes.recipe import cuda_specs, gcc_version, recipe
from crosswarp.storage import cache_dir, digest, file_digest, remove_tree

_INSTALLER = CONTAINERS / "conda_install.py"


class PrefixRuntime(LocalRuntime):
    name = RuntimeName.PREFIX

    def _install(self, variant: Variant, step: Step, log: Log) -> Sandbox:
        wanted = recipe(variant, step)
        # An old C library to link against, so that what is built loads on this machine whatever its age.
        gcc = self._prefix((f"gxx={gcc_version(variant)}", "binutils", "make", "sysroot_linux-64=2.17"), (), log)
        prefixes = [gcc]
        # As in a container, a step's own `pip install` goes to its HOME, and leaves the cached prefix alone.
        variables = {"PIP_USER": "1"}
        libraries = []
        if variant.backend is Backend.CUDA:
            prefixes.append(cuda := self._prefix(cuda_specs(variant), (), log))
            variables["CUDA_HOME"] = str(cuda / "home")
            libraries.append(str(cuda / "home/lib64"))
        prefixes.insert(0, self._prefix(wanted.python, wanted.layers, log, tools=prefixes))
        variables["PATH"] = _path(prefixes, os.defpath)
        variables["LD_LIBRARY_PATH"] = ":".join([*libraries, *inherited("LD_LIBRARY_PATH").values()])
        variables |= inherited("SSL_CERT_FILE", "PIP_CERT")
        contents = [(prefix / "ready").read_text() for prefix in prefixes]
        return Sandbox(Environment(runtime=self.name, id=digest(contents)), variables)

    def _prefix(self, specs: Sequence[str], layers: Sequence[str], log: Log, tools: Sequence[Path] = ()) -> Path:
        """A prefix counts only once it holds `ready`: one that was cut short is made again."""
        prefix = cache_dir("prefixes") / digest(specs, layers, file_digest(_INSTALLER))[:16]
        with FileLock(prefix.with_suffix(".lock")):
            if (prefix / "ready").exists():
                return prefix
            remove_tree(prefix)
            variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
            variables |= {"PATH": _path([prefix, *tools], os.defpath), "PYTHONNOUSERSITE": "1", "PIP_USER": "0"}
            if index := os.environ.get("CROSSWARP_INDEX_URL"):
                variables["PIP_INDEX_URL"] = index
            if bundle := os.environ.get("CROSSWARP_CA_BUNDLE"):
                variables |= dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT"), str(Path(bundle).absolute()))

            def install(what: str, *arguments: str | Path, **more: str) -> None:
                log.say(f"crosswarp: installing {what}")
                if self._execute(arguments, self.scratch, variables | more, log).code:
                    raise InfrastructureError(f"could not install {what}: {' '.join(log.last_lines(2))}")

            conda: list[str | Path] = [sys.executable, _INSTALLER, cache_dir("conda"), prefix, *specs]
            install(" ".join(specs), *conda, **inherited("PYTHONPATH"), PYTHONNOUSERSITE="")
            for layer in layers:
                (listing := prefix / "requirements.txt").write_text(layer)
                pip = (prefix / "bin/python", "-m", "pip", "install", "--root-user-action=ignore", "--no-input")
                install(" ".join(layer.split()), *pip, "-r", listing)
            patterns = ("conda-meta/*.json", "lib/python3*/site-packages/*.dist-info")
            (prefix / "ready").write_text("\n".join(sorted(p.name for glob in patterns for p in prefix.glob(glob))))
        return prefix


def _path(prefixes: Sequence[Path], rest: str) -> str:
    return ":".join([*(str(prefix / "bin") for prefix in prefixes), rest])
