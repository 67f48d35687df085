"""What the daemon keeps in its `state_dir`. docs/architecture.md lists the formats."""
