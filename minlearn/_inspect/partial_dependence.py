"""How a model's mean response depends on one column."""

import numpy as np

from .._data import limits
from .._data.schema import Schema
from .._model.model import Model
from .._model.training import TrainingRows
from .._numerics import Array
from .shapley import representatives

_GRID = {"number": 100, "ordered": 1000, "category": 1000, "code": 1000, "date": 200}  # at most
_PREDICTIONS = 40_000  # for one column


def grid(schema: Schema, training: TrainingRows, column: int) -> Array:
    """Return the values at which to show a column, with a missing value last if it had any."""
    kind = schema.kinds[column]
    if kind not in _GRID:
        raise ValueError(
            f"X's {schema.label(column)} is free text, empty or left out, so it has no values to "
            "show an effect at. Use explain."
        )
    ranges = training.ranges
    values = training.background.X[training.background.inverse, column]
    has_missing = ranges.n_missing[column] > 0 or np.isnan(values).any()
    values = np.r_[values, ranges.low[column], ranges.high[column]]
    values = values[np.isfinite(values)]
    n_levels = len(schema.levels.get(column, ()))
    if 0 < n_levels <= _GRID[kind]:
        values = np.flatnonzero([bool(level) for level in schema.levels[column]])
    if len(np.unique(values)) > _GRID[kind]:
        values = np.quantile(values, np.linspace(0, 1, _GRID[kind]), method="nearest")
    return np.r_[np.unique(values), [np.nan] * int(has_missing)]


def mean_responses(model: Model, column: int, values: Array) -> Array:
    """Return the (values, outputs) means over training rows that are all given each value."""
    n_rows = len(model.training.background.rows)
    (X,) = representatives(model, min(n_rows, limits.INSPECTION_ROWS, _PREDICTIONS // len(values)))
    is_column = np.arange(X.shape[1]) == column
    return np.array([model.response(np.where(is_column, v, X)).mean(axis=0) for v in values])
