"""k-means: k-means++ seeding, and Lloyd's iteration with distance bounds.

The bounds only skip work, so the clusters are those of plain Lloyd. Each row keeps an upper bound
on the distance to its own centre and a lower bound on the distance to any other (Hamerly, 2010).
When the two cross, the row walks outwards through its centre's nearest centres until the triangle
inequality rules out the rest. Rows for which that walk would be long go to the vectorised
distance loop instead.
"""

import math
from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numba import prange

from . import Array, distances, linalg
from .dispatch import compiled, driver, frozen, run
from .memory import blocks
from .neighbors import least

_ROWS = 512
_WALK = 32  # the most neighbouring centres that a row visits
_SEEDING_ROWS = 50_000
_SLACK = 1 + 1e-12  # keeps rounding in the bounds from skipping a near tie
_UNDECIDED = -1
_SQUARED = distances.Form(distances.SQUARES, distances.SCALED, 1.0)


class Clustering(NamedTuple):
    """The result of one run."""

    centers: Array
    labels: Array
    inertia: float
    n_iter: int


def _squared_distances(X: Array, Z: Array) -> Array:
    return distances.fill(np.asarray(X, np.float64), Z, _SQUARED)


@compiled
def _distance(x: Array, z: Array) -> float:
    total = 0.0
    for f in range(len(x)):
        total += (x[f] - z[f]) ** 2
    return math.sqrt(total)


@compiled
def _assign(
    start: int, stop: int, X: Array, centers: Array, neighbors: Array, spacings: Array,
    moved: Array, drift: Array, old: Array, labels: Array, upper: Array, lower: Array,
) -> None:  # fmt: skip
    for i in range(start, stop):
        own = labels[i] = old[i]
        reach = upper[i] + moved[own]
        # Centres among the neighbours moved by at most drift[own]; the others are far away.
        floor = min(lower[i] - drift[own], spacings[own, -1] - reach)
        floor = max(floor, lower[i] - drift[-1], spacings[own, 0] - reach)
        if reach * _SLACK >= floor:
            reach = _distance(X[i], centers[own])
        if reach * _SLACK >= floor:
            if spacings[own, -1] <= 2 * reach * _SLACK:
                labels[i] = _UNDECIDED
                continue
            radius = reach
            floor = math.inf
            for rank in range(spacings.shape[1]):
                bound = spacings[own, rank] - radius  # for this centre and all later ones
                if bound > floor or bound > 2 * reach or rank == neighbors.shape[1]:
                    floor = min(floor, bound)
                    break
                other = neighbors[own, rank]
                distance = _distance(X[i], centers[other])
                if distance < reach or (distance == reach and other < labels[i]):
                    floor = reach
                    reach = distance
                    labels[i] = other
                else:
                    floor = min(floor, distance)
        upper[i] = reach
        lower[i] = floor


