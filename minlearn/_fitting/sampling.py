"""Drawing the sample on which a fit makes its choices, so that it misses nothing that matters."""

from functools import partial

import numpy as np

from .._core import limits
from .._core.data import Data
from .._core.sample import Sample, differs, distinct, random_rows
from .._numerics import Array

_RARE = 0.005  # a share of the rows, of which a thousand random ones may well hold none
_ENOUGH = 8  # rows of each rare kind
_MOST_RARE = 200  # rows in all, lest a sparse table's many rare columns crowd out the rest


def covering(data: Data, size: int, n_distinct: int, rng: np.random.Generator) -> Sample:
    """Draw rows at random, and add those that show what the draw has missed.

    That is a class, a change in a column, or further distinct rows when `n_distinct` are wanted.
    """
    rows, whole = random_rows(data, rng, size)
    sample = Sample.of(data, rows, whole, rng)
    if whole:
        return sample
    constant = np.flatnonzero(~differs(sample.X, sample.X[0]).any(axis=0))
    scarce = np.flatnonzero(sample.Y.sum(axis=0) < _ENOUGH) if data.n_classes else constant[:0]
    repetitive = len(sample) < min(n_distinct, len(rows) / 2)
    if not (len(constant) or len(scarce) or repetitive):
        return sample
    found = data.find(partial(_telling, constant, sample.X[0, constant], scarce, repetitive))
    if len(found):  # each block has offered its own, so choose again among those
        X, Y, _ = data[found].read()
        found = found[_telling(constant, sample.X[0, constant], scarce, repetitive, X, Y)]
    return Sample.of(data, np.union1d(rows, found), False, rng) if len(found) else sample


def _few_of_each(marks: Array) -> Array:
    """Return the first few marked rows of each column."""
    marks = marks[:, marks.any(axis=0)]
    return np.flatnonzero((marks & (np.cumsum(marks, axis=0) <= _ENOUGH)).any(axis=1))


def _telling(
    columns: Array, values: Array, classes: Array, all_distinct: bool, X: Array, Y: Array
) -> Array:
    changes = _few_of_each(differs(X[:, columns], values))[:_MOST_RARE]
    rows = np.r_[changes, _few_of_each(Y[:, classes] > 0)]
    return np.union1d(rows, distinct(X)[0]) if all_distinct else np.unique(rows)


def rare(sample: Sample) -> Array:
    """Return the places of a few rows for each rare class, and each column that seldom changes."""
    if len(sample) <= limits.FEWEST_SAMPLED:
        return np.arange(0)
    usual, few = np.sort(sample.X[-9:], axis=0)[4], _RARE * len(sample)
    marks = [differs(sample.X, usual)]
    if np.isin(sample.Y[:100], (0, 1)).all():
        marks.insert(0, sample.Y[sample.first] == 1)
    found = np.hstack([_few_of_each(m[:, np.count_nonzero(m, axis=0) <= few]) for m in marks])
    return found[np.sort(np.unique(found, return_index=True)[1])][:_MOST_RARE]
