"""Frequency tables: a row for each combination of a few levels, with a count for its weight.

Holding out such a row would hold out hundreds of observations, and all that is known of its cell.
So the table is fitted as the repeated rows that it stands for.
"""

from dataclasses import replace

import numpy as np

from .._data.data import Data
from .._data.sample import distinct
from .._kernel.pipeline import FitResult

_MOST_CELLS = 2000
_MOST_LEVELS = 12  # of a column
_LEAST_WEIGHT = 4  # on average; lighter rows are more likely to be single observations
_MOST_ROWS = 20_000  # beyond these, each stands for several observations


def as_repeated(data: Data, is_poisson: bool, rng: np.random.Generator) -> Data | None:
    """Return a frequency table's observations, with one for each of its own rows first."""
    if data.weights is None or data.groups is not None or len(data) > _MOST_CELLS:
        return None
    table = data[np.arange(len(data))]
    X, Y, weights = table.read()
    is_rate = is_poisson and Y.shape[1] == 1
    cells = X if is_rate else np.c_[X, table.y]
    n_levels = np.array([len(np.unique(column)) for column in cells.T], dtype=float)
    is_crossed = n_levels.max() <= _MOST_LEVELS and np.log(n_levels).sum() < np.log(4 * len(X))
    if not is_crossed or weights.mean() < _LEAST_WEIGHT or len(distinct(cells)[0]) < len(X):
        return None

    counts = np.ceil(weights * min(1, _MOST_ROWS / weights.sum())).astype(int).clip(1)
    origin = np.r_[np.arange(len(X)), np.repeat(np.arange(len(X)), counts - 1)]
    y = table.y[origin]
    if is_rate:  # given a cell's total, Poisson events fall evenly among its parts
        y = Y[origin]
        for cell, total in enumerate(np.ceil(Y[:, 0] * weights - 1e-6).clip(1, 1e15)):
            events = rng.multinomial(int(total), np.full(counts[cell], 1 / counts[cell]))
            y[origin == cell, 0] *= events / events.mean()
    return replace(table, X=X[origin], y=y, weights=(weights / counts)[origin])


def on_first_rows(result: FitResult, n_rows: int) -> FitResult:
    """Show only the table's own rows, as neighbours and as held-out rows."""
    training = result.model.training
    index = training.neighbors
    own = index.positions < n_rows
    index = replace(index, inverse=index.inverse[own], positions=index.positions[own])
    model = replace(result.model, training=replace(training, neighbors=index))
    own = result.sample.rows < n_rows
    sample = replace(result.sample.where(own), is_full_data=True)
    return FitResult(model, result.kernel, sample, result.oof[own])
