"""Sends a build's compiler commands through inside/compile.py."""

from msgspec.structs import replace

from crosswarp.inside import SCRIPTS
from crosswarp.runtimes.model import Environment, Job
from crosswarp.storage import cache_dir, cache_limit, digest


def with_compiler_cache(job: Job, environment: Environment) -> Job:
    # Not the environment's id: an image that another runner built from the same packages should get hits too.
    toolchain = digest(replace(environment, id="", image=None), job.variables.get("CROSSWARP_VARIANT"))
    settings = {"CROSSWARP_COMPILER_KEY": toolchain[:16], "CROSSWARP_COMPILER_CACHE_SIZE": f"{cache_limit() >> 20}Mi"}
    return replace(
        job,
        files={**job.files, "tools/compile.py": SCRIPTS / "compile.py"},
        variables={**job.variables, **settings},
        compiler_cache=cache_dir("compiler"),
    )
