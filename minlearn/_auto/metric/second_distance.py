"""A second distance, learned on leaves of near rows for the residuals of a first fit."""

import numpy as np

from ..._data.features import reciprocal
from ..._model.stacking import gain
from ..._numerics import Array, threads
from ..._progress import showing_progress
from .distance import LearnedDistance
from .leaves import Leaves
from .likelihood import MetricParams, MetricPrior, MetricRows, maximize

_N_ITER = 11
_LEAVES = 10  # in each step
_TRIAL_LEAVES = 16
_LEAST_GAIN = 0.005  # of the residuals' squares
# Residuals vary over half the length, and have little of the additive or linear left. The noise
# starts low: a rough term can stand in for it, and also recalls a row that comes again.
_SHORTER = np.array([[4], [2], [0.3], [0.3], [1]])
_SCALARS = np.array([0.3, 0.3, 0.3, 0.01, 0.3, 0.3])


def first_guess(Z: Array, first: LearnedDistance, sources: Array) -> MetricParams:
    """Return where the search for the residuals' distance starts."""
    # What the global fit had no use for may still matter nearby, so w and b get a floor.
    # Any rotated features come after those that have `sources`, and get none.
    columns = first.weights.copy()
    sizes = np.where(np.isfinite(columns[4]), 1.0, Z[-2000:].std(axis=0) + 1e-9)
    shares = 1 / np.bincount(sources)[sources] / len(np.unique(sources))  # a date has many features
    for weights, size in zip(columns, (sizes**2, sizes), strict=False):
        floor = 0.15 * max(np.sum(weights * size), 1) * shares / size[: len(shares)]
        weights[: len(shares)] += floor
    return MetricParams(columns * _SHORTER, _SCALARS)


@showing_progress(False)
def learned(rows: MetricRows, params: MetricParams, leaf_rows: int, seed: int) -> MetricParams:
    """Return the distance after some steps, each on other leaves."""
    prior = MetricPrior.around(params, np.arange(rows.Z.shape[1]))
    feed = Leaves(rows, leaf_rows, _LEAVES * leaf_rows, seed, always_near=True)
    return maximize(feed, prior, _N_ITER).rounded()


def promise(rows: MetricRows, params: MetricParams, leaf_rows: int, seed: int) -> float:
    """Return the fraction of their residuals that some leaves explain, or 0 if that is slight."""
    blocks = Leaves(rows, leaf_rows, _TRIAL_LEAVES * leaf_rows, seed, always_near=True)(params)
    answers = np.vstack(threads.parallel_map(lambda block: block.left_out(params), blocks))
    Y = np.vstack([block.Y for block in blocks])
    Y, answers = np.tanh([Y, answers] * reciprocal(2 * Y.std(axis=0)))  # or a few rows would decide
    found = gain(Y, np.hstack([block.weights for block in blocks]), 0 * Y, answers).fraction
    return found if found > _LEAST_GAIN else 0.0
