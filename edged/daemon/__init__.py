"""The daemon: it builds a line from its configuration, and keeps it running under systemd."""
