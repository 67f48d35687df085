"""Models run in worker processes, which take frames and return findings. One that hangs is killed and replaced."""
