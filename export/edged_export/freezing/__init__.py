"""From a fitted method to a model file that proves itself."""
