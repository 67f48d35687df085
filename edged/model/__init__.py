"""A frozen model: its file, and the one path from a frame to a score. No method is known here."""
