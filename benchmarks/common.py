import json
import platform
import subprocess
import time
from functools import cache
from pathlib import Path

from edged_export.data.layouts import list_pictures
from edged_export.data.survey import survey
from edged_export.demo.parts import write_caps
from tests.rig.parts import SIDE
from tests.rig.processes import EDGED

SETS = (
    "bottle",
    "screw",
    "magnetic_tile",
    "cable_gland",
    "capsule",
    "juice_bottle",
    "circuit_board",
    "wood",
    "solar_cell",
)
CACHE = Path(__file__).with_name(".cache")
RESULTS = CACHE / "results"


@cache
def parts_of(data, name, geometry=False):
    return survey(list_pictures(data / name), geometry=geometry).parts


def in_test(parts):
    return [part for part in parts if part.picture.split == "test"]


def save(name, figures):
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(figures, indent=1, default=float))


def load(name):
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else None


def timed(*arguments, cores=None):
    """The seconds that an `edged` command takes."""
    pin = ["taskset", "-c", cores] if cores else []
    started = time.perf_counter()
    subprocess.run(
        [*pin, *EDGED, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    return time.perf_counter() - started


def small_stacker():
    """A quick model of generated caps, for the runs that are about the daemon."""
    path = CACHE / "models/small.edged"
    if not path.exists():
        caps = write_caps(CACHE / "caps", seed=0, good=80, each_defect=8, side=SIDE)
        timed("train", caps, "-o", path, "--method", "stacker", "--size", 64)
    return path


def trained(name, *arguments):
    """The model that an earlier part left under this name, or else a new one from these arguments of `edged train`."""
    path = CACHE / f"models/{name}.edged"
    if not path.exists():
        timed("train", *arguments, "-o", path)
    return path


def retrained(name, *arguments):
    (CACHE / f"models/{name}.edged").unlink(missing_ok=True)
    return trained(name, *arguments)


def processor():
    rows = Path("/proc/cpuinfo").read_text().splitlines()
    field = {row.partition(":")[0].strip(): row.partition(":")[2].strip() for row in rows}
    vectors = "AVX-512" if "avx512f" in field.get("flags", "") else "AVX2"
    return f"{field.get('model name', platform.machine())} (family {field.get('cpu family')}, {vectors})"
