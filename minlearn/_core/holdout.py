"""What is left out, to judge a model on rows like those that it will meet.

Every search, interval and probability rests on one `Holdout`. Its *cases* are the things to
predict, and cases of one group leave the fit together.

| The rows are | A case is | What leaves with it |
|---|---|---|
| independent | a distinct row | all its copies |
| replicates on a discrete design | a distinct row and target | one such row; its cell stays |
| in groups | a distinct row within a group | the whole group |
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._numerics import Array
from .._numerics.memory import spans
from . import cached, limits
from .sample import Sample, distinct

MANY_REPEATS = 20  # nobody copies a table so many times over, so such repeats are observations
_FEWEST_GROUPS = 30  # errors within a group are alike, so it is groups that must be many


def capped(weights: Array) -> Array:
    """Lower the heaviest weights, so that no one row decides a choice.

    None keeps more than a twentieth of the total, or three fair shares when rows are few.
    """
    share, falling = max(0.05, 3 / max(len(weights), 1)), np.sort(weights)[::-1]
    n_capped = np.arange(min(len(weights), int(np.ceil(1 / share - 1e-9))))
    rest = np.cumsum(falling[::-1])[::-1][n_capped]
    caps = share * rest / (1 - share * n_capped)
    return np.minimum(weights, caps[falling[n_capped] <= caps * (1 + 1e-9)][:1])


@dataclass(frozen=True)
class Holdout:
    """Cases from a sample, to be left out one group at a time."""

    cases: Sample  # its "distinct rows" are the cases
    places: Array  # each case's place among the sample's distinct rows
    removed: Array  # the weight that leaves the fit with each case
    groups: Array | None = None  # None: each case leaves alone
    complete: bool = False  # whether every row of the data is in a case

    @classmethod
    def of(cls, sample: Sample, count: float = np.inf) -> "Holdout":
        """Hold out the last `count` of the sample's distinct rows, or about so many groups."""
        start = int(max(len(sample) - count, 0))
        if sample.groups is None and not sample.replicates:
            cases = sample.last(len(sample) - start)
            return cls(cases, np.arange(start, len(sample)), cases.weights, None, cases.whole)
        told_apart = sample.Y if sample.groups is None else sample.groups.astype(float)
        first, case = distinct(np.c_[sample.place, told_apart])
        places = sample.place[first]
        cases = replace(sample, X=sample.X[places], place=case)
        if sample.groups is None:
            kept, groups = np.flatnonzero(places >= start), None
            removed = cases.weights / _observations(np.bincount(case), len(sample))
        else:
            kept, groups = _some_groups(sample.groups[first], count)
            removed = cases.weights
        complete = sample.whole and len(kept) == len(cases)
        return cls(cases[kept], places[kept], removed[kept], groups, complete)

    @staticmethod
    def folds(sample: Sample, n_folds: int) -> Array:
        """Give each row drawn a fold, under the same rules, for a search with no closed form."""
        if sample.groups is not None:
            return np.unique(sample.groups, return_inverse=True)[1] % n_folds
        if sample.replicates:  # deal each cell's rows round the folds
            return np.argsort(np.argsort(sample.place, kind="stable")) % n_folds
        return sample.place % n_folds

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, at: Array) -> "Holdout":
        groups, complete = None if self.groups is None else self.groups[at], len(at) == len(self)
        return Holdout(
            self.cases[at], self.places[at], self.removed[at], groups, self.complete and complete
        )

    def holding(self, rows: Array) -> Array:
        """Return the case that holds each of these rows of the data."""
        return self.cases.place[np.searchsorted(self.cases.rows, rows)]

    @property
    def first_rows(self) -> Array:
        """A row of the data for each case."""
        return self.cases.rows[self.cases.first]

    @cached
    def weights(self) -> Array:
        """How much each case counts in a score."""
        return capped(self.removed) * (self.cases.weights / self.removed)

    def batches(self) -> Iterator[Array]:
        """Yield (groups, size) tables of a few hundred cases, in groups of one size."""
        groups = np.arange(len(self)) if self.groups is None else self.groups
        order = np.argsort(groups, kind="stable")
        sizes = np.bincount(groups)[groups[order]]
        for size in np.unique(sizes):
            table = order[sizes == size].reshape(-1, size)
            for part in spans(len(table), max(512 // size, 1)):
                yield table[part]


def _observations(rows_each: Array, n_cells: int) -> Array:
    """Count each case's observations. Noisy targets that all come in twos or threes are copies."""
    copies = np.gcd.reduce(rows_each) if len(rows_each) > 1.05 * n_cells else 1
    return rows_each / (copies if copies < MANY_REPEATS else 1)


def _some_groups(labels: Array, count: float) -> tuple[Array, Array]:
    """Draw `count` groups, or as many as a search can afford. Return their cases and numbers."""
    groups = np.unique(labels, return_inverse=True)[1]
    turns = np.random.default_rng(0).permutation(groups.max() + 1)[groups]
    affordable = np.searchsorted(np.cumsum(np.bincount(turns)), max(count, limits.SEARCH_ROWS[1]))
    kept = np.flatnonzero(turns < max(min(count, affordable + 1), _FEWEST_GROUPS))
    return kept, groups[kept]
