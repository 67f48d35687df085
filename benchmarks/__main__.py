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
    "changes": "detection",
    "misfiled": "detection",
    "geometry": "geometry",
    "paper": "geometry",
    "health": "image_health",
    "peer_accuracy": "speed",
    "speed": "speed",
    "daemon": "daemon_cost",
    "faults": "fault_injection",
    "soak": "soaking",
    "scale": "scaling",
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= {*MEASUREMENTS, "page"}:
        sys.exit(f"{__doc__}\nNames: {', '.join(MEASUREMENTS)}, or `page` to measure nothing.")
    for name in sys.argv[2:] or [name for name in MEASUREMENTS if name == "speed" or load(name) is None]:
        if name in MEASUREMENTS:
            print(f"Measuring: {name}", flush=True)
            save(name, getattr(import_module(f"benchmarks.{MEASUREMENTS[name]}"), name)(Path(sys.argv[1]).resolve()))
    import_module("benchmarks.page").write_page()
