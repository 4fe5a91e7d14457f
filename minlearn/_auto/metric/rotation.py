"""The full metric: slanted directions, as images, spectra and many classes need.

Rotated copies of the numbers join the radial terms, and the likelihood decides their weight.
"""

from functools import partial
from itertools import repeat

import numpy as np

from ..._data.folds import CVPlan
from ..._data.sample import Sample
from ..._kernel.exact import ExactSolver
from ..._kernel.kernels import EUCLIDEAN
from ..._numerics import Array, linalg, threads
from ..._numerics.distances import distance_matrix
from . import likelihood
from .likelihood import MetricParams, MetricPrior, MetricRows, maximize

_N_ITER = 6  # mostly for that weight; the other weights are near their best already
_LEAST_FRACTION = 0.1  # of the radial distance; a rotation that earns less is not worth its cost
_MOST_TARGETS = 32  # of more, random combinations stand in for the gradients
_SMOOTHING = 0.05  # of the spline whose gradients are taken; they hardly depend on it
_POWER = 0.35  # ½ would take the outer product itself as the metric, and its noise with it
_NEGLIGIBLE = 0.01  # of the variance; the directions that hold the last of it are left out


def spline_gradients(Z: Array, coef: Array) -> Array:
    """Return the gradient of −Σ cⱼ‖z − zⱼ‖ at each row of Z, for one target after another."""
    distances = distance_matrix(Z, Z)
    distances[distances <= 1e-9 * distances.mean()] = np.inf  # rounding has no direction
    inverse = np.reciprocal(distances, out=distances)
    Z = Z - Z[0]
    pairs = zip(linalg.matmul(inverse, coef).T, coef.T, strict=True)
    return np.vstack([linalg.matmul(inverse, Z * c[:, None]) - Z * t[:, None] for t, c in pairs])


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
        solver = ExactSolver(EUCLIDEAN.matrix(Z, Z), rows, spline=True)
        solution = solver.solve(_SMOOTHING * solver.unit, CVPlan.of(rows, 0), last=True)
        if solution is None:
            break
        gradients = linalg.matmul(spline_gradients(Z, solution.coef), A.T)
        values, vectors = linalg.eigh(linalg.matmul(gradients.T, gradients))
        if not values[-1] > 0:
            break
        A = vectors[:, ::-1] * (values[::-1] / values[-1]).clip(1e-10) ** _POWER
        A *= np.sqrt(variance / linalg.matmul(V, A).var(axis=0).sum())
    sizes = linalg.matmul(V, A).var(axis=0)
    return A[:, np.cumsum(sizes[::-1])[::-1] > _NEGLIGIBLE * variance]


def _appended(columns: Array, weight: float, count: int) -> Array:
    return np.c_[columns, np.tile([[weight], [0], [0], [0], [np.inf]], count)]


def offer(
    rows: MetricRows, params: MetricParams, prior: MetricPrior
) -> tuple[Array, MetricParams] | None:
    """Return the map from the features to themselves and their rotation, and the new weights.

    Each block is given the rotation that was learned from another, so that it judges it fairly.
    """
    n_old = rows.Z.shape[1]
    numbers = slice(rows.n_codes, n_old)
    parts = rows.parts(fewest=2)
    scales = np.sqrt(params.columns[0, numbers])
    V = rows.Z[:, numbers] * scales

    def learned_on(part: Array, start: Array, rounds: int) -> Array:
        return rotation(V[part], rows.Y[part], rows.weights[part], start, rounds)

    afresh = partial(learned_on, start=np.eye(len(scales)), rounds=2)
    rotations = threads.parallel_map(afresh, parts)
    n_new = max(A.shape[1] for A in rotations)
    rotations = [np.pad(A, ((0, 0), (0, n_new - A.shape[1]))) for A in rotations]
    others = zip(parts, rotations[1:] + rotations[:1], strict=True)
    blocks = [rows.block(part, linalg.matmul(V[part], A)) for part, A in others]

    # The two start with half each. The rotation's weight is free; the others may move a little.
    center = MetricParams(_appended(params.columns, 0.5, n_new), params.scalars)
    center.columns[0, numbers] /= 2
    sources = np.r_[prior.sources, np.full(n_new, len(prior.relevance))]
    relevance = np.r_[0.3 * prior.relevance, 2.0]
    second = MetricPrior(center, sources, relevance, 0.0, prior.square_power)
    columns, scalars = maximize(repeat(blocks), second, _N_ITER)[0]
    straight = np.sum(columns[0, numbers] * rows.Z[:, numbers].var(axis=0))
    rotated = columns[0, -1] * V.var(axis=0).sum()
    if rotated < _LEAST_FRACTION * (straight + rotated):
        return None
    mean = np.hstack(rotations) / len(rotations) ** 0.5  # gives the mean of their squared distances
    A = scales[:, None] * learned_on(np.arange(min(len(V), likelihood.STEP_ROWS)), mean, 1)
    mixing = np.c_[np.eye(n_old), np.pad(A, ((rows.n_codes, 0), (0, 0)))]
    return mixing, MetricParams(_appended(columns[:, :n_old], columns[0, -1], A.shape[1]), scalars)
