"""Shell completion of the names that matrix.yaml gives."""

from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem

from crosswarp.errors import CrosswarpError
from crosswarp.matrix.load import find_matrix
from crosswarp.matrix.model import Variant

_NAMES: dict[str, Callable[[Variant], Iterable[str]]] = {
    "name": lambda variant: [variant.name],
    "--variant": lambda variant: [variant.name],
    "--step": lambda variant: variant.step_names,
    "--tier": lambda variant: variant.tiers,
}


class _Name(click.types.StringParamType):
    def __init__(self, names: Callable[[Variant], Iterable[str]]) -> None:
        self.names = names

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        try:
            variants = find_matrix(ctx.params.get("matrix_path")).variants
        except CrosswarpError:
            return []
        names = dict.fromkeys(name for variant in variants for name in self.names(variant))
        return [CompletionItem(name) for name in names if name.startswith(incomplete)]


def offer_names(command: click.Command) -> None:
    for parameter in command.params:
        if names := _NAMES.get(parameter.opts[-1]):
            parameter.type = _Name(names)
