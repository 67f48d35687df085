"""The edged runtime: everything that a line PC needs, and nothing that trains."""

import os

MAX_PIXELS = 120_000_000

# These libraries read their settings once, when they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENCV_IO_MAX_IMAGE_PIXELS"] = str(MAX_PIXELS)
os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
