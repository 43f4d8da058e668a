"""What every command's output shares."""

from collections.abc import Callable
from typing import Any, TypeVar

import click
import msgspec

F = TypeVar("F", bound=Callable[..., Any])
SCHEMA = 1


def format_option(*others: str) -> Callable[[F], F]:
    choice = click.Choice(["text", "json", *others])
    return click.option("--format", "output_format", type=choice, default="text", help="How to write the result.")


def print_json(**fields: object) -> None:
    click.echo(msgspec.json.encode({"schema": SCHEMA, **fields}))
