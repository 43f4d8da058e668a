"""The `--verbose` option, which goes before a command, after one, or after `--` under nox."""

import click


def _enable(context: click.Context, option: click.Parameter, is_given: bool) -> None:
    if is_given:
        from crosswarp import verbose  # imported late, to keep `crosswarp --version` fast

        verbose.enable()


# It has no short form, because -v names a variant.
VERBOSE_OPTION = click.Option(
    ["--verbose"],
    is_flag=True,
    expose_value=False,
    callback=_enable,
    help="Show the commands and requests that are made, and why a step is not taken from the cache.",
)
