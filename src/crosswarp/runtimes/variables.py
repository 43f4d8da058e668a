"""The environment variables that tell a step which variant it runs for."""

from crosswarp.matrix.model import Variant


def variant_variables(variant: Variant) -> dict[str, str]:
    """Merge crosswarp's own variables, the backend's, and the matrix's `env`. On a name clash, the later one wins.

    An export (a build saved for checks on another machine) stores a hash of these variables, so adding one would
    invalidate existing exports.
    """
    return {
        "CROSSWARP_VARIANT": variant.name,
        "CROSSWARP_BACKEND": variant.backend.name,
        "CROSSWARP_VERSION": str(variant.version or ""),
        "CROSSWARP_ARCHS": ";".join(map(str, variant.archs)),
        **variant.backend.variables(variant.archs),
        **variant.env,
    }
