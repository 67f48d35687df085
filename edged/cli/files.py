"""`edged files`"""

import shutil
from pathlib import Path

import click

import edged
from edged.errors import BadInput

FOLDERS = ("configs", "systemd")


@click.command(epilog="Example: edged files edged-setup")
@click.argument("folder", type=click.Path(path_type=Path))
def files(folder: Path) -> None:
    """Copy the example configurations, dashboard, alert rules and systemd unit into FOLDER."""
    package = Path(edged.__file__).parent
    # A wheel carries them inside the package; a checkout has them beside it.
    source = package / "shipped" if (package / "shipped").is_dir() else package.parent
    if taken := [folder / name for name in FOLDERS if (folder / name).exists()]:
        raise BadInput(f"{taken[0]} exists already; choose a new folder")
    for name in FOLDERS:
        for path in sorted(shutil.copytree(source / name, folder / name).iterdir()):
            click.echo(path)
