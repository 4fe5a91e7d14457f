"""Learning a metric from the targets, on a few hundred to a few thousand rows.

Both learners read the distance spline as a Gaussian process (Brownian motion plus noise), which
has no width to tune. `feature_weights` maximises its likelihood. `mixing` stretches space along
the directions in which the fitted function changes: the average gradient outer product of
Radhakrishnan, Beaglehole, Pandit and Belkin.
"""

from collections.abc import Callable

import numpy as np

from .._numerics import Array, linalg
from .._numerics.kernels import Kernel, anchor
from .exact import Exact

DISTANCE = Kernel("euclidean")
MOST_FEATURES = 100  # of more, only the most promising get a weight
_PRIOR = 1.0  # precision of each log-weight around their mean
_EVALUATIONS = 12
_MIXING_ROUNDS = 2
_POWER = 0.25


def _likelihood(Z: Array, Y: Array, weights: Array, alpha: float) -> tuple[float, Array, float]:
    """Return −log likelihood, and its slopes in each feature's log-scale and in log(alpha).

    The intercept is integrated out, and the signal's variance is set to its best value.
    """
    n = len(Z)
    K = DISTANCE.matrix(Z, Z)
    G = K.copy()
    anchor(G)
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
    K[K == 0] = -np.inf
    P /= K
    moved = linalg.matmul(P, np.c_[Z, np.ones(n)])
    return value, np.sum(Z * (Z * moved[:, -1:] - moved[:, :-1]), axis=0), alpha_slope


def _descend(objective: Callable[[Array], tuple[float, Array]], x: Array) -> Array:
    """Take a fixed number of BFGS steps, none longer than 1.5 in any coordinate."""
    value, slope = objective(x)
    H, trust = np.diag(1 / np.sqrt(1 + slope**2)), 1.5
    for _ in range(_EVALUATIONS - 1):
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


def feature_weights(U: Array, Y: Array, weights: Array, alpha: float) -> tuple[Array, float]:
    """Return a weight for each column of U, and the ``alpha`` that goes with them."""
    U = U - U.mean(axis=0)
    used = np.flatnonzero(np.ptp(U, axis=0))
    if len(used) > MOST_FEATURES:
        slopes = _likelihood(U[:, used], Y, weights, alpha)[1]
        used = np.sort(used[np.argsort(slopes)[:MOST_FEATURES]])
    V = U[:, used]

    def objective(x: Array) -> tuple[float, Array]:
        value, slopes, alpha_slope = _likelihood(
            V * np.exp(x[1:]), Y, weights, alpha * np.exp(x[0])
        )
        spread = x[1:] - x[1:].mean()
        prior = _PRIOR * np.sum(spread**2) / 2
        return value + prior, np.r_[alpha_slope, slopes + _PRIOR * spread]

    x = _descend(objective, np.zeros(1 + len(used)))
    result = np.zeros(U.shape[1])
    result[used] = np.exp(x[1:] - x[1:].mean())
    return result, alpha * np.exp(x[0] - x[1:].mean())


def root(M: Array, power: float = 0.5) -> Array:
    """Return a power of the semidefinite M."""
    values, vectors = linalg.eigh(M)
    return linalg.matmul(vectors * values.clip(1e-10 * values[-1]) ** power, vectors.T)


def mixing(V: Array, Y: Array, weights: Array, alpha: float) -> Array:
    """Return a square matrix A such that V @ A predicts better, and spreads as widely as V."""
    A, spread = np.eye(V.shape[1]), V.var(axis=0).sum()
    for _ in range(_MIXING_ROUNDS):
        Z = linalg.matmul(V, A)
        solution = Exact(DISTANCE.matrix(Z, Z), Y, weights, True, "spline").solve(alpha, 0)
        if solution is None or not solution.coef.any():
            break
        slopes = DISTANCE.gradients(Z, Z, solution.coef).reshape(-1, len(A))
        outer = linalg.matmul(linalg.matmul(A, linalg.matmul(slopes.T, slopes)), A.T)
        A = root(outer, _POWER)
        A *= np.sqrt(spread / linalg.matmul(V, A).var(axis=0).sum())
    return A
