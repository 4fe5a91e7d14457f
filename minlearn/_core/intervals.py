"""Error bars for a regressor, from the errors that it made on held-out rows.

Each error is divided by a scale s(x), and a quantile is the prediction plus s(x) times that
quantile of the signed ratios. The scale is the Gaussian process's deviation, which grows away
from the data, times a factor that a small ridge regression learns from the errors themselves.
All of this waits until an interval is first asked for, so a fit pays nothing for it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._numerics import Array, linalg
from . import Cached
from .features import reciprocal
from .ramps import Ramps
from .sample import distinct
from .variance import Variance

_FOLDS = 10
_PENALTIES = 10.0 ** np.arange(5, -0.1, -0.5)  # in rows; the first is as good as a constant
_MOST_RAMPS = 200  # over all the features
_LEAST_FACTOR = 0.2  # of the mean root error, so that no interval shrinks to nothing


class _Scale(NamedTuple):
    ramps: Ramps
    gains: Array
    coef: Array
    ratios: Array  # rising
    levels: Array  # the share of ratios below each
    deviation: float  # of the ratios about 0


@dataclass(frozen=True)
class Residuals(Cached):
    """Held-out rows, what was predicted for them, and by how much that missed."""

    Z: Array  # (n, features)
    predictions: Array  # (n, S)
    errors: Array  # (n, S) truth − prediction
    weights: Array  # (n,) they sum to the number of observations
    groups: Array  # (n,) the rows that left together share a number
    variance: Variance
    support_groups: Array  # the same numbers, for the variance's rows

    @property
    def count(self) -> float:
        """The number of errors."""
        return float(self.weights.sum())

    def quantiles(self, X: Array, predictions: Array, levels: Array) -> Array:
        """Return the (n, S, Q) quantiles at rows X, whose predictions are given."""
        ratios = np.array([_quantiles(scale, levels) for scale in self._scales])
        return predictions[:, :, None] + self._scale_at(X, predictions)[:, :, None] * ratios

    def deviations(self, X: Array, predictions: Array) -> Array:
        """Return the (n, S) standard deviations of a new observation."""
        return self._scale_at(X, predictions) * [scale.deviation for scale in self._scales]

    def _scale_at(self, X: Array, predictions: Array) -> Array:
        Z = self.variance.embed(X)
        variance, factors = self.variance(Z).clip(self._least_variance), []
        for guess, scale in zip(predictions.T, self._scales, strict=True):
            B = scale.ramps(np.c_[guess, np.log(variance), Z]) * scale.gains
            factors.append(scale.coef[0] + linalg.matmul(B, scale.coef[1:, None])[:, 0])
        return np.transpose(factors).clip(_LEAST_FACTOR) ** 2 * np.sqrt(variance)[:, None]

    @cached_property
    def _variances(self) -> Array:
        return self.variance(self.Z, self.groups, self.support_groups)

    @cached_property
    def _least_variance(self) -> float:
        """Equal rows with unequal targets prove noise, even where the model has interpolated."""
        return self._variances.min() if len(distinct(self.Z)[0]) < len(self.Z) else 0.0

    @cached_property
    def _scales(self) -> list[_Scale]:
        variance, pairs = self._variances, zip(self.predictions.T, self.errors.T, strict=True)
        return [self._learn(guess, errors / np.sqrt(variance), variance) for guess, errors in pairs]

    def _learn(self, guess: Array, errors: Array, variance: Array) -> _Scale:
        """Fit √|error|, which is near enough to normal, and judge the fit in folds."""
        weights, inputs = self.weights, np.c_[guess, np.log(variance), self.Z]
        n_codes = self.variance.features.n_codes
        size = float(np.average(np.abs(errors) * np.sqrt(variance), weights=weights))
        usable = inputs[:, :2] if self.variance.kernel.precomputed else inputs
        ramps, gains = _ramps(usable, n_codes, size)
        roots = np.sqrt(np.abs(errors))
        roots = roots * reciprocal(np.average(roots, weights=weights, keepdims=True))
        folds = np.unique(self.groups, return_inverse=True)[1] % _FOLDS
        B = ramps(inputs) * gains
        first = _ridge(B, roots, weights, folds)[1]
        # Where errors are small, so is the noise in their roots; so fit again, weighted.
        coef, held_out = _ridge(B, roots, weights / first.clip(0.5, 2) ** 2, folds)
        ratios = errors / held_out.clip(_LEAST_FACTOR) ** 2
        order, n = np.argsort(ratios, kind="stable"), self.count
        levels = (np.cumsum(weights[order]) - weights[order] / 2 + 0.5) / (n + 1)
        size = np.abs(ratios).max() or 1.0  # so that tiny units do not underflow when squared
        deviation = size * np.sqrt(np.average((ratios / size) ** 2, weights=weights))
        return _Scale(ramps, gains, coef, ratios[order], levels, float(deviation))


def _ramps(inputs: Array, n_codes: int, size: float) -> tuple[Ramps, Array]:
    """Return ramps of the prediction, the log variance and the features, and a gain for each."""
    column = np.arange(inputs.shape[1])
    is_code = (column >= 2) & (column < 2 + n_codes)
    counts = np.where(column < 2, 8, min(6, _MOST_RAMPS // len(column)))
    fine = Ramps.at_quantiles(inputs, counts, is_code)
    coarse = Ramps.at_quantiles(inputs, np.where(is_code, 0, counts.clip(max=2)), is_code)
    feature, start = np.r_[fine.feature, coarse.feature], np.r_[fine.start, coarse.start]
    # A held-out prediction moves a little against its own error. No ramp may be steep enough to
    # read that, or the rounding in a variance.
    least = np.r_[size, 0.5, np.zeros(len(column))][feature]
    # Trends are likelier than wiggles, and the first two inputs the likeliest to matter.
    gains = np.repeat([1.0, 3.0], [len(fine), len(coarse)]) * np.where(feature < 2, 2.0, 1.0)
    return Ramps(feature, start, np.maximum(np.r_[fine.width, coarse.width], least)), gains


def _ridge(B: Array, y: Array, weights: Array, folds: Array) -> tuple[Array, Array]:
    """Return the intercept and coefficients at the best penalty, and the out-of-fold fit."""
    center, mean = np.average(B, axis=0, weights=weights), np.average(y, weights=weights)
    root = np.sqrt(weights)[:, None]
    A = np.c_[B - center, y - mean] * root

    def path(rows: Array) -> Array:
        sums = linalg.matmul(rows.T, rows)
        values, vectors = linalg.eigh(sums[:-1, :-1]) if len(center) else (center, sums[:0, :0])
        along = linalg.matmul(vectors.T, sums[:-1, -1:])
        return linalg.matmul(vectors, along / (values[:, None] + _PENALTIES))

    fits = np.full((len(y), len(_PENALTIES)), mean)
    for fold in np.unique(folds):
        fits[folds == fold] += linalg.matmul(B[folds == fold] - center, path(A[folds != fold]))
    best = np.argmin(linalg.squared_norms(((fits - y[:, None]) * root).T))
    coef = path(A)[:, best]
    return np.r_[mean - np.sum(center * coef), coef], fits[:, best]


def _quantiles(scale: _Scale, levels: Array) -> Array:
    """Interpolate the ratios; past the last of them, carry on with an exponential tail."""
    low, high = scale.levels[0], 1 - scale.levels[-1]
    tails = np.log(np.maximum(high / (1 - levels), 1)) - np.log(np.maximum(low / levels, 1))
    return np.interp(levels, scale.levels, scale.ratios) + scale.deviation * tails


@dataclass(frozen=True)
class EvenErrors:
    """One width everywhere: the error bars of a model that was saved in format 1."""

    errors: Array  # (n, S) absolute
    weights: Array  # (n,)

    @property
    def count(self) -> float:
        """The number of errors."""
        return len(self.errors)

    def quantiles(self, X: Array, predictions: Array, levels: Array) -> Array:
        """Return the prediction ± the error at the conformal rank, ⌈cover × (n + 1)⌉ of n."""
        n, order = len(self.errors), self.errors.argsort(axis=0)
        covered = np.cumsum(self.weights[order], axis=0) / self.weights.sum()
        wanted = np.abs(2 * levels - 1) * (n + 1) / n - 1e-12
        ranks = np.sum(covered[:, :, None] < wanted, axis=0).clip(max=n - 1)
        half = np.take_along_axis(np.sort(self.errors, axis=0).T, ranks, axis=1)
        return predictions[:, :, None] + np.sign(levels - 0.5) * half

    def deviations(self, X: Array, predictions: Array) -> Array:
        """Return the root mean squared error, for every row."""
        return np.zeros_like(predictions) + np.sqrt(np.average(self.errors**2, 0, self.weights))
