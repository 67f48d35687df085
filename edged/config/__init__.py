"""A line's configuration. docs/configuration.md lists every key."""
