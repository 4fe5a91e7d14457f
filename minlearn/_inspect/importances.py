"""How much of a model's variation each of the user's columns accounts for."""

import numpy as np

from .._data import limits
from .._data.features import reciprocal
from .._model.model import Model
from .._numerics import Array

_MOST_MEASURED = 50  # columns of a wide table, on all the rows
_SCREENING_ROWS = 4  # on which each of its columns is tried first


def importances(model: Model, owners: Array) -> Array:
    """Return the fraction of each of the columns' `owners`, by their total Sobol indices."""
    X = model.training.sample.X[-limits.INSPECTION_ROWS :]
    predicted = model.predict(X)
    gains = reciprocal(predicted.std(axis=0))
    indices = np.zeros(owners.max() + 1)
    used = np.unique(owners[model.columns])
    if len(used) > limits.WEIGHTED_COLUMNS:
        for column in used:
            rows = (np.arange(_SCREENING_ROWS) + column) % len(X)
            changes = swap_changes(model, X[rows], predicted[rows], owners == column)
            indices[column] = np.sum(changes * gains * gains)
        used = np.argsort(-indices, kind="stable")[:_MOST_MEASURED]
    for column in used:
        changes = swap_changes(model, X, predicted, owners == column)
        indices[column] = np.sum(changes * gains * gains)
    return indices / indices.sum() if indices.any() else indices + 1 / len(indices)


def swap_changes(model: Model, X: Array, predicted: Array, columns: Array | int) -> Array:
    """Return each output's mean squared change when some columns are taken from other rows."""
    swapped = np.tile(X, (2, 1))
    swapped[:, columns] = np.concatenate([np.roll(X[:, columns], k, axis=0) for k in (1, 2)])
    return np.mean((model.predict(swapped) - np.tile(predicted, (2, 1))) ** 2, axis=0)
