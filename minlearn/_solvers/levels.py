"""Shrunken means of a global fit's residuals, by the levels of one column or of a pair.

This is how every row counts for a category with thousands of levels. It also finds what no smooth
fit can: a number whose exact value matters, or a day that is given as a month and a date.
"""

import itertools

import numpy as np

from .._core.sample import Sample
from .._core.terms import LevelEffects, level_keys
from .._numerics import Array

_SHRINKAGES = 3.0 ** np.arange(6, -2, -1)  # in rows; from hardly any effect to hardly any prior
_SCREENING_ROWS = 20_000
_FEW_LEVELS = 8  # the global fit's ramps already give each of so few its own value
_PAIRED_COLUMNS, _PAIRS = 24, 3  # the most whose pairs are screened, and the pairs then tried


def recurring(X: Array, columns: Array) -> list[tuple[int, ...]]:
    """Return those of the columns that have many levels, and whose levels recur."""
    X = X[-10 * _SCREENING_ROWS :]
    counts = {int(j): len(np.unique(level_keys(X, (j,)))) for j in columns}
    return [(j,) for j, count in counts.items() if _FEW_LEVELS < count < 0.75 * len(X)]


def pairs(X: Array, columns: Array, residuals: Array) -> list[tuple[int, ...]]:
    """Return the few pairs of the columns whose cells hold the most like residuals."""
    X, residuals = X[-_SCREENING_ROWS:], residuals[-_SCREENING_ROWS:, :4]
    codes = {int(j): np.unique(level_keys(X, (j,)), return_inverse=True)[1] for j in columns}
    counts = {j: int(level.max()) + 1 for j, level in codes.items()}
    coarse = sorted((j for j in codes if counts[j] > 1), key=counts.__getitem__)[:_PAIRED_COLUMNS]

    def likeness(level: Array) -> float:
        """Sum the products of residuals that share a level, about as a shrunken mean would."""
        sums = sum(np.bincount(level, r) ** 2 - np.bincount(level, r**2) for r in residuals.T)
        return float(np.sum(sums / (np.bincount(level) + 10)))

    alone = {j: max(likeness(codes[j]), 0.0) for j in coarse}
    gains = {
        (a, b): likeness(codes[a] * counts[b] + codes[b]) - alone[a] - alone[b]
        for a, b in itertools.combinations(coarse, 2)
        if counts[a] * counts[b] < len(X)
    }
    return [*sorted(gains, key=gains.__getitem__, reverse=True)[:_PAIRS]]


def effects(rows: Sample, X: Array, columns: tuple[int, ...]) -> tuple[LevelEffects, Array]:
    """Return the effects at the best shrinkage, and each row's when its group is left out."""
    keys, level = np.unique(level_keys(X, columns), return_inverse=True)
    own = np.arange(len(level))
    if rows.groups is not None:
        own = np.unique(rows.groups * len(keys) + level, return_inverse=True)[1]
    weights = (rows.weights / np.median(rows.weights))[:, None]
    values = weights * np.c_[np.ones(len(level)), rows.Y]
    totals, owns = (np.column_stack([np.bincount(by, v) for v in values.T]) for by in (level, own))
    others = totals[level] - owns[own]

    def means(sums: Array, shrinkage: float) -> Array:
        return sums[:, 1:] / (sums[:, :1] + shrinkage)

    some = slice(-_SCREENING_ROWS, None)
    misses = (rows.Y[some] - means(others[some], shrinkage) for shrinkage in _SHRINKAGES)
    best = _SHRINKAGES[np.argmin([np.sum(weights[some] * miss**2) for miss in misses])]
    return LevelEffects(columns, keys, means(totals, best)), means(others, best)
