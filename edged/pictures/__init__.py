"""From files to frames. Every command finds and reads pictures through this package."""

import cv2

# Parallelism is by station and by picture. OpenCV's own pool would only fight with it.
cv2.setNumThreads(1)
