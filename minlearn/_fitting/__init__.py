"""A fit from start to end, and the choices made on the way. Begin with `fit.fit`."""
