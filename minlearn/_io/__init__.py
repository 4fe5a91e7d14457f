"""Saved models: the container, today's format, and the steps from older ones."""
