"""Shell completion of the names that matrix.yaml gives: variants, steps and tiers."""

from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem

from crosswarp.errors import CrosswarpError
from crosswarp.matrix.load import find_matrix
from crosswarp.matrix.model import Variant

_NameGetter = Callable[[Variant], Iterable[str]]

# For each parameter, the names that one variant offers. `name` is the argument of `crosswarp shell`.
_NAMES_FOR_PARAMETER: dict[str, _NameGetter] = {
    "name": lambda variant: [variant.name],
    "--variant": lambda variant: [variant.name],
    "--step": lambda variant: variant.step_names,
    "--tier": lambda variant: variant.tiers,
}


class _NameFromMatrix(click.types.StringParamType):
    """A string that completes to the names in matrix.yaml."""

    def __init__(self, names_of: _NameGetter) -> None:
        self.names_of = names_of

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        try:
            matrix = find_matrix(ctx.params.get("matrix_path"))
        except (
            CrosswarpError
        ):  # stay silent, because an error would be printed in the middle of the user's command line
            return []
        names = []
        for variant in matrix.variants:
            for name in self.names_of(variant):
                if name.startswith(incomplete) and name not in names:
                    names.append(name)
        return [CompletionItem(name) for name in names]


def offer_names(command: click.Command) -> None:
    """Turn on completion for a command's variant, step and tier parameters."""
    for parameter in command.params:
        long_form = parameter.opts[-1]
        if long_form in _NAMES_FOR_PARAMETER:
            parameter.type = _NameFromMatrix(_NAMES_FOR_PARAMETER[long_form])
