"""What the training rows covered in each column, to tell when a new row is unlike them."""

from dataclasses import dataclass, replace

import numpy as np

from .._caching import Cached, cached
from .._numerics import Array
from .._records import record
from .sample import Sample, differs

_FEWEST_ROWS = 20  # the range of fewer says little
_NEW_LEVELS = 0.02  # of the rows; where more have a level of their own, new levels are usual


@record("ranges", "low high n_missing closed n_rows")
@dataclass(frozen=True)
class ColumnRanges(Cached):
    """Each column's least and greatest value, which are infinite where any value is usual."""

    low: Array
    high: Array
    n_missing: Array
    closed: Array  # whether it is a category whose levels were all seen
    n_rows: int

    @classmethod
    def of(cls, sample: Sample, kinds: Array) -> "ColumnRanges":
        """Describe a sample's distinct rows."""
        X = sample.X
        closed = kinds == "category"
        for j in np.flatnonzero(closed):
            sizes = np.bincount(np.nan_to_num(X[sample.inverse, j] + 1).astype(np.intp))
            closed[j] = np.sum(sizes == 1) <= _NEW_LEVELS * len(sample.rows)
        has_range = np.isin(kinds, ("number", "date")) & (len(X) >= _FEWEST_ROWS)
        bound = np.where(has_range | ~differs(X, X[0]).any(axis=0), np.inf, -np.inf)
        return cls(bound, -bound, np.isnan(X).sum(axis=0), closed, len(X)).including(X)

    def including(self, X: Array) -> "ColumnRanges":
        """Stretch the ranges over further rows."""
        low = np.fmin(self.low, np.fmin.reduce(X))
        high = np.fmax(self.high, np.fmax.reduce(X))
        return replace(self, low=low, high=high)

    @cached
    def constant(self) -> Array:
        """Whether each column had one value at most, so that the model has had no use for it."""
        return self.low >= self.high

    @cached
    def far(self) -> tuple[Array, Array]:
        """A whole range beyond either end; or, for a size that is never small, half the least."""
        low, high = np.nan_to_num([self.low, self.high], posinf=1e300, neginf=-1e300)
        below = np.where(20 * low > high, np.maximum(low / 2, 2 * low - high), 2 * low - high)
        below = np.where(self.closed, 0, np.where(self.constant, -np.inf, below))
        return below, np.where(self.constant, np.inf, 2 * high - low)

    def unknown(self, X: Array, ranged: Array) -> Array:
        """Mark the cells of which training said nothing: newly missing, new levels or far values.

        Only the `ranged` columns can have far values.
        """
        below, above = self.far
        return ranged & ((below > X) | (above < X)) | np.isnan(X) & (self.n_missing == 0)

    def outside(self, X: Array) -> Array:
        """Mark the cells beyond the range, as 2 in every `n_rows` are by chance."""
        return (self.low > X) | (self.high < X)
