"""What all the stations of a line share."""

from dataclasses import dataclass
from pathlib import Path

from edged.background import BlockingWork
from edged.pictures.shared import SharedPixels
from edged.stations.interface import Outputs
from edged.storage.journal import Journal
from edged.workers.models import Models


@dataclass(frozen=True)
class Services:
    outputs: Outputs
    journal: Journal
    models: Models
    shared: SharedPixels
    recipe_disk: BlockingWork
    """Stores chosen recipes, in order."""
    state_dir: Path
    picture_folders: tuple[Path, ...]
    """Where the daemon itself writes pictures, which a watched folder may contain."""
