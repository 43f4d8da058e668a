"""Words what `unavailable-name` finds."""

from crosswarp.catalog import names
from crosswarp.catalog.changes import LABELS
from crosswarp.catalog.names import Name, NameKind, Product
from crosswarp.preprocessor import Code
from crosswarp.rules.availability.gaps import Gap, version_guard
from crosswarp.rules.availability.lines import Shortfall
from crosswarp.rules.availability.products import BACKEND_OF
from crosswarp.versions import Version, releases_text
from crosswarp.words import count


def name_gap(
    code: Code, offset: int, name: Name, shortfall: Shortfall, refusing: tuple[Version, ...], arguments: int | None
) -> Gap:
    """Describe a use that the releases in `refusing` don't take, for lack of the name or for its `arguments`."""
    backend = BACKEND_OF.get(name.product)
    label = LABELS[name.product]
    supported = [release for target in shortfall.lacking if (release := target.toolkit or target.torch)]
    taking = [release for release in name.having if release not in refusing]
    which = releases_text(label, supported, names.releases(name.product))

    subject = f"<{name.name}>" if name.kind is NameKind.HEADER else f"`{name.name}`"
    replacement = None
    if arguments is not None:
        message = f"{subject} doesn't take {count(arguments, 'argument')} in {which}, which you support"
        replacement = _other_counts(name, supported[0])
    elif taking and taking[-1] < supported[0]:
        removed_in = min(release for release in refusing if release > taking[-1])
        message = f"{subject} was removed in {label} {removed_in}, which you support"
        if removed_in not in supported:
            message = f"{subject} was removed in {label} {removed_in}, and you support {which}"
        if name.replacement:
            replacement = f"use `{name.replacement}`"
    elif taking and taking[0] > supported[-1]:
        message = f"{subject} needs {label} {taking[0]}, and this line is compiled on {which}, which you support"
    else:
        message = f"{subject} is not in {which}, which you support"

    is_driver = name.product is Product.CUDA and name.header == "cuda.h"
    return Gap(
        line=code.source.line_at(offset),
        source=code.quote(offset, offset),
        message=message,
        lacking=shortfall.lacking,
        replacement=replacement,
        guard=version_guard(backend, taking, {*refusing, *name.lacking}, "CUDA_VERSION" if is_driver else None),
        doubt=shortfall.doubt,
    )


def _other_counts(name: Name, release: Version) -> str | None:
    for arity in name.arities:
        if release in arity.releases and arity.counts:
            return f"pass {' or '.join(map(str, sorted(arity.counts)))} there"
    return None
