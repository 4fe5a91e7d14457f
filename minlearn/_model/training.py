"""The one store of training rows: those that a model keeps beyond what its formula needs.

Intervals and explanations rest on real rows only where the formula holds those anyway, and
otherwise on stand-ins. So a file can leave out the spare rows, and answer just the same.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._data import limits
from .._data.ranges import ColumnRanges
from .._data.sample import Sample
from .._numerics import Array
from .._records import record
from .basis import Basis
from .stand_ins import stand_ins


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


@record(
    "training",
    "sample background n_rows ranges neighbors alpha recalibrate n_fitted is_sampled is_level "
    "n_needed needs_all is_compact",
)
@dataclass(frozen=True)
class TrainingRows:
    """What explanations, neighbours and later batches need to know of the rows so far."""

    sample: Sample  # all of them, a random few, or none
    background: Sample  # the same, or stand-ins
    n_rows: int
    ranges: ColumnRanges
    neighbors: NeighborIndex
    alpha: float  # the noise, in the units of the model's distance
    recalibrate: bool  # False where held-out rows of later batches would not be honest
    n_fitted: int  # the rows that `fit` had, before any batch
    is_sampled: bool  # whether those were too many to make the choices on all
    is_level: Array  # for each column, whether it is a category
    n_needed: int  # the distinct rows from which predictions are computed
    needs_all: bool  # whether the sample is among those
    is_compact: bool = False
    needed_neighbors: NeighborIndex | None = None  # among those, if others are searched too

    def disguised(self, sample: Sample) -> Sample:
        """Return a sample's last few hundred rows, or stand-ins if a file is to hold none."""
        if self.needs_all:
            return sample.last(limits.CALIBRATION_ROWS)
        return stand_ins(self.neighbors.basis, sample, limits.CALIBRATION_ROWS, self.is_level)

    def without_spare_rows(self) -> "TrainingRows":
        """Keep only the rows from which predictions are computed."""
        sample = self.sample if self.needs_all else self.sample.last(0)
        return replace(self, sample=sample, neighbors=self.needed_neighbors or self.neighbors)

    @property
    def targets(self) -> Array:
        """Some of the targets, or else of their stand-ins."""
        return (self.sample if len(self.sample) else self.background).Y

    @property
    def n_held(self) -> int:
        """The number of training rows that it holds, with their copies."""
        sample = self.sample
        n_batched = len(sample.rows) * (self.n_rows - self.n_fitted) // max(self.n_rows, 1)
        fitted = sample.rows if self.n_rows == self.n_fitted else sample.rows[:0]
        return max(len(np.union1d(self.neighbors.positions, fitted)) + n_batched, self.n_needed)
