"""The one place where predictors are weighed against each other, on out-of-fold rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.features import reciprocal
from .._numerics import Array, linalg
from .losses import SQUARED_ERROR, Loss


class Prior(NamedTuple):
    """What a weight is expected to be."""

    mean: float
    deviation: float


class Gain(NamedTuple):
    """The weight of new predictions, and the fraction of the squared error that they remove."""

    weight: float
    fraction: float


# Of an additive model beside the distances. On few rows, a fitted weight does no better.
ADDITIVE_WEIGHT = Prior(0.3, 0.1)
_EVIDENCE = 2.0  # standard errors
_PART = 0.2  # of a change; the whole of one is noisier, for little more gain
_NEWTON_STEPS = 4
_NUDGE = 1e-3  # of a weight, to find how the means move with it


def stack(
    loss: Loss,
    Y: Array,
    row_weights: Array,
    base: Array,
    changes: list[Array],
    prior: Prior | None = None,
    least: float = 0.0,
    inverse: Callable[[Array], Array] = np.asarray,
) -> Array:
    """Return the weights, up to 1, for which ``inverse(base + Σ weight × change)`` best fits Y.

    With a `prior`, a weight is pulled towards that, and more so the less the rows can tell. Without
    one, a change must earn its place: it gets no weight unless its gain, beside the others, is
    over two standard errors. The steps are those of Fisher's scoring.
    """
    weights = np.full(len(changes), prior.mean if prior else 0.0)
    for _ in range(1 if loss.is_quadratic and prior is None else _NEWTON_STEPS):
        scores = sum(map(np.multiply, weights, changes), base) if weights.any() else base
        means = inverse(scores)
        root = np.sqrt(row_weights[:, None] / loss.variance(means))
        root /= np.abs(root * (Y - means)).max(initial=0) or 1.0  # or tiny units would underflow
        if inverse is np.asarray:
            jacobian = root * changes
        else:
            jacobian = root / _NUDGE * [inverse(scores + _NUDGE * each) - means for each in changes]
        residuals = root * (Y - means)
        gains = np.einsum("kis,is->ki", jacobian, residuals)
        variances = linalg.squared_norms(gains)
        jacobian = jacobian.reshape(len(changes), -1)
        hessian = linalg.matmul(jacobian, jacobian.T)
        right_side = gains.sum(axis=1) + np.einsum("jk,k->j", hessian, weights)
        if prior is None:
            earned = linalg.nonnegative(hessian, right_side - _EVIDENCE * np.sqrt(variances)) > 0
            right_side *= earned
            hessian *= np.outer(earned, earned) | np.eye(len(earned), dtype=bool)
        else:
            # The noise is that of the rows which a change moves; but no more than that of all,
            # or a change that mends a few large errors would be doubted for their size.
            noise = (variances + 1e-20) / (hessian.diagonal() + 1e-20)
            overall = linalg.squared_norms(residuals).mean() + 1e-20
            pull = noise.clip(max=overall) / prior.deviation**2
            linalg.add_to_diagonal(hessian, pull)
            right_side += pull * prior.mean
        weights = linalg.nonnegative(hessian, right_side).clip(least, 1)
    return weights


def gain(Y: Array, row_weights: Array, before: Array, after: Array) -> Gain:
    """Return what new predictions earn beside the old: nothing, unless it is beyond chance."""
    change = after - before
    (weight,) = stack(SQUARED_ERROR, Y, tempered(row_weights, change), before, [change])
    rss = [np.sum(row_weights * linalg.squared_norms(Y - before - w * change)) for w in (0, weight)]
    return Gain(weight, max(1 - rss[1] / rss[0], 0.0) if weight else 0.0)


def is_clear_gain(
    loss: Loss, Y: Array, row_weights: Array, before: Array, after: Array, is_expected: bool
) -> bool:
    """Say whether going part of the way to new means lowers the loss by over two standard errors.

    `stack` asks that of the loss's slope, which one row can swamp if its mean was near 0. Half
    the evidence will do if a gain `is_expected`, or if the `tempered` gains show the whole of it.
    """
    blend = before + _PART * (after - before)
    gains = np.sum(loss.deviance(Y, before) - loss.deviance(Y, blend), axis=1)

    def exceeds(evidence: float, weights: Array) -> bool:
        values = weights * gains
        values /= np.abs(values).max(initial=0) or 1.0
        return bool(values.sum() > evidence * values.std() * np.sqrt(len(values)))

    even = tempered(row_weights, (after - before) / np.sqrt(loss.variance(before)))
    is_expected = is_expected or exceeds(_EVIDENCE, even)
    return exceeds(_EVIDENCE / 2 if is_expected else _EVIDENCE, row_weights)


def tempered(row_weights: Array, change: Array) -> Array:
    """Count the rows that change most for less, or a few would hide what the others agree on."""
    sizes = linalg.squared_norms(change / (np.abs(change).max(initial=0) or 1.0))
    return row_weights * reciprocal(np.sqrt(sizes + np.median(sizes)))


def stack_each(
    loss: Loss, Y: Array, row_weights: Array, base: Array, change: Array, prior: Prior,
    least: float = 0.0,
) -> Array:  # fmt: skip
    """Give one change a weight of its own in each column."""
    columns = (np.hsplit(A, Y.shape[1]) for A in (Y, base, change))
    parts = zip(*columns, strict=True)
    return np.hstack([stack(loss, y, row_weights, b, [c], prior, least) for y, b, c in parts])
