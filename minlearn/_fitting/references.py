"""Choosing references: among the rows or as k-means centres, and among the targets."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._core import limits, untracked
from .._core.data import Data
from .._core.features import Features
from .._core.kernels import EUCLIDEAN, Kernel
from .._core.sample import Sample, distinct
from .._core.targets import OutputDistances
from .._numerics import Array, clustering, linalg
from .._numerics.distances import distance_matrix
from .._numerics.memory import blocks
from .._solvers.problem import Problem
from .._solvers.routes import least_squares
from .._solvers.tuning import Alphas
from .._warnings import warn

_OUTPUT_REFERENCES = 24  # for one target, these do as well as one for each row
_MOST_OUTPUT_COLUMNS = 96  # shared among several targets, since each costs as much as a target


@dataclass(frozen=True)
class ReferenceRule:
    """How many references there are, and how they are found."""

    method: str = "auto"  # or "random", "maximin", "kmeans", "centers", or "given" `rows`
    size: str = "auto"  # or "cv", or a "count" or a "share" given as `amount`
    amount: float = 0  # for "auto", the most
    rows: tuple[int, ...] = ()
    n_init: int | None = None  # of k-means, for "centers"
    per_class: bool = False

    @property
    def automatic(self) -> bool:
        """Whether the user left both choices to us."""
        return self.method == self.size == "auto"

    def count(self, n_rows: int) -> int:
        """Return the number of references to take from so many rows."""
        if self.method == "given":
            return len(self.rows)
        if self.size == "share":
            return max(1, round(self.amount * n_rows))
        return n_rows if self.size == "cv" else min(int(self.amount), n_rows)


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
    rule: ReferenceRule,
    features: Features,
    kernel: Kernel,
    count: int,
    rng: np.random.Generator,
) -> References:
    """Choose the references."""
    if rule.method == "centers":
        return References(_centers(rule, features(pool.X), pool, rng))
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
    return References.at(pool, places(rule.method, count, features, kernel, pool, rng))


def among_unlabeled(
    data: Data,
    pool: Sample,
    labeled: Sample,
    rule: ReferenceRule,
    features: Features,
    kernel: Kernel,
    count: int,
    rng: np.random.Generator,
) -> References:
    """Do as `choose` does, in a pool of which few rows are labelled."""
    if rule.method != "given" and count == len(pool):
        return References.at(pool, np.argsort(pool.first))  # in the user's order
    if rule.method == "auto":
        pool = labeled.last(count // 2) + pool  # the labelled rows matter most
    return choose(data, replace(pool, whole=False), rule, features, kernel, count, rng)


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
        return _maximin(kernel, features(sample.X), count, sample.rows[sample.first])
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


def _maximin(kernel: Kernel, X: Array, count: int, columns: Array | None = None) -> Array:
    """Start at the first row, and keep adding the row farthest from those picked.

    Distance is the kernel's own if it is one, and otherwise Euclidean. Precomputed distances need
    the `columns` that belong to the rows of X.
    """
    measure = kernel if kernel.is_distance else EUCLIDEAN
    points = columns if measure.precomputed and columns is not None else X
    gaps, picks = np.full(len(X), np.inf), [0]
    while len(picks) < min(count, len(X)):
        gaps = np.minimum(gaps, -measure.matrix(X, points[picks[-1:]])[:, 0])
        gaps[picks[-1]] = -np.inf
        picks.append(int(np.argmax(gaps >= gaps.max() * (1 - 1e-9))))  # ties ignore rounding
    return np.array(picks)


def near_boundaries(problem: Problem, chosen: References, rng: np.random.Generator) -> References:
    """Draw references in proportion to a small model's errors, since classes change only there."""
    sample, count = problem.sample, len(chosen.X)
    if len(sample) <= 1.5 * count:  # too few would be left to choose from
        return chosen
    pilot = problem.on(sample.last(count // 2))  # these rows later judge alpha, so none is drawn
    solution, rest = least_squares(pilot, Alphas(), untracked).solution, sample[: -(count // 2)]
    expansion = pilot.basis.kernel.expansion(pilot.basis.points, solution.coef)
    guess = pilot.loss.targets.decode(expansion(pilot.basis.features(rest.X)) + solution.intercept)
    errors = rest.weights * linalg.squared_norms(guess - rest.mean())
    turns = rng.exponential(size=len(rest)) / (errors + 1e-300)
    return References.at(rest, np.argsort(turns)[:count])


def _centers(rule: ReferenceRule, Z: Array, sample: Sample, rng: np.random.Generator) -> Array:
    """Cluster the scaled rows Z, and return the clusters' means in the user's units."""
    total = int(rule.amount)
    if rule.size == "auto":
        total = min(round(10 * len(Z) ** 0.5), limits.MOST_CLUSTERS)  # ample: the penalty smooths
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
        centers.append(origin + sums[mass > 0] / mass[mass > 0, None])
    stacked = np.vstack(centers)
    return stacked[distinct(stacked)[0]]


def _share(total: int, sizes: Array) -> Array:
    """Split the centres evenly, as the paper does; a small class passes on those it cannot use."""
    shares = np.zeros(len(sizes), dtype=int)
    for turn, group in enumerate(np.argsort(sizes, kind="stable")):
        shares[group] = min(sizes[group], (total - shares.sum()) // (len(sizes) - turn))
    return shares


@dataclass(frozen=True)
class OutputRule:
    """How the MLM's output references are found, and how their distances are decoded."""

    method: str  # "auto", "paired", or "spread" for `count` of them
    count: int
    solver: str
    classes: bool

    def targets(self, sample: Sample, paired: Array | None, unit: Array) -> OutputDistances:
        """Build the encoding.

        `paired` holds the targets of the input references, or None when those are all the rows.
        `unit` is each target's spread, which matters only when targets share a distance.
        """
        Y, weights, separate, solver = sample.Y, None, False, self.solver
        n_targets = Y.shape[1]
        if self.method == "paired":
            points, weights = (Y, sample.row_weights) if paired is None else (paired, None)
        elif self.classes:
            points = np.eye(n_targets)
        elif self.method == "auto" or n_targets == 1:
            count = self.count or np.clip(_MOST_OUTPUT_COLUMNS // n_targets, 2, _OUTPUT_REFERENCES)
            points, separate = np.linspace(Y.min(axis=0), Y.max(axis=0), int(count)), n_targets > 1
        else:
            options = Y[distinct(Y)[0]]
            points = options[_maximin(EUCLIDEAN, options / unit, self.count)]
        if solver == "auto":
            solver = "nearest" if self.classes else "lm" if separate or n_targets == 1 else "linear"
        first, columns = distinct(points)
        scale = unit if n_targets > 1 else np.ones(1)
        counts = np.bincount(columns, weights).astype(np.float64)
        return OutputDistances(
            points[first], counts, columns, scale, solver, separate, self.classes
        )
