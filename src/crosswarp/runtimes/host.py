"""This machine as it is. Nothing is installed: what a step needs must be there."""

import os
import shlex
from collections.abc import Iterator
from functools import cached_property

from crosswarp.matrix.model import BUILD, Step, Variant
from crosswarp.runtimes.inheritance import INHERITED_HASH, inherited, with_hash
from crosswarp.runtimes.local import GPU_SETTINGS, LocalRuntime
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Environment, RuntimeName, Sandbox
from crosswarp.runtimes.recipe import requirements
from crosswarp.storage import digest

_TOOLCHAIN_SETTINGS = (
    *("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH", "PYTHONPATH"),
    *("CC", "CXX", "CUDA_HOME", "CUDA_PATH", "CUDAHOSTCXX", "ROCM_PATH", "HIP_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"),
    *("PYENV_ROOT", "PYENV_VERSION", "SSL_CERT_FILE"),
)
# Searched without any variable naming them. Installing a library or its headers changes these.
_SYSTEM_FILES = ("/etc/ld.so.cache", "/usr/include", "/usr/local/include", "/usr/local/lib")


class HostRuntime(LocalRuntime):
    name = RuntimeName.HOST
    unchanging = False

    @cached_property
    def _inherited(self) -> dict[str, str]:
        # Steps get a HOME of their own, which would hide what `pip install --user` put in the real one.
        user_packages = os.environ.get("PYTHONUSERBASE") or os.path.expanduser("~/.local")  # noqa: PTH111
        variables = {"PYTHONUSERBASE": user_packages, **inherited(*_TOOLCHAIN_SETTINGS, *GPU_SETTINGS)}
        return with_hash(variables, _SYSTEM_FILES)

    def _install(self, variant: Variant, step: Step, log: Log) -> Sandbox:
        identity = digest(os.uname().nodename, self._inherited[INHERITED_HASH])
        return Sandbox(Environment(runtime=self.name, id=identity), self._inherited)

    def _problems(self, variant: Variant, step: Step, environment: Environment) -> Iterator[str]:
        from packaging.requirements import Requirement
        from packaging.utils import canonicalize_name

        yield from super()._problems(variant, step, environment)
        installed = {canonicalize_name(name): version for name, version in environment.packages.items()}
        build, check = requirements(variant, step)
        missing = []
        for item in map(Requirement, build if step.name == BUILD else check):
            version = installed.get(canonicalize_name(item.name))
            applies = not item.marker or item.marker.evaluate({"python_version": environment.python.rpartition(".")[0]})
            if applies and not (version and item.specifier.contains(version, prereleases=True)):
                missing.append(str(item))
        if missing:
            yield f"the host runtime installs nothing; run `python3 -m pip install {shlex.join(missing)}`"
        torch = installed.get(canonicalize_name("torch"), "")
        if variant.torch and not f"{torch.partition('+')[0]}.".startswith(f"{variant.torch}."):
            yield f"{variant.name} needs torch {variant.torch}, and this machine has {torch or 'none'}"
