"""What is left out, to judge a model on rows like those that it will meet.

Every search, interval and probability rests on one `CVPlan`. Its *units* are the things to
predict, and units of one group leave the fit together.

| The rows are | A unit is | What leaves with it |
|---|---|---|
| independent | a distinct row | all its copies |
| replicates on a discrete design | a distinct row and target | one such row; its cell stays |
| in groups | a distinct row within a group | the whole group |
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._caching import cached
from .._numerics import Array
from .._numerics.memory import spans
from . import limits
from .sample import Sample, distinct, numbered

MANY_REPEATS = 20  # nobody copies a table so many times over, so such repeats are observations
_FEWEST_GROUPS = 30  # errors within a group are alike, so it is groups that must be many


def capped(weights: Array) -> Array:
    """Lower the heaviest weights, so that no one row decides a choice.

    None keeps more than a twentieth of the total, or three fair shares when rows are few.
    """
    most = max(0.05, 3 / max(len(weights), 1))
    falling = np.sort(weights)[::-1]
    n_capped = np.arange(min(len(weights), int(np.ceil(1 / most - 1e-9))))
    rest = np.cumsum(falling[::-1])[::-1][n_capped]
    caps = most * rest / (1 - most * n_capped)
    return np.minimum(weights, caps[falling[n_capped] <= caps * (1 + 1e-9)][:1])


def k_folds(sample: Sample, n_folds: int) -> Array:
    """Give each row drawn a fold, under the rules above, for a search with no closed form."""
    if sample.replicates:  # deal each cell's rows round the folds
        return np.argsort(np.argsort(sample.inverse, kind="stable")) % n_folds
    return numbered(sample.cv_groups) % n_folds


@dataclass(frozen=True)
class CVPlan:
    """Units from a sample, to be left out one group at a time."""

    units: Sample  # its "distinct rows" are the units
    index: Array  # of each unit, among the sample's distinct rows
    removed: Array  # the weight that leaves the fit with each unit
    groups: Array | None = None  # None: each unit leaves alone

    @classmethod
    def of(cls, sample: Sample, count: float = np.inf) -> "CVPlan":
        """Hold out the last `count` of the sample's distinct rows, or about so many groups."""
        start = int(max(len(sample) - count, 0))
        if sample.groups is None and not sample.replicates:
            units = sample.last(len(sample) - start)
            return cls(units, np.arange(start, len(sample)), units.weights)
        first, unit = distinct(
            np.c_[sample.inverse, sample.Y if sample.groups is None else sample.groups * 1.0]
        )
        index = sample.inverse[first]
        units = replace(sample, X=sample.X[index], inverse=unit)
        if sample.groups is None:
            kept = np.flatnonzero(index >= start)
            removed = units.weights / _observations(np.bincount(unit), len(sample))
            return cls(units[kept], index[kept], removed[kept])
        kept, groups = _some_groups(sample.groups[first], count)
        return cls(units[kept], index[kept], units.weights[kept], groups)

    def __len__(self) -> int:
        return len(self.index)

    @cached
    def weights(self) -> Array:
        """How much each unit counts in a score."""
        return capped(self.removed) * (self.units.weights / self.removed)

    def by_row(self, values: Array, sample: Sample) -> Array:
        """Give each row drawn in the sample its unit's values; NaN if it is in no unit."""
        out = np.full((len(sample.rows), values.shape[1]), np.nan)
        out[np.searchsorted(sample.rows, self.units.rows)] = values[self.units.inverse]
        return out

    def batches(self) -> Iterator[Array]:
        """Yield (groups, size) tables of a few hundred units, in groups of one size."""
        groups = np.arange(len(self)) if self.groups is None else self.groups
        order = np.argsort(groups, kind="stable")
        sizes = np.bincount(groups)[groups[order]]
        for size in np.unique(sizes):
            table = order[sizes == size].reshape(-1, size)
            for part in spans(len(table), 512 // size):
                yield table[part]


def _observations(rows_each: Array, n_cells: int) -> Array:
    """Count each unit's observations. Noisy targets that all come in twos or threes are copies."""
    copies = np.gcd.reduce(rows_each) if len(rows_each) > 1.05 * n_cells else 1
    return rows_each / (copies if copies < MANY_REPEATS else 1)


def _some_groups(labels: Array, count: float) -> tuple[Array, Array]:
    """Draw `count` groups, or as many as a search can afford. Return their units and numbers."""
    groups = numbered(labels)
    ranks = np.random.default_rng(0).permutation(groups.max() + 1)[groups]
    affordable = np.searchsorted(np.cumsum(np.bincount(ranks)), max(count, limits.MOST_SEARCH_ROWS))
    kept = np.flatnonzero(ranks < max(min(count, affordable + 1), _FEWEST_GROUPS))
    return kept, groups[kept]
