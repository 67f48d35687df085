"""Large frames use the same memory again."""

import mmap
import os
import resource
import subprocess

import cv2

from edged.pictures.writing import write_picture
from tests.rig.parts import cap
from tests.rig.processes import EDGED


def test_further_large_pictures_take_few_new_pages(tmp_path, stacker):
    pixels = cv2.resize(cap(0), (3600, 3600))
    write_picture(picture := tmp_path / "large.bmp", pixels)
    own_settings = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}

    def new_pages(count):
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
        one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
        subprocess.run([*one_core, *EDGED, "score", stacker, *[picture] * count], check=True, env=own_settings)
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt - before

    assert (new_pages(12) - new_pages(2)) / 10 < 0.2 * pixels.nbytes / mmap.PAGESIZE
