"""Target encoding: shrunken means of residuals, by the levels of one column or of a pair.

This is how every row counts for a category with thousands of levels. It also finds what no smooth
fit can: a number whose exact value matters, or a day that is given as a month and a date. Each
candidate's means are found alone, with every row left out of its own, and then they are stacked.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from .._data.folds import CVPlan
from .._data.sample import numbered
from .._model.losses import SQUARED_ERROR
from .._model.stacking import stack
from .._model.terms import Stage, Term
from .._numerics import Array
from .._records import record

_SHRINKAGES = 3.0 ** np.arange(5, -2, -1)  # in rows; from hardly any effect to hardly any prior
_SCREENED = slice(-20_000, None)  # the rows that choose the candidates and their shrinkage
_PAIRED_COLUMNS = 24  # the most whose pairs are screened
_CANDIDATES = 40
_LIKENESS = 3.0  # standard errors, from which a column or pair is a candidate
_LEAST_WEIGHT = 0.02  # a term with less is not worth its size


def level_keys(X: Array, columns: Array) -> Array:
    """Return a number for each row's level in one or two columns. Complex ones sort as pairs."""
    values = np.nan_to_num(X[:, columns], nan=1e300)
    return values[:, 0] if len(columns) == 1 else values[:, 0] + 1j * values[:, 1]


@record("lookup", "source keys means")
@dataclass(frozen=True)
class TargetEncoding(Term):
    """A shrunken mean residual for each level of a column, or of a pair of columns."""

    source: Array
    keys: Array  # rising
    means: Array  # (levels, outputs)

    @property
    def columns(self) -> Array:
        """The columns of X that it reads."""
        return self.source

    def __call__(self, X: Array) -> Array:
        """Return each row's mean; nothing for a level that is new."""
        keys = level_keys(X, self.source)
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where((self.keys[at] == keys)[:, None], self.means[at], 0.0)

    def describe(self, titles: Array) -> dict[str, str]:
        """Name its columns."""
        return {"Target encoding": " × ".join(titles[np.sort(self.source)])}


def fit(plan: CVPlan, residuals: Array, weights: Array, columns: Array, unit: Array) -> Stage:
    """Fit the units' out-of-fold residuals, which are given in this `unit`."""
    X = plan.units.X
    weights = weights / weights.mean()
    codes = {j: numbered(level_keys(X, j[None])) for j in columns}
    codes = {j: code for j, code in codes.items() if 0 < code.max() < 0.75 * len(code)}
    terms = []
    changes = []
    for source in map(np.array, _candidates(residuals[:, :4] * weights[:, None], codes)):
        keys = codes[source[0]] * len(X) + codes[source[-1]]
        _, first, level = np.unique(keys, return_index=True, return_inverse=True)
        means, oof = level_means(plan, residuals, weights, level)
        terms.append(TargetEncoding(source, level_keys(X[first], source), means * unit))
        changes.append(oof)
    stage = Stage((), 0 * residuals)
    if not terms:
        return stage
    stacked = stack(SQUARED_ERROR, residuals, weights, stage.oof, changes)
    for term, oof, weight in zip(terms, changes, stacked, strict=True):
        if weight > _LEAST_WEIGHT:
            stage += Stage.of(term, oof * unit) * weight
    return stage


def _candidates(R: Array, codes: dict[int, Array]) -> list[tuple[int, ...]]:
    """Return the columns and pairs whose levels hold residuals more alike than chance would."""
    R = R[_SCREENED].T.copy()
    squares = np.sum(R * R, axis=0)
    counts = {j: int(code.max()) + 1 for j, code in codes.items()}
    codes = {j: code[_SCREENED] for j, code in codes.items()}

    def likeness(level: Array) -> float:
        """Sum the products of residuals that share a level, over that sum's standard error."""
        own = np.bincount(level, squares)
        shrink = 1 / (np.bincount(level) + 10)
        products = sum(np.bincount(level, r) ** 2 for r in R) - own
        variances = 2 * (own**2 - np.bincount(level, squares**2)).clip(0)
        return np.sum(shrink * products) / np.sqrt(np.sum(shrink**2 * variances) + 1e-9)

    scores: dict[tuple[int, ...], float] = {(j,): likeness(codes[j]) for j in codes}
    for a, b in itertools.combinations(sorted(codes, key=counts.__getitem__)[:_PAIRED_COLUMNS], 2):
        # Hashing merges a few of a large pair's levels, which is much quicker than sorting them.
        scores[a, b] = likeness((codes[a] * counts[b] + codes[b]) % 65521)
    best = sorted(scores, key=lambda columns: -round(scores[columns], 6))[:_CANDIDATES]
    return [columns for columns in best if scores[columns] > _LIKENESS]


def level_means(plan: CVPlan, Y: Array, weights: Array, level: Array) -> tuple[Array, Array]:
    """Return the levels' means at the best shrinkage, and each unit's without its own part."""
    values = weights[:, None] * np.c_[np.ones(len(level)), Y]
    totals = np.column_stack([np.bincount(level, column) for column in values.T])
    if plan.groups is None:
        own = (plan.removed / plan.units.weights)[:, None] * values
    else:
        cell = numbered(plan.groups * len(totals) + level)
        own = np.column_stack([np.bincount(cell, column)[cell] for column in values.T])
    others = totals[level] - own

    def shrunk(sums: Array, shrinkage: float) -> Array:
        return sums[:, 1:] / (sums[:, :1] + shrinkage)

    residuals = (Y[_SCREENED] - shrunk(others[_SCREENED], each) for each in _SHRINKAGES)
    rss = [np.einsum("i,ij,ij->", weights[_SCREENED], r, r) for r in residuals]
    best = _SHRINKAGES[np.argmin(rss)]
    return shrunk(totals, best), shrunk(others, best)
