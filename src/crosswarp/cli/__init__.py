"""The `crosswarp` command. Each module of commands/ parses its arguments, calls the package, and prints."""

import errno
import importlib
import os
import signal
import sys

import click

from crosswarp.cli import commands
from crosswarp.cli.verbosity import VERBOSE_OPTION
from crosswarp.errors import CrosswarpError, Exit
from crosswarp.runtimes.interrupts import interruptible

# A shell reports a program that a signal killed as this, plus the signal's number.
_KILLED_BY_SIGNAL = 128


class LazyGroup(click.Group):
    """Finds its commands in commands/, and imports only the one that was asked for, to keep start-up short."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        import pkgutil

        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"{commands.__name__}.{cmd_name}")
        command: click.Command = module.command
        # Added here, so that no command can forget it. click may ask for a command more than once.
        if VERBOSE_OPTION not in command.params:
            command.params.append(VERBOSE_OPTION)
        if ctx.resilient_parsing:  # the shell is asking how to complete a word
            from crosswarp.cli.completion import offer_names

            offer_names(command)
        return command

    def invoke(self, ctx: click.Context) -> object:
        """Run the command. After Ctrl-C or a closed pipe click would exit 1, which here means that a step failed."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(_KILLED_BY_SIGNAL + signal.SIGINT)
        except BrokenPipeError:
            _discard_further_output()
            ctx.exit(_KILLED_BY_SIGNAL + signal.SIGPIPE)


def _discard_further_output() -> None:
    """Point both streams at /dev/null. Python flushes them as it ends, and would complain of the closed pipe."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, sys.stdout.fileno())
    os.dup2(nowhere, sys.stderr.fileno())


@click.group(
    cls=LazyGroup,
    params=[VERBOSE_OPTION],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="crosswarp")
def group() -> None:
    """Keep a GPU extension working across CUDA and ROCm versions."""


def main() -> None:
    """Run the command line, and turn each expected error into one line and an exit code."""
    try:
        with interruptible():
            group(prog_name="crosswarp")
    except CrosswarpError as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(error.exit_code)
    except OSError as error:
        message = f"error: {error}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            message += ". Free some space: `crosswarp clean` empties the cache, and CROSSWARP_CACHE_DIR moves it"
        click.echo(message, err=True)
        sys.exit(Exit.UNAVAILABLE)
