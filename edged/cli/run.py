"""`edged run`"""

from pathlib import Path

import click

from edged.daemon.logs import set_up_logging
from edged.daemon.service import serve


@click.command(epilog="Example: edged run /etc/edged/line.toml")
@click.argument("config", type=click.Path(path_type=Path))
def run(config: Path) -> None:
    """Run the line that CONFIG describes. SIGHUP reloads it; SIGTERM stops it."""
    set_up_logging()
    serve(config)
