"""The training rows that are nearest to new ones, by a model's own distance."""

import numpy as np

from .._kernel.kernels import EUCLIDEAN, Distance
from .._model.training import NeighborIndex
from .._numerics import Array
from .._numerics.distances import ABSOLUTES
from .._numerics.memory import blocks
from .._numerics.neighbors import least


def nearest(index: NeighborIndex, count: int, X: Array) -> Array:
    """Return the (n, 2, count) distances and positions. A kernel's distance is its norm."""
    basis = index.basis
    kernel = basis.kernel
    if not kernel.is_distance:
        kernel = Distance("manhattan") if kernel.norm == ABSOLUTES else EUCLIDEAN
    Z = basis.features(X)
    positions, first = np.unique(index.positions, return_index=True)  # ties go to the earliest
    found = np.empty((len(Z), 2, count))
    for part in blocks(len(Z), len(positions)):
        D = np.abs(kernel.matrix(Z[part], basis.points)).take(index.inverse[first], axis=1)
        near, found[part, 0] = least(D, count)
        found[part, 1] = positions[near]
    return found
