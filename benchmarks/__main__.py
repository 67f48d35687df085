"""python -m benchmarks DATA [NAME...]

DATA holds bottle, screw, magnetic_tile and cable_gland. With no names, this measures speed and whatever
has no cached result yet. Then it writes docs/benchmarks.md.
"""

import sys
from importlib import import_module
from pathlib import Path

from benchmarks.common import load, save

MEASUREMENTS = {
    "stacker": "stacker_accuracy",
    "colour": "fusion_accuracy",
    "geometry": "fusion_accuracy",
    "paper": "fusion_accuracy",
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
