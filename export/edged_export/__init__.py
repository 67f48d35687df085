"""Training, freezing and evaluation for edged. A line PC needs none of it."""

import os

import edged  # noqa: F401 (sets up ONNX Runtime and OpenCV before anything loads them)

# By default idle maths threads spin, and training crawls as soon as anything else wants a core.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
