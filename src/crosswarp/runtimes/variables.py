"""The variables that tell a step which variant it runs for."""

from crosswarp.matrix.model import Variant


def variant_variables(variant: Variant) -> dict[str, str]:
    """Give crosswarp's own variables, the backend's, and those of `env`. Of two with one name, the later wins.

    An export holds a hash of these, so a new variable would make older exports stale.
    """
    return {
        "CROSSWARP_VARIANT": variant.name,
        "CROSSWARP_BACKEND": variant.backend.name,
        "CROSSWARP_VERSION": str(variant.version or ""),
        "CROSSWARP_ARCHS": ";".join(map(str, variant.archs)),
        **variant.backend.variables(variant.archs),
        **variant.env,
    }
