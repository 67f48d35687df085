"""Figures on labelled pictures that a model has never seen, and the report that shows them."""
