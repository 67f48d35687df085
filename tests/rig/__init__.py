"""Real programs for the tests and benchmarks to drive: the daemon, Mosquitto, cameras and a PLC. All on loopback."""
