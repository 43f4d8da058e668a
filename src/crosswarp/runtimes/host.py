"""Runs jobs with the tools of this machine. Nothing is installed: what a step needs must already be there."""

import os
import shlex
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from crosswarp.errors import UnavailableError
from crosswarp.matrix.model import BUILD, Step, Variant
from crosswarp.runtimes import inheritance
from crosswarp.runtimes.base import ProbedTools
from crosswarp.runtimes.local import LocalRuntime
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Environment, RuntimeName, Sandbox
from crosswarp.runtimes.recipe import build_requirements, check_requirements
from crosswarp.sources.stamps import stamp
from crosswarp.storage import digest

# What Python needs besides the variables that lead to compilers and libraries.
_PYTHON_VARIABLES = ("PYENV_ROOT", "PYENV_VERSION", "SSL_CERT_FILE")
# Tools search these without any variable naming them. Installing a library or its headers changes them.
_SYSTEM_PATHS = ("/etc/ld.so.cache", "/usr/include", "/usr/local/include", "/usr/local/lib")


class HostRuntime(LocalRuntime):
    """The runtime that uses this machine as it is."""

    name = RuntimeName.HOST
    can_cache_probes = False

    @cached_property
    def _inherited(self) -> dict[str, str]:
        """The caller's variables that every job gets, with their hash."""
        variables = inheritance.from_caller(
            *inheritance.tool_variables(), *inheritance.device_variables(), *_PYTHON_VARIABLES
        )
        # Steps get a HOME of their own, which would hide what `pip install --user` put in the real one.
        variables["PYTHONUSERBASE"] = os.environ.get("PYTHONUSERBASE") or os.path.expanduser("~/.local")  # noqa: PTH111
        return inheritance.with_hash(variables, _SYSTEM_PATHS)

    def _install(self, variant: Variant, step: Step, log: Log) -> Sandbox:
        identity = digest(os.uname().nodename, self._inherited[inheritance.HASH_VARIABLE])
        return Sandbox(Environment(runtime=self.name, id=identity), self._inherited)

    def _changeable_files(self, tools: ProbedTools) -> list[str]:
        # A package can be installed again under the same version, which changes its folder in site-packages.
        stamps = [stamp(folder, deep=False) for folder in tools.site_packages]
        here = Path.cwd()
        for folder, code in tools.editable_installs.items():
            # The project's own editable install is hidden from checks, and must not make every edit rebuild it.
            if not here.is_relative_to(folder) and not Path(folder).is_relative_to(here):
                stamps.append(code)
        return stamps

    def _check(self, variant: Variant, step: Step, environment: Environment) -> None:
        """Refuse a machine that lacks the step's Python packages too, which another runtime would have installed."""
        super()._check(variant, step, environment)

        if step.name == BUILD:
            requirements = build_requirements(variant)
        else:
            requirements = check_requirements(variant, step)
        missing = _unmet(requirements, environment)
        if missing:
            command = f"python3 -m pip install {shlex.join(missing)}"
            raise UnavailableError(f"the host runtime installs nothing; run `{command}`")

        if variant.torch:
            installed = _installed_version("torch", environment) or "none"
            numbers = installed.partition("+")[0]  # without a mark such as +cu124
            if numbers != str(variant.torch) and not numbers.startswith(f"{variant.torch}."):
                raise UnavailableError(f"{variant.name} needs torch {variant.torch}, and this machine has {installed}")


def _unmet(requirements: Iterable[str], environment: Environment) -> list[str]:
    """List the requirements that apply to an environment and that its packages don't meet."""
    python_release = environment.python.rpartition(".")[0]  # 3.12 of 3.12.4
    unmet = []
    for text in requirements:
        from packaging.requirements import Requirement  # slow to import, and many steps require nothing

        requirement = Requirement(text)
        if requirement.marker and not requirement.marker.evaluate({"python_version": python_release}):
            continue
        version = _installed_version(requirement.name, environment)
        if not version or not requirement.specifier.contains(version, prereleases=True):
            unmet.append(str(requirement))
    return unmet


def _installed_version(package: str, environment: Environment) -> str | None:
    """Look a package up, however its name is spelt: `Foo_Bar` is `foo-bar`."""
    from packaging.utils import canonicalize_name

    versions = {canonicalize_name(name): version for name, version in environment.packages.items()}
    return versions.get(canonicalize_name(package))
