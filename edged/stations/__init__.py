"""A station turns frames and triggers into exactly one verdict for each part."""
