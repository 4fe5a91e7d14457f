"""Choosing references: among the rows, or as k-means centres."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._core import limits, untracked
from .._core.data import Data
from .._core.features import CYCLE, LEVEL, Features
from .._core.kernels import Kernel
from .._core.sample import Sample, distinct
from .._numerics import Array, clustering, linalg
from .._numerics.distances import distance_matrix
from .._numerics.memory import blocks
from .._solvers.problem import Problem
from .._solvers.routes import least_squares
from .._solvers.tuning import Alphas
from .._warnings import warn
from .draft import Draft
from .maximin import maximin
from .metric_learning import Metric
from .settings import ReferenceRule


class References(NamedTuple):
    """The references, in the user's units."""

    X: Array
    rows: Array | None = None  # their row numbers, unless they are centres
    Y: Array | None = None  # their targets; None when they are all the rows
    exact: bool = False

    @classmethod
    def all_of(cls, sample: Sample) -> "References":
        """Take every distinct row."""
        return cls(sample.X, sample.rows[sample.first], exact=sample.whole)

    @classmethod
    def at(cls, sample: Sample, places: Array) -> "References":
        """Take these distinct rows."""
        first = sample.first[places]
        return cls(sample.X[places], sample.rows[first], sample.Y[first])


def choose(
    data: Data,
    pool: Sample,
    rare: Array,
    rule: ReferenceRule,
    metric: Metric,
    count: int,
    rng: np.random.Generator,
) -> References:
    """Choose the references. An automatic choice makes sure of the pool's `rare` rows."""
    if rule.method == "centers":
        if rule.size == "auto" and pool.whole and _usual_clusters(len(pool)) >= len(pool):
            return References.all_of(pool)  # each row is a centre, so the exact route applies
        return References(_centers(rule, metric.features, pool, rng))
    if rule.method == "given":
        if max(rule.rows) >= len(data):
            raise ValueError(
                f"references holds row number {max(rule.rows)}, but X has only {len(data)} rows."
            )
        rising, order = np.unique(rule.rows, return_inverse=True)
        X, Y, _ = data[rising].read()
        return References(X[order], np.array(rule.rows), Y[order])
    if count == len(pool) and pool.whole:
        return References.all_of(pool)
    method = "random" if count == len(pool) else rule.method
    picks = places(method, count, metric.features, metric.kernel, pool, rng)
    return References.at(pool, _including(rare, picks) if rule.method == "auto" else picks)


def _including(rare: Array, picks: Array) -> Array:
    """Put rare rows in the place of the last picks, but of no more than half."""
    missing = rare[~np.isin(rare, picks)][: len(picks) // 2]
    return np.r_[picks[: len(picks) - len(missing)], missing]


def with_unlabeled(pool: Sample, labeled: Sample, rule: ReferenceRule, count: int) -> Sample:
    """Order a pool of which few rows are labelled, so that its first rows make good references."""
    if count == len(pool):
        return pool[np.argsort(pool.first)]  # all of them, in the user's order
    return labeled.last(count // 2) + pool if rule.method == "auto" else replace(pool, whole=False)


def places(
    method: str,
    count: int,
    features: Features,
    kernel: Kernel,
    sample: Sample,
    rng: np.random.Generator,
) -> Array:
    """Return the places of the references among the sample's distinct rows.

    Random and maximin choices are nested: the first K of a longer choice are a choice of K.
    """
    if method == "maximin":
        return maximin(kernel, features(sample.X), count, sample.rows[sample.first])
    if method != "kmeans" or count == len(sample):
        return np.arange(count)  # the sample is shuffled
    Z = features(sample.X)
    centers = clustering.kmeans(Z, sample.weights, count, rng, n_init=1).centers
    free, picks = np.ones(len(Z), dtype=bool), []
    for part in blocks(count, len(Z)):
        for gaps in distance_matrix(centers[part], Z):
            gaps[~free] = np.inf
            picks.append(int(np.argmax(gaps <= gaps.min() * (1 + 1e-6))))  # ties ignore rounding
            free[picks[-1]] = False
    return np.array(picks)


def near_boundaries(
    problem: Problem, chosen: References, rare: Array, rng: np.random.Generator
) -> References:
    """Draw references in proportion to a small model's errors, since classes change only there."""
    sample, count = problem.sample, len(chosen.X)
    if len(sample) <= 1.5 * count:  # too few would be left to choose from
        return chosen
    pilot = problem.on(sample.last(count // 2))  # these rows later judge alpha, so none is drawn
    solved, rest = least_squares(pilot, Alphas(), untracked), sample[: -(count // 2)]
    guess = Draft.of(pilot, solved).scorer()(pilot.basis.features(rest.X))
    errors = rest.weights * linalg.squared_norms(guess - rest.mean())
    turns = rng.exponential(size=len(rest)) / (errors + 1e-300)
    return References.at(sample, _including(rare, np.argsort(turns)[:count]))


def _usual_clusters(n_rows: int) -> int:
    return min(round(10 * n_rows**0.5), limits.MOST_CLUSTERS)  # ample, since the penalty smooths


def _centers(
    rule: ReferenceRule, features: Features, sample: Sample, rng: np.random.Generator
) -> Array:
    """Cluster the rows' features, and return the clusters' means in the user's units."""
    Z, unaveraged = features(sample.X), features.source[np.isin(features.kind, (LEVEL, CYCLE))]
    total = int(rule.amount)
    if rule.size == "auto":
        total = _usual_clusters(len(Z))
    elif total > len(Z):
        warn(
            f"n_clusters={total} is more than the {len(Z)} distinct rows, so each of those is "
            "a centre. Lower n_clusters."
        )
    weights = sample.weights[None]  # (classes, rows)
    if rule.per_class and total >= sample.Y.shape[1]:
        weights = weights * sample.mean().T  # a row with two labels is in both classes
        weights = weights[weights.any(axis=1)]
    centers = []
    for members, k in zip(weights, _share(total, np.count_nonzero(weights, axis=1)), strict=True):
        rows, labels = np.flatnonzero(members), np.arange(k)
        if k < len(rows):
            n_init = rule.n_init or (3 if k <= 100 else 1)  # many centres vary little between runs
            labels = clustering.kmeans(Z[rows], members[rows], k, rng, n_init).labels
        sums, mass = np.zeros((k, sample.X.shape[1])), np.bincount(labels, members[rows], k)
        origin = sample.X[rows[0]]
        np.add.at(sums, labels, members[rows, None] * (sample.X[rows] - origin))
        means = origin + sums[mass > 0] / mass[mass > 0, None]
        # Categories, dates and gaps have no mean, so there a centre takes its middle row's value.
        if len(odd := np.union1d(np.flatnonzero(np.isnan(means).any(axis=0)), unaveraged)):
            sums = np.zeros((k, Z.shape[1]))
            np.add.at(sums, labels, members[rows, None] * Z[rows])
            gaps = linalg.squared_norms(Z[rows] - sums[labels] / mass[labels, None])
            order = np.lexsort((gaps, labels))
            middle = rows[order[np.unique(labels[order], return_index=True)[1]]]
            means[:, odd] = sample.X[middle][:, odd]
        centers.append(means)
    stacked = np.vstack(centers)
    return stacked[distinct(stacked)[0]]


def _share(total: int, sizes: Array) -> Array:
    """Split the centres evenly, as the paper does; a small class passes on those it cannot use."""
    shares = np.zeros(len(sizes), dtype=int)
    for turn, group in enumerate(np.argsort(sizes, kind="stable")):
        shares[group] = min(sizes[group], (total - shares.sum()) // (len(sizes) - turn))
    return shares
