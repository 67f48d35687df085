"""python -m benchmarks DATA [NAME...]

DATA holds the sets that docs/benchmarks.md names. With no names, this measures speed and whatever
has no cached result yet. Then it writes each section of docs/benchmarks.md that it has the results for.
"""

import sys
from importlib import import_module
from pathlib import Path

from benchmarks.common import load, save

MEASUREMENTS = {
    "stacker": "stacker_accuracy",
    "detection": "detection",
    "thorough": "detection",
    "few": "detection",
    "teaching": "teaching",
    "changes": "detection",
    "misfiled": "detection",
    "trays": "trays",
    "lengths": "lengths",
    "geometry": "geometry",
    "paper": "geometry",
    "health": "image_health",
    "peer_accuracy": "speed",
    "speed": "speed",
    "large_frames": "large_frames",
    "daemon": "daemon_cost",
    "whole_part": "whole_part",
    "live_page": "live_page",
    "faults": "faults.run",
    "soak": "soaking",
    "scale": "scaling",
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= {*MEASUREMENTS, "page"}:
        sys.exit(f"{__doc__}\nNames: {', '.join(MEASUREMENTS)}, or `page` to measure nothing.")
    asked = sys.argv[2:] or [name for name in MEASUREMENTS if name == "speed" or load(name) is None]
    names = [name for name in asked if name != "page"]
    for name in names:
        print(f"Measuring: {name}", flush=True)
        save(name, getattr(import_module(f"benchmarks.{MEASUREMENTS[name]}"), name)(Path(sys.argv[1]).resolve()))
    import_module("benchmarks.page").write_page(names)
