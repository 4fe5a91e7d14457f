"""Local fits: exact solves in the leaves of a few random trees. Begin with `fitting`."""
