"""Training, freezing and evaluation for edged. A line PC needs none of it."""

import edged  # noqa: F401 (sets up ONNX Runtime and OpenCV before anything loads them)
