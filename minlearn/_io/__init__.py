"""Saved models: the container, and what each version of the format keeps in it."""
