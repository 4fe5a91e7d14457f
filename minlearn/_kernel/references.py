"""Choosing references: among the rows or as k-means centres."""

from dataclasses import dataclass

import numpy as np

from .._data import sampling
from .._data.data import Data
from .._data.features import CYCLE, DAY_OF_MONTH, LEVEL, Features
from .._data.sample import Sample, distinct
from .._model.basis import Basis, Kernel
from .._numerics import Array, clustering, linalg
from .._numerics.distances import distance_matrix
from .._numerics.memory import blocks
from .._warnings import warn
from .kernels import EUCLIDEAN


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


def choose(
    rule: ReferenceRule, count: int, basis: Basis, data: Data, pool: Sample,
    rng: np.random.Generator,
) -> Sample:  # fmt: skip
    """Choose the references. An automatic choice makes sure of rare rows."""
    if rule.method == "given":
        return _given(data, rule.rows)
    if rule.method == "centers":
        return _centers(rule, count, basis.features, pool, rng)
    picks = pick(rule.method, count, basis, pool, rng)
    if rule.method == "auto":
        rare = sampling.rare(pool, basis.features)
        missing = rare[~np.isin(rare, picks)][: count // 2]
        picks = np.r_[picks[: count - len(missing)], missing]
    return pool[picks]


def choose_for_graph(
    rule: ReferenceRule, count: int, basis: Basis, data: Data, pool: Sample, labeled: Sample,
    rng: np.random.Generator,
) -> Sample:  # fmt: skip
    """Choose among all the rows. An automatic choice makes sure of the labelled ones."""
    if rule.method == "given":
        return _given(data, rule.rows)
    if count == len(pool):
        pool = pool[np.argsort(pool.first)]  # the user's order
    elif rule.method == "auto":
        pool = labeled.last(count // 2) + pool
    return pool[pick(rule.method, count, basis, pool, rng)]


def _given(data: Data, rows: tuple[int, ...]) -> Sample:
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
    distances = np.full(len(X), np.inf)
    picks = [0]
    while len(picks) < min(count, len(X)):
        distances = np.minimum(distances, -measure.matrix(X, points[picks[-1:]])[:, 0])
        distances[picks[-1]] = -np.inf
        farthest = distances >= distances.max() * (1 - 1e-9)  # ties ignore rounding
        picks.append(int(farthest.argmax()))
    return np.array(picks)


def pick(method: str, count: int, basis: Basis, sample: Sample, rng: np.random.Generator) -> Array:
    """Return the indices of the references among the sample's distinct rows.

    Random and maximin choices are nested: the first K of a longer choice are a choice of K.
    """
    if method == "maximin" and count < len(sample):
        return maximin(basis.kernel, basis.features(sample.X), count, sample.rows[sample.first])
    if method != "kmeans" or count == len(sample):
        return np.arange(count)  # the sample is shuffled
    Z = basis.features(sample.X)
    centers = clustering.kmeans(Z, sample.weights, count, rng, n_init=1).centers
    free = np.ones(len(Z), dtype=bool)
    picks = []
    for part in blocks(count, len(Z)):
        for distances in distance_matrix(centers[part], Z):
            distances[~free] = np.inf
            nearest = distances <= distances.min() * (1 + 1e-6)  # ties ignore rounding
            picks.append(int(nearest.argmax()))
            free[picks[-1]] = False
    return np.array(picks)


def check_count(rule: ReferenceRule, n_rows: int) -> None:
    """Warn if more centres were asked for than there are rows."""
    if rule.method == "centers" and rule.size != "auto" and rule.amount > n_rows:
        warn(
            f"n_clusters={rule.amount} is more than the {n_rows} distinct rows, so each of those "
            "is a centre. Lower n_clusters."
        )


def _centers(
    rule: ReferenceRule, total: int, features: Features, sample: Sample, rng: np.random.Generator
) -> Sample:
    """Cluster the rows' features, and return the clusters' means in the user's units."""
    Z = features(sample.X)
    unaveraged = features.source[np.isin(features.kind, (LEVEL, CYCLE, DAY_OF_MONTH))]
    weights = sample.weights[None]  # (classes, rows)
    if rule.per_class and total >= sample.Y.shape[1]:
        weights = weights * sample.mean().T  # a row with two labels is in both classes
        weights = weights[weights.any(axis=1)]
    found = []
    for members, k in zip(weights, _split(total, np.count_nonzero(weights, axis=1)), strict=True):
        rows = np.flatnonzero(members)
        labels = np.arange(k)
        if k < len(rows):
            n_init = rule.n_init or (3 if k <= 100 else 1)  # many centres vary little between runs
            labels = clustering.kmeans(Z[rows], members[rows], k, rng, n_init).labels
        sums = np.zeros((k, sample.X.shape[1]))
        mass = np.bincount(labels, members[rows], k)
        origin = sample.X[rows[0]]
        np.add.at(sums, labels, members[rows, None] * (sample.X[rows] - origin))
        means = origin + sums[mass > 0] / mass[mass > 0, None]
        # Categories, dates and missing values have no mean, so a centre takes its middle row's.
        odd = np.union1d(np.flatnonzero(np.isnan(means).any(axis=0)), unaveraged)
        if len(odd):
            sums = np.zeros((k, Z.shape[1]))
            np.add.at(sums, labels, members[rows, None] * Z[rows])
            distances = linalg.squared_norms(Z[rows] - sums[labels] / mass[labels, None])
            order = np.lexsort((distances, labels))
            middle = rows[order[np.unique(labels[order], return_index=True)[1]]]
            means[:, odd] = sample.X[middle][:, odd]
        found.append(means)
    X = np.vstack(found)
    X = X[distinct(X)[0]]
    return Sample.unmerged(X, X[:, :0], np.ones(len(X)))


def _split(total: int, sizes: Array) -> Array:
    """Split the centres evenly, as the paper does; a small class passes on those it cannot use."""
    counts = np.zeros(len(sizes), dtype=int)
    for turn, group in enumerate(np.argsort(sizes, kind="stable")):
        counts[group] = min(sizes[group], (total - counts.sum()) // (len(sizes) - turn))
    return counts
