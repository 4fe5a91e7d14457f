"""Target encoding: shrunken means of residuals, by the levels of one column or of a pair.

This is how every row counts for a category with thousands of levels. It also finds what no smooth
fit can: a number whose exact value matters, or a day that is given as a month and a date. Each
candidate's means are found alone, with every row left out of its own, and then they are stacked.
"""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..._data.folds import CVPlan
from ..._data.sample import distinct, numbered
from ..._model.losses import SQUARED_ERROR
from ..._model.stacking import stack
from ..._model.terms import CommonTest, Stage, Term
from ..._numerics import Array, linalg
from ..._records import record
from ..cross_fitting import Folds

_SHRINKAGES = 3.0 ** np.arange(5, -2, -1)  # in rows; from hardly any effect to hardly any prior
_SCREENED_ROWS = 20_000  # that choose the candidates and their shrinkage
_PAIRED_COLUMNS = 24  # the most whose pairs are screened
_CANDIDATES = 40
_LIKENESS = 3.0  # standard errors, from which a column or pair is a candidate
_LEAST_WEIGHT = 0.02  # a term with less is not worth its size


def level_keys(X: Array, columns: Array) -> Array:
    """Return a number for each row's level in one or two columns. Complex ones sort as pairs."""
    values = np.nan_to_num(X[:, columns], nan=1e300)
    is_fraction = values != np.floor(values)
    values[is_fraction] = values[is_fraction].astype(np.float32)  # as new rows may hold them
    return values[:, 0] if len(columns) == 1 else values[:, 0] + 1j * values[:, 1]


@record("lookup", "source keys means")
@dataclass(frozen=True)
class TargetEncoding(Term):
    """A shrunken mean residual for each level of a column, or of a pair of columns."""

    source: Array
    keys: Array  # rising
    means: Array  # (levels, outputs)

    name = "the target encodings"
    learns_from_batches = False

    @property
    def columns(self) -> Array:
        """The columns of X that it reads."""
        return self.source

    def __call__(self, X: Array) -> Array:
        """Return each row's mean; nothing for a level that is new."""
        keys = level_keys(X, self.source)
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where((self.keys[at] == keys)[:, None], self.means[at], 0.0)

    def without_rare(self, is_common: CommonTest) -> "TargetEncoding":
        """Leave out the rare levels. One that is never met stays, so that there is some key."""
        kept = is_common(self.source, self.keys)
        means = np.r_[self.means[kept], 0 * self.means[:1]]
        return TargetEncoding(self.source, np.r_[self.keys[kept], np.inf], means)

    def describe(self, titles: Array) -> dict[str, str]:
        """Name its columns."""
        return {"Target encoding": " × ".join(titles[np.sort(self.source)])}


def fit(
    plan: CVPlan, residuals: Array, weights: Array, folds: Folds, columns: Array, pairs: bool,
    unit: Array,
) -> Stage:  # fmt: skip
    """Fit the units' out-of-fold residuals, which are given in this `unit`."""
    X = plan.units.X
    weights = weights / weights.mean()
    codes = {j: numbered(level_keys(X, j[None])) for j in columns}
    codes = {j: code for j, code in codes.items() if 0 < code.max() < 0.75 * len(code)}
    screened = np.flatnonzero(folds.seen[-1])[-_SCREENED_ROWS:]
    seen = np.array(folds.seen)[:, screened]
    R = (residuals[:, :4] * weights[:, None])[screened]
    candidates = _candidates(R, {j: code[screened] for j, code in codes.items()}, seen, pairs)

    @cache
    def encoded(source: tuple[int, ...]) -> tuple[TargetEncoding, Array]:
        level = numbered(codes[source[0]] * len(X) + codes[source[-1]])
        means, oof = level_means(plan, residuals, weights, level, screened)
        member = np.empty(len(means), dtype=np.intp)
        member[level] = np.arange(len(X))
        keys = level_keys(X[:, source][member], np.arange(len(source)))
        return TargetEncoding(np.array(source), keys, means * unit), oof

    def stacked(sources: list[tuple[int, ...]], seen: Array) -> Stage:
        stage = Stage((), 0 * residuals)
        if not sources:
            return stage
        terms, changes = zip(*map(encoded, sources), strict=True)
        found = stack(SQUARED_ERROR, residuals, weights * seen, stage.oof, list(changes))
        for term, oof, weight in zip(terms, changes, found, strict=True):
            if weight > _LEAST_WEIGHT:
                stage += Stage.of(term, oof * unit) * weight
        return stage

    return folds.merged(map(stacked, candidates, folds.seen))


