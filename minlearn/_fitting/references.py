"""Choosing the references: rows of the sample, or k-means centres."""

import warnings
from dataclasses import dataclass

import numpy as np

from .._numerics import Array, clustering
from .._numerics.kernels import Kernel, distance_matrix
from .._numerics.memory import blocks
from .data import Sample, distinct

MOST_CLUSTERS = 1000  # when their number is automatic


def count(n_references: str | int | float, n_rows: int, cap: int) -> int:
    """Turn ``n_references`` into a number, at most `n_rows`."""
    if isinstance(n_references, str):
        return min(cap, n_rows) if n_references == "auto" else n_rows
    if isinstance(n_references, (int, np.integer)):
        return min(int(n_references), n_rows)
    return max(1, round(float(n_references) * n_rows))


def maximin(kernel: Kernel, X: Array, n_picks: int, columns: Array | None = None) -> Array:
    """Start at the first row, and keep adding the row farthest from those picked.

    Distance is the kernel's own if it is one, and otherwise Euclidean. Precomputed distances need
    the `columns` that belong to the rows of X.
    """
    measure = kernel if kernel.is_distance else Kernel("euclidean")
    points = columns if measure.precomputed and columns is not None else X
    gaps, picks = np.full(len(X), np.inf), [0]
    while len(picks) < min(n_picks, len(X)):
        gaps = np.minimum(gaps, -measure.matrix(X, points[picks[-1:]])[:, 0])
        gaps[picks[-1]] = -np.inf
        picks.append(int(np.argmax(gaps >= gaps.max() * (1 - 1e-9))))  # ties ignore rounding
    return np.array(picks)


def choose(
    method: str, n_picks: int, kernel: Kernel, Z: Array, sample: Sample, rng: np.random.Generator
) -> Array:
    """Return the places of the references among the sample's distinct rows, scaled as Z.

    Random and maximin choices are nested: the first K of a longer choice are a choice of K.
    """
    if method == "maximin":
        return maximin(kernel, Z, n_picks, sample.rows[sample.first])
    if method != "kmeans" or n_picks == len(Z):
        return np.arange(n_picks)  # the sample is shuffled
    centers = clustering.kmeans(Z, sample.weights, n_picks, rng, n_init=1).centers
    free, picks = np.ones(len(Z), dtype=bool), []
    for part in blocks(n_picks, len(Z)):
        for gaps in distance_matrix(centers[part], Z):
            gaps[~free] = np.inf
            picks.append(int(np.argmax(gaps <= gaps.min() * (1 + 1e-6))))
            free[picks[-1]] = False
    return np.array(picks)


@dataclass(frozen=True)
class Clusters:
    """k-means centres as references; `per_class` clusters each class on its own."""

    n_clusters: int | str
    n_init: int | str
    per_class: bool = False

    def centers(self, Z: Array, sample: Sample, rng: np.random.Generator) -> Array:
        """Cluster the scaled rows Z, and return the clusters' means in the user's units."""
        total = min(round(10 * len(Z) ** 0.5), MOST_CLUSTERS)  # generous: the penalty smooths
        total = total if self.n_clusters == "auto" else int(self.n_clusters)
        weights = sample.weights[None]  # (groups, rows)
        if self.per_class and total >= sample.Y.shape[1]:
            weights = weights * sample.mean().T  # a row with two labels is in both groups
            weights = weights[weights.any(axis=1)]
        sizes = np.count_nonzero(weights, axis=1)
        if self.n_clusters != "auto" and total > len(Z):
            warnings.warn(
                f"n_clusters={total} is more than the {len(Z)} distinct rows, so each of those is "
                "a centre. Lower n_clusters.",
                stacklevel=6,
            )
        centers = []
        for group, k in zip(weights, _share(total, sizes), strict=True):
            rows = np.flatnonzero(group)
            labels = np.arange(k)
            if k < len(rows):
                n_init = (3 if k <= 100 else 1) if self.n_init == "auto" else int(self.n_init)
                labels = clustering.kmeans(Z[rows], group[rows], k, rng, n_init).labels
            sums, mass = np.zeros((k, sample.X.shape[1])), np.bincount(labels, group[rows], k)
            origin = sample.X[rows[0]]
            np.add.at(sums, labels, group[rows, None] * (sample.X[rows] - origin))
            centers.append(origin + sums[mass > 0] / mass[mass > 0, None])
        stacked = np.vstack(centers)
        return stacked[distinct(stacked)[0]]


def _share(total: int, sizes: Array) -> Array:
    """Split the centres evenly, as the paper does; a small class passes on those it cannot use."""
    shares = np.zeros(len(sizes), dtype=int)
    for turn, group in enumerate(np.argsort(sizes, kind="stable")):
        shares[group] = min(sizes[group], (total - shares.sum()) // (len(sizes) - turn))
    return shares
