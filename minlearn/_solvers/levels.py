"""Shrunken means of residuals, by the levels of one column or of a pair.

This is how every row counts for a category with thousands of levels. It also finds what no smooth
fit can: a number whose exact value matters, or a day that is given as a month and a date. Each
candidate's means are found alone, with every row left out of its own, and then weighed together.
"""

import itertools

import numpy as np

from .._core.sample import Sample
from .._core.terms import LevelEffects, level_keys
from .._numerics import Array, linalg

_SHRINKAGES = 3.0 ** np.arange(5, -2, -1)  # in rows; from hardly any effect to hardly any prior
_SCREENING_ROWS = 20_000
_PAIRED_COLUMNS = 24  # the most whose pairs are screened
_CANDIDATES = 40
_EVIDENCE = 2.0  # standard errors, by which each candidate's weight is lowered
_LIKENESS = 3.0  # standard errors, from which a column or pair is a candidate


def _numbered(keys: Array) -> Array:
    return np.unique(keys, return_inverse=True)[1]


def _candidates(rows: Sample, codes: dict[int, Array]) -> list[tuple[int, ...]]:
    """Return the columns and pairs whose levels hold residuals more alike than chance would."""
    some = slice(-_SCREENING_ROWS, None)
    R = (rows.Y[some, :4] * rows.weights[some, None]).T.copy()
    squares, counts = np.sum(R * R, axis=0), {j: int(c.max()) + 1 for j, c in codes.items()}

    def likeness(level: Array) -> float:
        """Sum the products of residuals that share a level, over that sum's standard error."""
        own, shrink = np.bincount(level, squares), 1 / (np.bincount(level) + 10)
        products = sum(np.bincount(level, r) ** 2 for r in R) - own
        variances = 2 * (own**2 - np.bincount(level, squares**2)).clip(0)
        return np.sum(shrink * products) / np.sqrt(np.sum(shrink**2 * variances) + 1e-9)

    scores: dict[tuple[int, ...], float] = {(j,): likeness(codes[j][some]) for j in codes}
    for a, b in itertools.combinations(sorted(codes, key=counts.__getitem__)[:_PAIRED_COLUMNS], 2):
        # Hashing merges a few of a large pair's levels, which is much quicker than sorting them.
        scores[a, b] = likeness((codes[a][some] * counts[b] + codes[b][some]) % 65521)
    best = sorted(scores, key=lambda columns: -round(scores[columns], 6))[:_CANDIDATES]
    return [columns for columns in best if scores[columns] > _LIKENESS]


def means(rows: Sample, level: Array, shares: Array) -> tuple[Array, Array]:
    """Return the levels' means at the best shrinkage, and each row's without its own part.

    That is its group, or else this share of its weight.
    """
    values = rows.weights[:, None] * np.c_[np.ones(len(level)), rows.Y]
    totals = np.column_stack([np.bincount(level, v) for v in values.T])
    if rows.groups is None:
        others = totals[level] - shares[:, None] * values
    else:
        own = _numbered(rows.groups * len(totals) + level)
        others = totals[level] - np.column_stack([np.bincount(own, v)[own] for v in values.T])

    def shrunk(sums: Array, shrinkage: float) -> Array:
        return sums[:, 1:] / (sums[:, :1] + shrinkage)

    some, options = slice(-_SCREENING_ROWS, None), _SHRINKAGES * rows.weights.mean()
    misses = (rows.Y[some] - shrunk(others[some], shrinkage) for shrinkage in options)
    best = options[np.argmin([np.einsum("i,ij,ij->", rows.weights[some], m, m) for m in misses])]
    return shrunk(totals, best), shrunk(others, best)


def fit(
    rows: Sample, columns: Array, shares: Array, unit: Array
) -> tuple[list[LevelEffects], Array]:
    """Fit held-out residuals, given in this `unit`. Return the terms, and their held-out sum."""
    codes = {int(j): _numbered(level_keys(rows.X, (j,))) for j in columns}
    codes = {j: code for j, code in codes.items() if 0 < code.max() < 0.75 * len(code)}
    found = []
    for each in _candidates(rows, codes):
        keys = codes[each[0]] * len(rows) + codes[each[-1]]
        _, first, level = np.unique(keys, return_index=True, return_inverse=True)
        found.append((each, level_keys(rows.X[first], each), *means(rows, level, shares)))
    if not found:
        return [], np.zeros_like(rows.Y)
    root = np.sqrt(rows.weights)[:, None]
    A, misses = np.array([(held * root).ravel() for *_, held in found]), (rows.Y * root).ravel()
    errors = np.sqrt(np.einsum("ki,ki,i->k", A, A, misses**2))
    gains = np.einsum("ki,i->k", A, misses) - _EVIDENCE * errors
    weights = linalg.nonnegative(linalg.matmul(A, A.T), gains)
    kept = [(w * unit, *each) for w, each in zip(weights, found, strict=True) if w > 0.02]
    terms = [LevelEffects(columns, keys, w * effects) for w, columns, keys, effects, _ in kept]
    return terms, sum((w * held for w, *_, held in kept), np.zeros_like(rows.Y))
