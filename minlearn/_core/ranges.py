"""What the training rows covered in each column, to tell when a new row is unlike them."""

from dataclasses import dataclass, replace

import numpy as np

from .._numerics import Array
from . import Cached, cached

_FEWEST_ROWS = 20  # the range of fewer says little
_NEW_LEVELS = 0.02  # of the rows; where more have a level of their own, new levels are usual


@dataclass(frozen=True)
class Ranges(Cached):
    """Each column's least and greatest value, which are infinite where any value is usual."""

    low: Array
    high: Array
    gaps: Array  # whether it had any
    closed: Array  # whether it is a category whose levels were all seen
    n_rows: int

    @classmethod
    def of(cls, X: Array, counts: Array, kinds: Array) -> "Ranges":
        """Describe distinct rows, of which there were `counts`. Later dates are to be expected."""
        closed = kinds == "category"
        for j in np.flatnonzero(closed):
            sizes = np.bincount(np.nan_to_num(X[:, j] + 1).astype(np.intp), counts)
            closed[j] = np.sum(sizes == 1) <= _NEW_LEVELS * counts.sum()
        bound = np.where((kinds == "number") & (len(X) >= _FEWEST_ROWS), np.inf, -np.inf)
        return cls(bound, -bound, np.isnan(X).max(axis=0), closed, len(X)).including(X)

    def including(self, X: Array) -> "Ranges":
        """Stretch the ranges over further rows."""
        low, high = np.fmin(self.low, np.fmin.reduce(X)), np.fmax(self.high, np.fmax.reduce(X))
        return replace(self, low=low, high=high)

    @cached
    def _far(self) -> tuple[Array, Array]:
        """A whole range beyond either end; or, for a size that is never small, half the least."""
        low, high = np.nan_to_num([self.low, self.high], posinf=1e300, neginf=-1e300)
        below = np.where(20 * low > high, np.maximum(low / 2, 2 * low - high), 2 * low - high)
        constant = low >= high  # the model has had no use for such a column
        below = np.where(self.closed, 0, np.where(constant, -np.inf, below))
        return below, np.where(constant, np.inf, 2 * high - low)

    def unknown(self, X: Array) -> Array:
        """Mark the cells of which training said nothing: new gaps, new levels and far values."""
        return (self._far[0] > X) | (self._far[1] < X) | (np.isnan(X) > self.gaps)

    def outside(self, X: Array) -> Array:
        """Mark the cells beyond the range, as 2 in every `n_rows` are by chance."""
        return (self.low > X) | (self.high < X)
