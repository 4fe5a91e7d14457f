"""The automatic model for tables. `pipeline` is the whole fit; each part has a module beside it."""
