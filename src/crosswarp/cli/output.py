"""The `--format` option, and the JSON that every command can print."""

from collections.abc import Callable
from typing import Any, TypeVar

import click
import msgspec

CommandFunction = TypeVar("CommandFunction", bound=Callable[..., Any])
"""A command's function, which an option's decorator takes and returns."""

SCHEMA = 1
"""The version of the JSON output."""


def format_option(*more_formats: str) -> Callable[[CommandFunction], CommandFunction]:
    """Make a `--format` option that takes `text`, `json` and `more_formats`."""
    choice = click.Choice(["text", "json", *more_formats])
    return click.option("--format", "output_format", type=choice, default="text", help="How to write the result.")


def print_json(**fields: object) -> None:
    """Print one JSON object with these fields and the schema's version."""
    click.echo(msgspec.json.encode({"schema": SCHEMA, **fields}))
