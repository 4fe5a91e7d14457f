"""The training rows that a model keeps, and the search among them."""

from dataclasses import dataclass

import numpy as np

from .._numerics import Array
from .._numerics.distances import ABSOLUTES
from .._numerics.memory import blocks
from .kernels import EUCLIDEAN, Distance, Kernel
from .sample import Sample


@dataclass(frozen=True)
class Kept:
    """Distinct rows, and where each of them stood in the training data."""

    X: Array | None  # None where the model has their features already
    place: Array  # for each row of the data that is kept, its distinct row
    rows: Array  # and its position

    @classmethod
    def of(cls, sample: Sample) -> "Kept":
        """Keep all the rows of a sample."""
        return cls(sample.X, sample.place, sample.rows)

    def nearest(self, kernel: Kernel, points: Array, Z: Array, count: int) -> Array:
        """Return the (n, 2, count) distances and positions, nearest first and then earliest.

        A kernel that is no distance is measured by the norm of the features on which it depends.
        """
        if not kernel.is_distance:
            kernel = Distance("manhattan") if kernel.norm == ABSOLUTES else EUCLIDEAN
        found = np.empty((len(Z), 2, count))
        for part in blocks(len(Z), len(self.rows)):
            D = np.abs(kernel.matrix(Z[part], points)).take(self.place, axis=1)
            reaches = np.partition(D, count - 1, axis=1)[:, count - 1]
            for out, distances, reach in zip(found[part], D, reaches, strict=True):
                near = np.flatnonzero(distances <= reach)
                near = near[np.lexsort((self.rows[near], distances[near]))[:count]]
                out[:] = distances[near], self.rows[near]
        return found
