"""Learns from the good pictures how a model will see frames: where to look, and in what light."""
