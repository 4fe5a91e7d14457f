"""The full metric: slanted directions, as images, spectra and many classes need.

Rotated copies of the numbers join the radial terms, and the likelihood decides their weight.
"""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np

from ..._data.features import reciprocal
from ..._data.folds import CVPlan
from ..._data.sample import Sample, numbered
from ..._kernel.exact import ExactSolver
from ..._numerics import Array, linalg, threads
from ..._numerics.learned_sum import among
from .leaves import Leaves
from .likelihood import MetricParams, MetricPrior, MetricRows, maximize

_BLOCK_ROWS = 600  # that a rotation is learned on, and weighed on
_LAST_ROWS = 2400  # that refine it once more
_N_ITER = 12
_GUESSING_ROWS = 300  # in a block
_FLOOR = 0.1  # of the mean weight; a number that does nothing alone may be part of a slant
_RADIAL = np.array([[1.0], [0], [0], [0], [np.inf]])  # the weights of a rotated feature
_MOST_TARGETS = 32  # of more, random combinations stand in for the gradients
_SMOOTHING = 0.05  # of the spline whose gradients are taken; they hardly depend on it
_POWER = 0.35  # ½ would take the outer product itself as the metric, and its noise with it
_NEGLIGIBLE = 0.01  # of the variance; the directions that hold the last of it are left out


def _distances(Z: Array) -> Array:
    """Measure all pairs with the learner's own loop, which spares the compiling of another."""
    return linalg.mirror(among(Z, np.tile(_RADIAL, Z.shape[1]), np.ones(3))[1])


def spline_gradients(Z: Array, distances: Array, coef: Array) -> Array:
    """Return the gradient of −Σ cⱼ‖z − zⱼ‖ at each row of Z, for one target after another.

    The rows' `distances` are overwritten.
    """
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
        distances = _distances(Z)
        solver = ExactSolver(-distances, rows, spline=True)
        solution = solver.solve(_SMOOTHING * solver.unit, CVPlan.of(rows, 0), last=True)
        if solution is None:
            break
        gradients = linalg.matmul(spline_gradients(Z, distances, solution.coef), A.T)
        values, vectors = linalg.eigh(linalg.matmul(gradients.T, gradients))
        if not values[-1] > 0:
            break
        A = vectors[:, ::-1] * (values[::-1] / values[-1]).clip(1e-10) ** _POWER
        A *= np.sqrt(variance / linalg.matmul(V, A).var(axis=0).sum())
    sizes = linalg.matmul(V, A).var(axis=0)
    return A[:, np.cumsum(sizes[::-1])[::-1] > _NEGLIGIBLE * variance]


def applied(rows: MetricRows, A: Array) -> MetricRows:
    """Append a rotation A of the features to them."""
    return replace(rows, Z=np.c_[rows.Z, linalg.matmul(rows.Z, A)])


def appended(params: MetricParams, count: int) -> MetricParams:
    """Append the weights of so many rotated features, which only the radial terms use."""
    return params._replace(columns=np.c_[params.columns, np.tile(_RADIAL, count)])


def _learned(rows: MetricRows, params: MetricParams, A: Array | None, rounds: int) -> Array:
    """Refine a rotation A of the features, or start one. It comes out with A's own variance."""
    variances = rows.Z.var(axis=0) * (np.arange(rows.Z.shape[1]) >= rows.n_codes)
    shares = params.columns[0] * variances
    floor = _FLOOR * shares.sum() / max(np.count_nonzero(shares), 1)
    scales = np.sqrt((shares + floor) * (shares > 0) * reciprocal(variances))
    numbers = np.flatnonzero(scales)
    V = rows.Z[:, numbers] * scales[numbers]
    start = np.eye(len(numbers)) if A is None else A[numbers] / scales[numbers, None]
    gain = np.sqrt(linalg.matmul(V, start).var(axis=0).sum() / (V.var(axis=0).sum() or 1.0)) or 1.0
    found = gain * rotation(V, rows.Y, rows.weights, start / gain, rounds)
    out = np.zeros((len(scales), found.shape[1]))
    out[numbers] = scales[numbers, None] * found
    return out


def _halves(rows: MetricRows, size: int) -> list[MetricRows]:
    """Return two blocks of up to so many rows."""
    first = rows.taking(slice(2 * size))
    return [first.taking(numbered(first.cells) % 2 == k) for k in (0, 1)]


def _start(params: MetricParams, block: MetricRows) -> tuple[MetricParams, Array]:
    """Learn a rotation on a block of rows, and give it half of the numbers' radial weights.

    A slanted ridge looks like noise along every axis, so the weights may have given up on it.
    Hence the rotation spans a length scale at least, and its term is no smaller than the noise.
    """
    columns = params.columns.copy()
    columns[0, block.n_codes :] /= 2
    scalars = params.scalars.copy()
    scalars[0] = max(scalars[0], params.alpha)
    params = MetricParams(columns, scalars)
    A = _learned(block, params, None, 2)
    spread = np.sqrt(linalg.matmul(block.Z, A).var(axis=0).sum())
    return params, A / spread if 0 < spread < 1 else A


def first_guess(rows: MetricRows, params: MetricParams) -> tuple[MetricParams, Array]:
    """Return weights and a rotation, cheaply, to tell whether one is worth refining."""
    return _start(params, _halves(rows, _GUESSING_ROWS)[0])


def refined(
    rows: MetricRows, params: MetricParams, sources: Array, freedom: float, is_final: bool
) -> tuple[MetricParams, Array]:
    """Return a rotation, and the weights that suit it.

    Each half of the rows weighs the rotation that the other has learned. The two are then joined,
    and refined once on rows of both. Each step takes both halves for the distance that `is_final`,
    and for a fold's they take turns.
    """
    starts = threads.parallel_map(partial(_start, params), _halves(rows, _BLOCK_ROWS)[::-1])
    count = max(A.shape[1] for _, A in starts)
    both = [np.pad(A, ((0, 0), (0, count - A.shape[1]))) for _, A in starts]
    halves = map(applied, _halves(rows, len(rows.Z)), both)
    feeds = itertools.cycle(Leaves(half, _BLOCK_ROWS) for half in halves)
    per_step = 2 if is_final else 1

    def feed(at: MetricParams) -> list[MetricRows]:
        return [block for leaves in itertools.islice(feeds, per_step) for block in leaves(at)]

    prior = MetricPrior.around(appended(starts[0][0], count), sources, freedom, rows.square_power)
    evidence = np.clip(len(rows.Z) / (2 * _BLOCK_ROWS), 1, 2)  # further rows steady the steps
    found = maximize(feed, prior, _N_ITER, evidence * 2 / per_step)
    params = found._replace(columns=found.columns[:, : len(sources)])
    A = np.hstack(both) * np.sqrt(found.columns[0, -1] / 2)
    return params, _learned(rows.taking(slice(_LAST_ROWS)), params, A, 1) if count else A
