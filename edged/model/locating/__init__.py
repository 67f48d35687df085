"""Finds where the part, or the whole scene, lies in a frame. What it looks for is learnt in training."""
