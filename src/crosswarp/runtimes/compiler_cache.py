"""Lets a build reuse object files, by sending its compiler commands through inside/compile.py."""

from msgspec.structs import replace

from crosswarp.inside import SCRIPTS
from crosswarp.runtimes.model import Environment, Job
from crosswarp.storage import cache_dir, cache_limit, digest


def with_compiler_cache(job: Job, environment: Environment) -> Job:
    """Give a job the script, its settings and the cache's folder. workspace.py then points the build tools at it."""
    # The ids are left out: an image that another runner built from the same packages should get hits too.
    versions = replace(environment, id="", image=None)
    toolchain_key = digest(versions, job.variables.get("CROSSWARP_VARIANT"))[:16]
    mebibytes = cache_limit() >> 20
    return replace(
        job,
        files={**job.files, "tools/compile.py": SCRIPTS / "compile.py"},
        variables={
            **job.variables,
            "CROSSWARP_COMPILER_KEY": toolchain_key,
            "CROSSWARP_COMPILER_CACHE_SIZE": f"{mebibytes}Mi",
        },
        compiler_cache=cache_dir("compiler"),
    )
