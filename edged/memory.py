"""Giving memory back to the system."""

import ctypes


def release_freed_memory() -> None:
    """glibc keeps what loading a model and dropping the last one freed: several times the model's size."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
