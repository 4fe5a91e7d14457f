"""Drawing the sample on which a fit makes its choices, so that it misses nothing that matters."""

from typing import NamedTuple

import numpy as np

from .._numerics import Array
from . import limits
from .data import Data
from .features import CODE, LEVEL, Features
from .sample import Sample, differs, distinct, random_rows

_RARE = 0.005  # a fraction of the rows, of which a thousand random ones may well hold none
_ENOUGH = 8  # rows of each rare kind
_MOST_RARE = 200  # rows in all, lest a sparse table's many rare columns crowd out the rest
_MOST_LEVELS = _MOST_RARE // _ENOUGH  # rare ones in a column; more would not all find room


class _RareKinds(NamedTuple):
    """The classes and levels that few rows have, and the columns that seldom change."""

    classes: Array
    columns: Array
    usual: Array  # their values
    common: dict[int, Array]  # levels, by column; any other is rare, even one that was not drawn

    @classmethod
    def of(cls, sample: Sample, few: float, categories: Array) -> "_RareKinds":
        usual = np.sort(sample.X[-9:], axis=0)[min(len(sample), 9) // 2]
        columns = np.flatnonzero(np.count_nonzero(differs(sample.X, usual), axis=0) <= few)
        are_labels = np.isin(sample.Y[:100], (0, 1)).all()
        classes = np.flatnonzero(are_labels & (sample.Y.sum(axis=0) <= few))
        common = {}
        for column in categories.tolist():
            levels, counts = np.unique(_levels(sample.X, column), return_counts=True)
            if np.count_nonzero(counts <= few) <= _MOST_LEVELS:
                common[column] = levels[counts > few]
        return cls(classes, columns, usual[columns], common)

    def rows(self, X: Array, Y: Array) -> Array:
        """Return the first few rows of each kind, those of the classes first."""
        of_classes = _few_of_each(Y[:, self.classes] == 1)
        others = _few_of_each(differs(X[:, self.columns], self.usual))
        for column, common in self.common.items():
            levels = _levels(X, column)
            rare = np.setdiff1d(levels, common)[:_MOST_LEVELS]
            others = np.union1d(others, _few_of_each(levels[:, None] == rare))
        return np.r_[of_classes, np.setdiff1d(others, of_classes)[:_MOST_RARE]]


def _levels(X: Array, column: int) -> Array:
    """Return a category's codes, with one that equals itself for the missing value."""
    return np.nan_to_num(X[:, column], nan=1e300)


def _few_of_each(marks: Array) -> Array:
    """Return the first few marked rows of each column."""
    return np.flatnonzero((marks & (np.cumsum(marks, axis=0) <= _ENOUGH)).any(axis=1))


def rare(sample: Sample, features: Features) -> Array:
    """Return a few distinct rows for each rare class or level, and column that seldom changes."""
    if len(sample) <= limits.FEWEST_SAMPLED:
        return np.arange(0)
    categories = np.unique(features.source[np.isin(features.kind, (CODE, LEVEL))])
    kinds = _RareKinds.of(sample, _RARE * len(sample), categories)
    return kinds.rows(sample.X, sample.Y[sample.first])[:_MOST_RARE]


def covering(
    data: Data, size: int, n_distinct: int, categories: Array, rng: np.random.Generator
) -> Sample:
    """Draw rows at random, and add those that show what the draw has missed.

    That is a class, a level of one of the `categories`, a change in a column, or further distinct
    rows when `n_distinct` are wanted.
    """
    rows, is_full_data = random_rows(data, rng, size)
    sample = Sample.of(data, rows, is_full_data, rng)
    if is_full_data:
        return sample
    kinds = _RareKinds.of(sample, _ENOUGH - 1, categories)
    repetitive = len(sample) < min(n_distinct, len(rows) / 2)
    if not (len(kinds.columns) or len(kinds.classes) or kinds.common or repetitive):
        return sample

    def informative_rows(X: Array, Y: Array) -> Array:
        return np.union1d(kinds.rows(X, Y), distinct(X)[0] if repetitive else np.arange(0))

    found = data.find(informative_rows)
    if not len(found):
        return sample
    X, Y, _ = data[found].read()  # each block has offered its own, so choose again among those
    return Sample.of(data, np.union1d(rows, found[informative_rows(X, Y)]), False, rng)
