"""The learned distance. Begin with `learning`."""
