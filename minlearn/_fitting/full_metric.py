"""Slanted directions for the learned distance, as images, spectra and many classes need.

Rotated copies of the numbers join the radial terms, and the likelihood decides their share.
"""

from functools import partial
from itertools import repeat

import numpy as np

from .._core import limits
from .._core.holdout import Holdout
from .._core.kernels import EUCLIDEAN
from .._core.sample import Sample
from .._numerics import Array, linalg, threads
from .._solvers.exact import Exact
from .likelihood import Prior, Rows, Weights, maximize

_STEPS = 6  # mostly for the share; the other weights are near their best already
_LEAST_SHARE = 0.1  # of the radial distance; a rotation that earns less is not worth its cost
_MOST_TARGETS = 32  # of more, random combinations stand in for the gradients
_SMOOTHING = 0.05  # of the spline whose gradients are taken; they hardly depend on it
_POWER = 0.35  # ½ would take the outer product itself as the metric, and its noise with it
_NEGLIGIBLE = 0.01  # of the variance; the directions that hold the last of it are left out


def rotation(V: Array, Y: Array, weights: Array, A: Array, rounds: int) -> Array:
    """Refine A, such that V @ A stretches V along the directions in which Y changes.

    This is the average gradient outer product of Radhakrishnan, Beaglehole, Pandit and Belkin,
    on a distance spline, which has no width to tune. V @ A has about V's total variance.
    """
    variance = V.var(axis=0).sum()
    if not (variance > 0 and np.ptp(Y, axis=0).any()):
        return A
    if Y.shape[1] > _MOST_TARGETS:
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (Y.shape[1], _MOST_TARGETS))
        Y = linalg.matmul(Y, signs)
    rows = Sample.unmerged(V, Y, weights)
    for _ in range(rounds):
        Z = linalg.matmul(V, A)
        solver = Exact(EUCLIDEAN.matrix(Z, Z), rows, spline=True)
        if (solution := solver.solve(_SMOOTHING * solver.unit, Holdout.of(rows, 0), True)) is None:
            break
        slopes = linalg.matmul(EUCLIDEAN.gradient(Z, Z, solution.coef).reshape(-1, Z.shape[1]), A.T)
        values, vectors = linalg.eigh(linalg.matmul(slopes.T, slopes))
        if not values[-1] > 0:
            break
        A = vectors[:, ::-1] * (values[::-1] / values[-1]).clip(1e-10) ** _POWER
        A *= np.sqrt(variance / linalg.matmul(V, A).var(axis=0).sum())
    sizes = linalg.matmul(V, A).var(axis=0)
    return A[:, np.cumsum(sizes[::-1])[::-1] > _NEGLIGIBLE * variance]


def _appended(columns: Array, weight: float, count: int) -> Array:
    return np.c_[columns, np.tile([[weight], [0], [0], [0], [np.inf]], count)]


def offer(rows: Rows, at: Weights, prior: Prior) -> tuple[Array, Weights] | None:
    """Return the map from the features to themselves and their rotation, and the new weights.

    Each block is given the rotation that was learned from another, so that it judges it fairly.
    """
    n_old = rows.Z.shape[1]
    numbers, parts = slice(rows.n_codes, n_old), rows.parts(fewest=2)
    scales = np.sqrt(at.columns[0, numbers])
    V = rows.Z[:, numbers] * scales

    def learned_on(part: Array, start: Array, rounds: int) -> Array:
        return rotation(V[part], rows.Y[part], rows.weights[part], start, rounds)

    rotations = threads.each(partial(learned_on, start=np.eye(len(scales)), rounds=2), parts)
    n_new = max(A.shape[1] for A in rotations)
    rotations = [np.pad(A, ((0, 0), (0, n_new - A.shape[1]))) for A in rotations]
    others = zip(parts, rotations[1:] + rotations[:1], strict=True)
    blocks = [rows.block(part, linalg.matmul(V[part], A)) for part, A in others]

    # The two start with half each. The share is free, and the old relevances may move a little.
    center = Weights(_appended(at.columns, 0.5, n_new), at.scalars)
    center.columns[0, numbers] /= 2
    sources = np.r_[prior.sources, np.full(n_new, len(prior.relevance))]
    second = Prior(center, sources, np.r_[0.3 * prior.relevance, 2.0], 0.0, prior.square_power)
    columns, scalars = maximize(repeat(blocks), second, _STEPS)[0]
    straight = np.sum(columns[0, numbers] * rows.Z[:, numbers].var(axis=0))
    rotated = columns[0, -1] * V.var(axis=0).sum()
    if rotated < _LEAST_SHARE * (straight + rotated):
        return None
    mean = np.hstack(rotations) / len(rotations) ** 0.5  # gives the mean of their squared distances
    A = scales[:, None] * learned_on(np.arange(min(len(V), limits.LEARNING_ROWS)), mean, 1)
    mixing = np.c_[np.eye(n_old), np.pad(A, ((rows.n_codes, 0), (0, 0)))]
    return mixing, Weights(_appended(columns[:, :n_old], columns[0, -1], A.shape[1]), scalars)
