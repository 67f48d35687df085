"""Keeps the records and pictures of rejects, and of some passes."""
