"""Input is checked once, here. Nothing in this package knows how a model is fitted."""
