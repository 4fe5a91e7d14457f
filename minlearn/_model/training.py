"""The one store of training rows: those that a model keeps beyond what its formula needs."""

from dataclasses import dataclass

from .._data.ranges import ColumnRanges
from .._data.sample import Sample
from .._numerics import Array
from .._records import record
from .basis import Basis


@record("neighbors", "basis inverse positions")
@dataclass(frozen=True)
class NeighborIndex:
    """The distinct rows among which neighbours are found, and where they stood in the data."""

    basis: Basis  # the model's distance, with those rows for its references
    inverse: Array  # for each row of the data that is kept, its distinct row
    positions: Array

    @classmethod
    def of(cls, basis: Basis, sample: Sample) -> "NeighborIndex":
        """Search all the rows of a sample."""
        return cls(basis.on_sample(sample), sample.inverse, sample.rows)


@record("training", "sample n_rows ranges neighbors alpha recalibrate n_fitted is_sampled")
@dataclass(frozen=True)
class TrainingRows:
    """What explanations, neighbours and later batches need to know of the rows so far."""

    sample: Sample  # all of them or a random few; none, of precomputed input
    n_rows: int
    ranges: ColumnRanges
    neighbors: NeighborIndex
    alpha: float  # the noise, in the units of the model's distance
    recalibrate: bool  # False where held-out rows of later batches would not be honest
    n_fitted: int  # the rows that `fit` had, before any batch
    is_sampled: bool  # whether those were too many to make the choices on all