def _candidates(
    R: Array, codes: dict[int, Array], seen: Array, pairs: bool
) -> list[list[tuple[int, ...]]]:
    """For each mask of rows, list the columns and pairs whose levels hold residuals alike."""
    squares = linalg.squared_norms(R)
    values = np.vstack([np.ones(len(R)), squares, squares**2, R.T])
    counts = {j: int(code.max()) + 1 for j, code in codes.items()}
    # The rows of a fold are in the same masks, so one pass gives the sums under all of them.
    first, fold = distinct(1.0 * seen.T)
    members = 1.0 * seen[:, first]

    def likeness(level: Array) -> Array:
        """Sum the products of residuals that share a level, over that sum's standard error."""
        size = level.max() + 1
        cells = fold * size + level
        by_fold = np.array([np.bincount(cells, each, len(first) * size) for each in values])
        n_rows, own, fourth, *sums = members @ by_fold.reshape(len(values), -1, size)
        shrink = 1 / (n_rows + 10)
        products = shrink * (sum(each**2 for each in sums) - own)
        variances = 2 * shrink**2 * (own**2 - fourth).clip(0)
        return products.sum(axis=1) / np.sqrt(variances.sum(axis=1) + 1e-9)

    scores: dict[tuple[int, ...], Array] = {(j,): likeness(codes[j]) for j in codes}
    paired = sorted(codes, key=counts.__getitem__)[:_PAIRED_COLUMNS] if pairs else []
    for a, b in itertools.combinations(paired, 2):
        # Hashing merges a few of a large pair's levels, which is much quicker than sorting them.
        scores[a, b] = likeness((codes[a] * counts[b] + codes[b]) % (4 * len(R) + 1))
    sources = list(scores)
    table = np.reshape(list(scores.values()), (-1, len(seen))).T.round(6)
    best = np.argsort(-table, axis=1, kind="stable")[:, :_CANDIDATES]
    return [
        [sources[k] for k in at if row[k] > _LIKENESS] for row, at in zip(table, best, strict=True)
    ]


def level_means(
    plan: CVPlan, Y: Array, weights: Array, level: Array, screened: Array
) -> tuple[Array, Array]:
    """Return the levels' means at the best shrinkage, and each unit's without its own part."""
    values = np.vstack([weights, weights * Y.T])  # NumPy is slow along a short last axis

    def summed(labels: Array) -> Array:
        return np.array([np.bincount(labels, each) for each in values])

    def shrunk(sums: Array, shrinkage: float) -> Array:
        return sums[1:] / (sums[0] + shrinkage)

    totals = summed(level)
    own = plan.removed / plan.units.weights * values
    if plan.groups is not None:
        cell = numbered(plan.groups * len(level) + level)
        own = summed(cell).take(cell, axis=1)
    others = totals.take(level, axis=1) - own
    some, targets, counts = (A.take(screened, axis=-1) for A in (others, Y.T, weights))
    rss = [np.sum(counts * (targets - shrunk(some, each)) ** 2) for each in _SHRINKAGES]
    best = _SHRINKAGES[np.argmin(rss)]
    return shrunk(totals, best).T.copy(), shrunk(others, best).T
