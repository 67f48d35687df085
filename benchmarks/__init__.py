"""The measurements behind docs/benchmarks.md. `make bench` runs them all; see `__main__`."""
