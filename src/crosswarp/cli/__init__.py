"""The `crosswarp` command."""

import errno
import importlib
import os
import signal
import sys

import click

from crosswarp.cli import commands
from crosswarp.errors import CrosswarpError, Exit
from crosswarp.runtimes.interrupts import interruptible


class LazyGroup(click.Group):
    """Imports only the command that was asked for, to keep start-up short."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        import pkgutil

        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        if ctx.resilient_parsing:
            from crosswarp.cli.completion import offer_names

            offer_names(command)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit 1, which means a failure
            click.echo("interrupted", err=True)
            ctx.exit(128 + signal.SIGINT)
        except BrokenPipeError:  # likewise
            for stream in (sys.stdout, sys.stderr):  # or Python would try to flush them again as it ends
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            ctx.exit(128 + signal.SIGPIPE)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="crosswarp")
def group() -> None:
    """Keep a GPU extension working across CUDA and ROCm versions."""


def main() -> None:
    try:
        with interruptible():
            group(prog_name="crosswarp")
    except CrosswarpError as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(error.exit_code)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        advice = ". Free some space: `crosswarp clean` empties the cache, and CROSSWARP_CACHE_DIR moves it"
        click.echo(f"error: {error}{advice * full}", err=True)
        sys.exit(Exit.UNAVAILABLE)
