"""The `edged` command. Each subcommand is imported only when it is used."""

import io
import sys
from importlib import import_module
from importlib.metadata import entry_points

import click

from edged.errors import EdgedError
from edged.memory import reuse_large_blocks

BUILT_IN = ("bench", "capture", "check", "evidence", "files", "report", "run", "score", "threshold")
PLUGINS = "edged.commands"


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*BUILT_IN, *entry_points(group=PLUGINS).names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command: click.Command | None = None
        if cmd_name in BUILT_IN:
            command = getattr(import_module(f"edged.cli.{cmd_name}"), cmd_name)
        elif plugins := entry_points(group=PLUGINS, name=cmd_name):
            command = plugins[cmd_name].load()
        return command


@click.group(cls=Commands, epilog="Example: edged demo", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="edged")
def edged() -> None:
    """Visual inspection for production lines."""


def main() -> None:
    reuse_large_blocks()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not be valid text
    try:
        edged(prog_name="edged")
    except (EdgedError, OSError) as error:
        click.echo(f"edged: {error}", err=True)
        sys.exit(getattr(error, "exit_status", 1))
    except MemoryError:
        sys.exit("edged: out of memory")
