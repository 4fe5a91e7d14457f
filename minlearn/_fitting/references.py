"""Choosing references: among the rows or as k-means centres, and for the MLM among the targets."""

from dataclasses import dataclass

import numpy as np

from .._core.data import Data
from .._core.families import Family, Logistic
from .._core.features import CYCLE, DAY_OF_MONTH, LEVEL, Features
from .._core.kernels import EUCLIDEAN, Kernel
from .._core.sample import Sample, distinct
from .._core.targets import OutputDistances
from .._numerics import Array, clustering, linalg
from .._numerics.distances import distance_matrix
from .._numerics.memory import blocks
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
        if self.size == "auto" and self.method == "centers":  # ample, since the penalty smooths
            return min(round(10 * n_rows**0.5), int(self.amount), n_rows)
        return n_rows if self.size == "cv" else min(int(self.amount), n_rows)


@dataclass(frozen=True)
class OutputRule:
    """How the MLM's output references are found, and how their distances are decoded."""

    method: str  # "auto", "paired", or "spread" for `count` of them
    count: int
    solver: str

    def targets(
        self, family: Family, sample: Sample, paired: Array | None, unit: Array
    ) -> OutputDistances:
        """Build the encoding.

        `paired` holds the targets of the input references, or None when those are all the rows.
        `unit` is each target's spread, which matters only when targets share a distance.
        """
        Y, weights, separate, solver = sample.Y, None, False, self.solver
        n_targets = Y.shape[1]
        classes = isinstance(family, Logistic) and not family.multilabel
        if self.method == "paired":
            points, weights = (Y, sample.row_weights) if paired is None else (paired, None)
        elif classes:
            points = np.eye(n_targets)
        elif self.method == "auto" or n_targets == 1:
            count = self.count or np.clip(_MOST_OUTPUT_COLUMNS // n_targets, 2, _OUTPUT_REFERENCES)
            points, separate = np.linspace(Y.min(axis=0), Y.max(axis=0), int(count)), n_targets > 1
        else:
            options = Y[distinct(Y)[0]]
            points = options[maximin(EUCLIDEAN, options / unit, self.count)]
        if solver == "auto":
            solver = "nearest" if classes else "lm" if separate or n_targets == 1 else "linear"
        first, columns = distinct(points)
        scale = unit if n_targets > 1 else np.ones(1)
        counts = np.bincount(columns, weights).astype(np.float64)
        return OutputDistances(
            family, points[first], counts, columns, scale, solver, separate, classes
        )


def given(data: Data, rows: tuple[int, ...]) -> Sample:
    """Return these rows, in this order."""
    if max(rows) >= len(data):
        raise ValueError(
            f"references holds row number {max(rows)}, but X has only {len(data)} rows."
        )
    rising, order = np.unique(rows, return_inverse=True)
    X, Y, weights = (values[order] for values in data[rising].read())
    return Sample(X, np.arange(len(X)), Y, weights, np.array(rows))


def maximin(kernel: Kernel, X: Array, count: int, columns: Array | None = None) -> Array:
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
    if method == "maximin" and count < len(sample):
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


def check_centers(rule: ReferenceRule, n_rows: int) -> None:
    """Warn if more centres were asked for than there are rows."""
    if rule.size != "auto" and rule.amount > n_rows:
        warn(
            f"n_clusters={rule.amount} is more than the {n_rows} distinct rows, so each of those "
            "is a centre. Lower n_clusters."
        )


def centers(
    rule: ReferenceRule, total: int, features: Features, sample: Sample, rng: np.random.Generator
) -> Sample:
    """Cluster the rows' features, and return the clusters' means in the user's units."""
    Z, unaveraged = (
        features(sample.X),
        features.source[np.isin(features.kind, (LEVEL, CYCLE, DAY_OF_MONTH))],
    )
    weights = sample.weights[None]  # (classes, rows)
    if rule.per_class and total >= sample.Y.shape[1]:
        weights = weights * sample.mean().T  # a row with two labels is in both classes
        weights = weights[weights.any(axis=1)]
    found = []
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
        found.append(means)
    X = np.vstack(found)
    X = X[distinct(X)[0]]
    return Sample.unmerged(X, X[:, :0], np.ones(len(X)))


def _share(total: int, sizes: Array) -> Array:
    """Split the centres evenly, as the paper does; a small class passes on those it cannot use."""
    shares = np.zeros(len(sizes), dtype=int)
    for turn, group in enumerate(np.argsort(sizes, kind="stable")):
        shares[group] = min(sizes[group], (total - shares.sum()) // (len(sizes) - turn))
    return shares
