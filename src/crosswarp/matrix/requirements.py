"""Reads what a variant's Python requirements say about torch."""

import re
from collections.abc import Iterable

from crosswarp.errors import UsageError
from crosswarp.matrix.model import Variant
from crosswarp.versions import ANY, Range

DEFAULT_PYTHON = "3.12"

# The values with which a requirement's environment marker, such as `; sys_platform == "darwin"`, is evaluated.
_MARKER_ENVIRONMENT = {"sys_platform": "linux", "platform_system": "Linux", "python_version": DEFAULT_PYTHON}
# Matches the part of a version specifier that `Range` can parse: `>=2.1.0` in `>=2.1.0a0`.
_PLAIN_CLAUSE = re.compile(r"[<>~!]?=?=?\d+(\.\d+){0,2}(\.\*)?")


def build_requirements(variant: Variant) -> tuple[str, ...]:
    """List the Python packages of the build. Every check gets them too."""
    if variant.build is None:
        return variant.requires.build
    return variant.requires.build + variant.build.requires


def torch_range(texts: Iterable[str]) -> Range | None:
    """Give the torch versions that these requirements allow on Linux, or None if none of them asks for torch."""
    is_required = False
    clauses = []
    for text in texts:
        if "torch" not in text.lower():  # skip the slow import of `packaging` in the usual case
            continue
        from packaging.requirements import Requirement

        requirement = Requirement(text)
        if requirement.name.lower() != "torch":
            continue
        if requirement.marker and not requirement.marker.evaluate(_MARKER_ENVIRONMENT):
            continue
        is_required = True
        for specifier in requirement.specifier:
            clause = _PLAIN_CLAUSE.match(str(specifier))
            if clause and clause[0] not in clauses:
                clauses.append(clause[0])

    if not is_required:
        return None
    if not clauses:
        return ANY
    all_clauses = ",".join(clauses)
    try:
        return Range.parse(all_clauses)
    except ValueError:
        raise UsageError(f"no torch is {all_clauses}; make the row's `torch` and `requires` agree") from None
