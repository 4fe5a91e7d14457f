"""Learning a metric from the targets, on a few hundred to a few thousand rows.

Both learners read the distance spline as a Gaussian process (Brownian motion plus noise), which
has no width to tune. `feature_weights` maximises its likelihood. `mixing` stretches space along
the directions in which the fitted function changes: the average gradient outer product of
Radhakrishnan, Beaglehole, Pandit and Belkin.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._core.holdout import Holdout
from .._core.kernels import EUCLIDEAN, zero_tolerance
from .._core.sample import Sample
from .._numerics import Array, linalg
from .._solvers.exact import Exact

_MOST_FEATURES = 128  # of more, only the most promising get a weight
_MOST_TARGETS = 32  # of more, random combinations stand in for the gradients


class Metric(NamedTuple):
    """A weight for each column, and the spline's ``alpha`` under those weights."""

    scales: Array
    alpha: float


def _likelihood(Z: Array, Y: Array, weights: Array, alpha: float) -> tuple[float, Array, float]:
    """Return −log likelihood, and its slopes in each feature's log-scale and in log(alpha).

    The intercept is integrated out, and the signal's variance is set to its best value.
    """
    n = len(Z)
    K = EUCLIDEAN.matrix(Z, Z)
    G = K.copy()
    linalg.make_definite(G)
    if not linalg.cholesky(linalg.add_to_diagonal(G, alpha / weights)):
        return np.inf, np.zeros(Z.shape[1]), 0.0
    log_determinant = 2 * np.log(G.diagonal()).sum()
    P = linalg.invert(G)
    solved = linalg.matmul(P, np.c_[Y, np.ones(n)])
    v = solved[:, -1]
    coef = solved[:, :-1] - np.outer(v, solved[:, :-1].sum(axis=0) / v.sum())
    misfit = max(np.sum(coef * Y), 1e-300)
    value = ((n - 1) * np.log(misfit) + log_determinant + np.log(v.sum())) / 2

    # The slope along any change dG is tr(P dG) / 2, once P has lost these outer products.
    outer = np.c_[coef * np.sqrt((n - 1) / misfit), v / np.sqrt(v.sum())]
    linalg.matmul(outer, outer.T, add_to=P, scale=-1.0)
    alpha_slope = alpha * np.sum(P.diagonal() / weights) / 2
    K[-zero_tolerance(K) <= K] = -np.inf
    P /= K
    moved = linalg.matmul(P, np.c_[Z, np.ones(n)])
    return value, np.sum(Z * (Z * moved[:, -1:] - moved[:, :-1]), axis=0), alpha_slope


def _descend(objective: Callable[[Array], tuple[float, Array]], x: Array, steps: int) -> Array:
    """Take at most so many BFGS steps, none longer than 1.5 in any coordinate."""
    value, slope = objective(x)
    H, trust = np.diag(1 / np.sqrt(1 + slope**2)), 1.5
    for _ in range(steps):
        step = -np.einsum("ij,j->i", H, slope)
        if -np.sum(step * slope) < 0.1:  # nothing significant is left to gain
            break
        step *= min(1.0, trust / np.abs(step).max())
        new_value, new_slope = objective(x + step)
        change = new_slope - slope
        if np.isfinite(new_value) and (curvature := np.sum(step * change)) > 0:
            left = np.eye(len(x)) - np.outer(step, change) / curvature
            H = linalg.matmul(linalg.matmul(left, H), left.T) + np.outer(step, step) / curvature
        if new_value < value:
            x, value, slope, trust = x + step, new_value, new_slope, 1.5
        else:
            trust = np.abs(step).max() / 2
    return x


def feature_weights(
    U: Array, Y: Array, weights: Array, start: Metric, prior: float, steps: int
) -> Metric:
    """Improve a weight for each column of U, and the ``alpha`` that goes with them.

    `prior` is the precision with which the weights' logarithms are drawn towards their mean.
    """
    U = U - U.mean(axis=0)
    used = np.flatnonzero(start.scales * np.ptp(U, axis=0))
    if not len(used):
        return start
    if len(used) > _MOST_FEATURES:
        slopes = _likelihood(U[:, used] * start.scales[used], Y, weights, start.alpha)[1]
        used = np.sort(used[np.lexsort((slopes, -start.scales[used]))[:_MOST_FEATURES]])
    V = U[:, used]

    def objective(x: Array) -> tuple[float, Array]:
        value, slopes, alpha_slope = _likelihood(V * np.exp(x[1:]), Y, weights, np.exp(x[0]))
        spread = x[1:] - x[1:].mean()
        return value + prior * np.sum(spread**2) / 2, np.r_[alpha_slope, slopes + prior * spread]

    x = _descend(objective, np.log(np.r_[start.alpha, start.scales[used]]), steps)
    x = np.exp(x - x[1:].mean())  # stretching space and alpha alike changes nothing
    scales = np.zeros(U.shape[1])
    scales[used] = x[1:]
    return Metric(scales, float(x[0]))


def mixing(U: Array, Y: Array, weights: Array, metric: Metric) -> Array:
    """Return a full matrix A to take the place of the weights, so that rows become U @ A."""
    used = np.flatnonzero(metric.scales)
    V = U[:, used] * metric.scales[used]
    A, spread = np.eye(len(used)), V.var(axis=0).sum()
    for _ in range(2):
        Z = linalg.matmul(V, A)
        solver, sample = spline(Z, Y, weights)
        solution = solver.solve(metric.alpha, Holdout.of(sample, 1))
        if solution is None:
            break
        coef = solution.coef
        if coef.shape[1] > _MOST_TARGETS:
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (coef.shape[1], _MOST_TARGETS))
            coef = linalg.matmul(coef, signs)
        slopes = linalg.matmul(EUCLIDEAN.gradient(Z, Z, coef).reshape(-1, len(A)), A.T)
        values, vectors = linalg.eigh(linalg.matmul(slopes.T, slopes))
        if not values[-1] > 0:
            break
        # A square root would take the outer product itself as the metric; go only half as far.
        A = linalg.matmul(vectors * (values / values[-1]).clip(1e-10) ** 0.25, vectors.T)
        A *= np.sqrt(spread / linalg.matmul(V, A).var(axis=0).sum())
    full = np.zeros((U.shape[1], len(used)))
    full[used] = metric.scales[used, None] * A
    return full


def spline(Z: Array, Y: Array, weights: Array) -> tuple[Exact, Sample]:
    """Set up the distance spline on these rows."""
    sample = Sample(Z, np.arange(len(Z)), Y, weights, np.arange(len(Z)))
    return Exact(EUCLIDEAN.matrix(Z, Z), sample, spline=True), sample
