"""How much of a model's variation each of the user's columns accounts for."""

import numpy as np

from .._data import limits
from .._data.features import reciprocal
from .._model.model import Model
from .._numerics import Array

_FEWEST_ROWS = 3  # on which a column is tried


def importances(model: Model, owners: Array, most: int) -> Array:
    """Return the fraction of each of the columns' `owners`, by their total Sobol indices.

    If there are over twice the `most` columns, all are tried on as many rows together as those
    would take, and only the leading ones are measured in full.
    """
    X = model.training.background.X[-limits.INSPECTION_ROWS :]
    predicted = model.predict(X)
    gains = reciprocal(predicted.std(axis=0))
    indices = np.zeros(owners.max() + 1)
    used = np.unique(owners[model.columns])
    if len(used) > 2 * most:
        count = max(most * len(X) // len(used), _FEWEST_ROWS)
        for column in used:
            rows = (np.arange(count) + column) % len(X)
            changes = swap_changes(model, X[rows], predicted[rows], owners == column)
            indices[column] = np.sum(changes * gains * gains)
        used = np.argsort(-indices, kind="stable")[:most]
    for column in used:
        changes = swap_changes(model, X, predicted, owners == column)
        indices[column] = np.sum(changes * gains * gains)
    return indices / indices.sum() if indices.any() else indices + 1 / len(indices)


def swap_changes(model: Model, X: Array, predicted: Array, columns: Array | int) -> Array:
    """Return each output's mean squared change when some columns are taken from other rows."""
    swapped = np.tile(X, (2, 1))
    swapped[:, columns] = np.concatenate([np.roll(X[:, columns], k, axis=0) for k in (1, 2)])
    return np.mean((model.predict(swapped) - np.tile(predicted, (2, 1))) ** 2, axis=0)
