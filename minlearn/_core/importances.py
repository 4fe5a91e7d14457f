"""How much of a model's variation each of the user's columns accounts for."""

from typing import Any

import numpy as np

from .._numerics import Array, linalg
from .._numerics.memory import blocks
from . import limits
from .families import BoxCox
from .features import ASINH, NUMBER, reciprocal
from .kernels import Learned
from .model import Model
from .sample import Sample
from .targets import OutputDistances

_MOST_SWAPPED = 50  # columns of a wide table: those with the largest weights


def importances(model: Model, sample: Sample, owners: Array) -> Array:
    """Return the share of each of the columns' `owners`, measured at some of the sample's rows."""
    X, features = sample.last(limits.IMPORTANCE_ROWS).X, model.basis.features
    # Slopes need numbers, and a model that is no more than its kernel expansion.
    smooth = np.isin(features.kind, (NUMBER, ASINH)).all()
    plain = not (isinstance(model.family, BoxCox) or model.corrections or model.linked)
    if smooth and plain and not isinstance(model.basis.kernel, Learned):
        energy = np.bincount(owners, _by_slopes(model, X))
    else:
        energy = _by_swaps(model, X, owners)
    return energy / energy.sum() if energy.any() else np.full(len(energy), 1 / len(energy))


def _by_swaps(model: Model, X: Array, owners: Array) -> Array:
    """Return the mean squared change when a column is taken from another row (Sobol's index)."""
    features, guess, energy = model.basis.features, model.predict(X), np.zeros(owners.max() + 1)
    gains, used = reciprocal(guess.std(axis=0)), np.unique(owners[model.columns])
    if len(used) > limits.WEIGHTED_COLUMNS:
        kernel = model.basis.kernel
        sizes = kernel.weights[:4].sum(axis=0) if isinstance(kernel, Learned) else features.weight
        sizes = np.bincount(owners[features.source], sizes[: len(features.source)], len(energy))
        sizes[np.setdiff1d(used, owners[features.source])] = np.inf  # only the effects read these
        used = np.argsort(-sizes, kind="stable")[:_MOST_SWAPPED]
    for column in used:
        energy[column] = np.sum(swap_energy(model, X, guess, owners == column) * gains * gains)
    return energy


def swap_energy(model: Model, X: Array, guess: Array, columns: Any) -> Array:
    """Return each output's mean squared change from `guess`, with some columns from other rows."""
    swapped = np.tile(X, (2, 1))
    swapped[:, columns] = np.concatenate([np.roll(X[:, columns], k, axis=0) for k in (1, 2)])
    return np.mean((model.predict(swapped) - np.tile(guess, (2, 1))) ** 2, axis=0)


def _by_slopes(model: Model, X: Array) -> Array:
    """Return each column's mean squared slope, per standard deviation."""
    term, features, guess = model.expansion, model.basis.features, model.scores(X).plain
    coef = term.coef
    guess -= guess.mean(axis=0)
    if isinstance(term.targets, OutputDistances):  # a linear map stands in for multilateration
        T = term.encoded(features(X))
        T -= T.mean(axis=0)
        G = linalg.matmul(T.T, T)
        linalg.add_to_diagonal(G, 1e-6 * G.diagonal().mean())
        readout = linalg.solve(linalg.shifted_cholesky(G), linalg.matmul(T.T, guess))
        coef = linalg.matmul(coef, readout)
    coef, U = coef * reciprocal(guess.std(axis=0)), features.unmixed(X)
    Z, deviations, energy = features.mix(U), (U - U[0]).std(axis=0), np.zeros(X.shape[1])
    for part in blocks(coef.shape[1], U.size):
        for slopes in model.basis.kernel.gradient(Z, model.basis.points, coef[:, part]):
            if features.mixing is not None:
                slopes = linalg.matmul(slopes, features.mixing.T)
            by_column = np.zeros(X.shape[::-1])
            np.add.at(by_column, features.source, (slopes * deviations).T)
            energy += linalg.squared_norms(by_column)
    return energy
