"""Lets a build reuse object files, by sending its compiler commands through inside/compile.py."""

from msgspec.structs import replace

from crosswarp.inside import SCRIPTS
from crosswarp.runtimes.model import Environment, Job
from crosswarp.storage import cache_dir, cache_limit, digest


def with_compiler_cache(job: Job, environment: Environment) -> Job:
    """Add compile.py, its settings and the cache's folder to a job. workspace.py makes the build tools call it."""
    # The ids are left out of the cache key, so that an image built elsewhere from the same packages also gets hits.
    environment_without_ids = replace(environment, id="", image=None)
    toolchain_key = digest(environment_without_ids, job.variables.get("CROSSWARP_VARIANT"))[:16]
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
