"""Made-up rows that stand in for the training rows, so that a model need not hold those.

The rows are halved along their widest direction, again and again, into *cells* of five or more. A
cell's *centre* has its mean numbers and its commonest levels. A *cross* takes each column from
another member of a cell, so crosses are spread as the rows are, which centres are not.
"""

from dataclasses import replace

import numpy as np

from .._data.sample import Sample, distinct, numbered
from .._numerics import Array
from .basis import Basis

CELL_ROWS = 5  # at least
_CELLED_ROWS = 3000  # among which some hundreds of stand-ins find their cells
_CELLED_ENTRIES = 2**19  # fewer rows if they are wide
_MOST_DIRECTIONS = 64


def cells(basis: Basis, X: Array, most: float = np.inf) -> Array:
    """Number the rows by their cells, which are as many as may be, up to the `most`."""
    E = basis.kernel.coordinates(basis.features(X))
    # Single precision keeps rounding from choosing among directions, or among rows, that tie.
    E = (E - E[0]) / (np.abs(E - E[0]).max() or 1.0)
    widest = np.argsort(-E.var(axis=0).astype(np.float32), kind="stable")[:_MOST_DIRECTIONS]
    E = E[:, widest].round(7)
    n_cells = int(max(min(len(X) // CELL_ROWS, most), 1))
    edges = np.arange(n_cells + 1) * len(X) // n_cells
    order = np.arange(len(X))
    cuts = np.array([0, n_cells])
    while len(cuts) <= n_cells:
        starts = edges[cuts[:-1]]
        sizes = np.diff(edges[cuts])
        part = np.repeat(np.arange(len(sizes)), sizes)
        V = E[order]
        V = V - (np.add.reduceat(V, starts) / sizes[:, None])[part]
        along = np.add.reduceat(V * V, starts).astype(np.float32).argmax(axis=1)
        order = order[np.lexsort((E[order, along[part]], part))]
        cuts = np.union1d(cuts, (cuts[:-1] + cuts[1:]) // 2)
    return np.repeat(np.arange(n_cells), np.diff(edges))[np.argsort(order)]


def means(values: Array, cell: Array) -> Array:
    """Return each cell's means of the values that are present, or NaN if those are too few."""
    order = np.argsort(cell, kind="stable")
    sizes = np.bincount(cell)
    present = np.add.reduceat(1.0 * ~np.isnan(values[order]), np.cumsum(sizes) - sizes)
    sums = np.add.reduceat(np.nan_to_num(values[order]), np.cumsum(sizes) - sizes)
    return np.where(2 * present > sizes[:, None], sums / present.clip(1), np.nan)


def centers(X: Array, cell: Array, is_level: Array) -> Array:
    """Return each cell's centre. The columns that hold levels have no mean."""
    found = means(X, cell)
    for j in np.flatnonzero(is_level):
        levels, level = np.unique(X[:, j], return_inverse=True)
        pairs, counts = np.unique(cell * len(levels) + level, return_counts=True)
        # Of levels that tie, each cell takes another, so that none is always passed over.
        ranks = np.lexsort((np.sin(pairs), counts, pairs // len(levels)))
        last = np.cumsum(np.bincount(pairs // len(levels))) - 1
        found[:, j] = levels[pairs[ranks[last]] % len(levels)]
    return found


def crosses(X: Array, cell: Array, rng: np.random.Generator) -> Array:
    """Return a cross for each row, from the members of its cell."""
    order = np.lexsort((rng.random(len(X)), cell))
    sizes = np.bincount(cell)[cell]
    starts = np.searchsorted(cell[order], cell)
    places = np.argsort(order) - starts
    shifts = rng.permutation(X.shape[1])
    turned: Array = (places[:, None] + shifts) % sizes[:, None]
    donors = order[starts[:, None] + turned]
    return np.take_along_axis(X, donors, axis=0)


def _blurred(X: Array, rng: np.random.Generator) -> Array:
    """Move each number that few rows have part of the way to a neighbouring one."""
    order = np.argsort(X, axis=0, kind="stable")
    rising = np.take_along_axis(X, order, axis=0)
    partners = np.arange(len(X)) ^ 1  # the two of a pair approach each other, which keeps the mean
    partners[partners == len(X)] -= 2
    moved = rising + rng.uniform(0.2, 0.8, (len(X), 1)) * np.nan_to_num(rising[partners] - rising)
    for j in np.flatnonzero((np.diff(rising, axis=0) == 0).any(axis=0)):
        level = numbered(rising[:, j])
        moved[:, j] = np.where(np.bincount(level)[level] < CELL_ROWS, moved[:, j], rising[:, j])
    moved = np.where((np.nan_to_num(X) % 1 == 0).all(axis=0), np.round(moved), moved)
    np.put_along_axis(rising, order, moved, axis=0)
    return rising


def stand_ins(basis: Basis, sample: Sample, count: int, is_level: Array) -> Sample:
    """Put crosses in place of the last `count` distinct rows, with their cells' mean targets.

    A row that has five copies is a cell of its own.
    """
    rng = np.random.default_rng(0)
    rows = sample.last(max(min(_CELLED_ROWS, _CELLED_ENTRIES // len(is_level)), count))
    cell = cells(basis, rows.X)
    X = crosses(np.where(is_level, rows.X, _blurred(rows.X, rng)), cell, rng)
    is_row = distinct(np.r_[rows.X, X])[1][len(X) :] < len(X)
    if is_row.any():
        X[is_row] = centers(rows.X, cell, is_level)[cell[is_row]]
    Y = means(rows.mean(), cell)[cell]
    is_common = np.bincount(rows.inverse) >= CELL_ROWS
    X[is_common] = rows.X[is_common]
    Y[is_common] = rows.mean()[is_common]
    weights = means(rows.weights[:, None], cell)[cell, 0]
    weights[is_common] = rows.weights[is_common]
    last = slice(-count, None)
    return replace(Sample.unmerged(X[last], Y[last], weights[last]), is_full_data=False)
