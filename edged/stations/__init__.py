"""Stations turn triggers and frames into verdicts. They run on the daemon's event loop, and know no protocol."""
