"""Labelled folders, read into what a method trains on."""