@driver
def _assign_all(start: int, stop: int, *rest: Any) -> None:
    for block in prange((stop - start + _ROWS - 1) // _ROWS):
        i = start + block * _ROWS
        _assign(i, min(i + _ROWS, stop), *rest)


@compiled
def _two_nearest(
    start: int, stop: int, squared: Array, rows: Array, labels: Array, upper: Array, lower: Array
) -> None:
    for i in range(start, stop):
        best = 0
        first = math.inf
        second = math.inf
        for j in range(squared.shape[1]):
            value = squared[i, j]
            if value < second:
                if value < first:
                    second = first
                    first = value
                    best = j
                else:
                    second = value
        labels[rows[i]] = best
        upper[rows[i]] = math.sqrt(first)
        lower[rows[i]] = math.sqrt(second)


@driver
def _two_nearest_all(start: int, stop: int, *rest: Any) -> None:
    for block in prange((stop - start + _ROWS - 1) // _ROWS):
        i = start + block * _ROWS
        _two_nearest(i, min(i + _ROWS, stop), *rest)


@compiled
def _transfer(
    X: Array, weights: Array, origin: Array, old: Array, new: Array, sums: Array, counts: Array
) -> int:
    """Move the rows that changed cluster between the sums, in row order; count them."""
    changed = 0
    for i in range(len(X)):
        if old[i] != new[i]:
            changed += 1
            for cluster, sign in ((old[i], -1), (new[i], 1)):
                if cluster != _UNDECIDED and weights[i] > 0:
                    counts[cluster] += sign
                    sums[cluster, -1] += sign * weights[i]
                    for f in range(len(origin)):
                        sums[cluster, f] += sign * weights[i] * (X[i, f] - origin[f])
    return changed


def _search(X: Array, centers: Array, rows: Array, outputs: tuple[Array, Array, Array]) -> None:
    """Measure these rows against every centre, and write their labels and both bounds."""
    for part in blocks(len(rows), max(centers.shape)):
        squared = _squared_distances(X.take(rows[part], axis=0), centers)
        inputs = (squared, rows[part])
        run(_two_nearest, _two_nearest_all, len(squared), 8 * len(centers), inputs, outputs)


def nearest(X: Array, centers: Array) -> tuple[Array, Array, Array]:
    """Return each row's nearest centre, the distance to it, and that to the second nearest."""
    outputs = np.empty(len(X), dtype=np.int64), np.empty(len(X)), np.empty(len(X))
    _search(X, centers, np.arange(len(X)), outputs)
    return outputs


def _neighborhoods(centers: Array) -> tuple[Array, Array]:
    """Return each centre's nearest centres, and the distances to them and to the next one."""
    parts = []
    for rows in blocks(len(centers), len(centers)):
        squared = _squared_distances(centers[rows], centers)
        np.fill_diagonal(squared[:, rows], np.inf)
        parts.append(least(squared, min(_WALK + 1, len(centers))))
    neighbors, squared = map(np.vstack, zip(*parts, strict=True))
    return neighbors[:, :-1].astype(np.int64), np.sqrt(squared)


def squared_errors(X: Array, centers: Array, labels: Array) -> Array:
    """Return each row's squared distance to its own centre."""
    offsets = (X[rows] - centers.take(labels[rows], axis=0) for rows in blocks(*X.shape))
    return np.concatenate(list(map(linalg.squared_norms, offsets)))


def _restart_empty(X: Array, weights: Array, centers: Array, labels: Array, empty: Array) -> bool:
    """Put the empty clusters on the rows that are served worst; say whether any was moved."""
    errors = squared_errors(X, centers, labels) * (weights > 0)
    rounding = (8 * np.finfo(float).eps * np.abs(centers).max()) ** 2 * X.shape[1]
    worst = np.argsort(-errors, kind="stable")[: len(empty)]
    worst = worst[errors[worst] > rounding]
    centers[empty[: len(worst)]] = X[worst]
    return len(worst) > 0


def lloyd(X: Array, weights: Array, centers: Array, max_iter: int, tolerance: float) -> Clustering:
    """Iterate until no row changes cluster, or the centres' squared moves sum to `tolerance`."""
    origin = frozen(X[0].astype(np.float64))
    weights = frozen(weights)
    X = frozen(X)
    sums = np.zeros((len(centers), X.shape[1] + 1))  # of w (x − origin), and of w
    counts = np.zeros(len(centers), dtype=np.int64)
    labels, upper, lower = nearest(X, centers)
    old = np.full(len(X), _UNDECIDED, dtype=np.int64)
    n_iter = 0
    while n_iter < max_iter:
        n_iter += 1
        changed = _transfer(X, weights, origin, frozen(old), frozen(labels), sums, counts)
        filled = (counts > 0) & (sums[:, -1] > 0)
        previous = centers
        centers = centers.copy()
        centers[filled] = origin + sums[filled, :-1] / sums[filled, -1:]
        sums[counts == 0] = 0.0
        restarted = not filled.all() and _restart_empty(
            X, weights, centers, labels, np.flatnonzero(~filled)
        )
        if not (changed or restarted):
            break

        moved = np.linalg.norm(centers - previous, axis=1)
        neighbors, spacings = _neighborhoods(centers)
        drift = np.append(moved[neighbors].max(axis=1, initial=0.0), moved.max())
        old, labels = labels, old
        inputs = (X, centers, neighbors, spacings, moved, drift, old)
        run(_assign, _assign_all, len(X), 60 + 4 * X.shape[1], inputs, (labels, upper, lower))
        _search(X, centers, np.flatnonzero(labels == _UNDECIDED), (labels, upper, lower))
        if not restarted and np.sum(moved**2) <= tolerance:
            break
    inertia = float(np.sum(weights * squared_errors(X, centers, labels)))
    return Clustering(centers, labels, inertia, n_iter)


def seed(X: Array, weights: Array, k: int, rng: np.random.Generator) -> Array:
    """Choose k rows by greedy k-means++ (Arthur and Vassilvitskii, 2007), from a sample if many."""
    rows = np.flatnonzero(weights > 0)
    most = max(_SEEDING_ROWS, 10 * k)
    if len(rows) > most:
        rows = np.sort(rng.choice(rows, most, replace=False))
    X = np.asarray(X[rows], dtype=np.float64)
    weights = weights[rows]
    closest = np.full(len(X), np.inf)
    chances = weights
    picks = []
    for turn in range(k):
        cumulative = np.cumsum(chances)
        draws = rng.random(2 + int(math.log(k)) if turn else 1) * cumulative[-1]
        trials = np.searchsorted(cumulative, draws).clip(max=len(X) - 1)
        options = np.minimum(_squared_distances(X, X[trials]), closest[:, None])
        left = np.einsum("i,ij->j", weights, options)
        best = int(np.argmax(left <= left.min() * (1 + 1e-6)))  # rounding must not break a tie
        picks.append(trials[best])
        closest = options[:, best]
        chances = weights * closest
    return X[picks]


def mean_variance(X: Array) -> float:
    """Return the variance of the average feature, the unit of the tolerance, from spread rows."""
    return float(X[:: len(X) // 2000 + 1].var(axis=0, dtype=np.float64).mean())


def best(runs: Iterable[Clustering]) -> Clustering:
    """Return the run of least inertia. Of equals the first wins, whatever their rounding."""
    return reduce(lambda a, b: b if b.inertia < a.inertia * (1 - 1e-6) else a, runs)


def kmeans(X: Array, weights: Array, k: int, rng: np.random.Generator, n_init: int) -> Clustering:
    """Return the best of `n_init` runs, as the models use it to rank references."""
    tolerance = 1e-4 * mean_variance(X)
    runs = (lloyd(X, weights, seed(X, weights, k, rng), 100, tolerance) for _ in range(n_init))
    return best(runs)
