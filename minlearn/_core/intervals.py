"""Error bars for a regressor, from the errors that it made on held-out rows.

Each error is divided by a scale s(x), and a quantile is the prediction plus s(x) times that
quantile of the signed ratios. The scale is the Gaussian process's deviation, which grows away
from the data, times a factor that a small ridge regression learns from the errors themselves.
A fit keeps only the `Residuals`; the `Spread` is learned when it is first asked for, or saved.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._numerics import Array, linalg
from .._numerics.memory import spans
from . import Cached, cached, limits
from .basis import Basis
from .features import NUMBER, Features, reciprocal
from .holdout import capped
from .ramps import Ramps
from .sample import Sample, distinct

_LEAST = 1e-13  # of the largest covariance; a smaller variance would be rounding
_MOST_CAUTION = 5.0  # how much further the scale may grow in a hole in the data, or outside it
_FOLDS = 10
_PENALTIES = 10.0 ** np.arange(5, -0.1, -0.5)  # in rows; the first is as good as a constant
_MOST_RAMPS = 200  # over all the features; and half as many over the predictions
_LEAST_FACTORS = np.array([0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 1.0])  # of the mean root error


@dataclass(frozen=True)
class Variance(Cached):
    """How far a row lies from the data: a Gaussian process's variance of a new observation.

    A few hundred training rows, the support, stand for all. Their factor is never saved.
    """

    basis: Basis  # its references are the support
    weights: Array  # (m,) how many rows each stands for
    noise: float  # of one observation, in the kernel's units

    @classmethod
    def of(cls, basis: Basis, alpha: float, sample: Sample, n_rows: int) -> "Variance":
        """Rest on the last rows of a sample, which was drawn from `n_rows`."""
        rows = sample.last(limits.VARIANCE_ROWS)
        if basis.kernel.precomputed:  # keep only the values against the support
            features = Features.of(rows.rows[rows.first])
            basis = replace(basis, features=features, points=features(rows.X))
        else:
            basis = basis.on(rows.X)
        unit = np.median(sample.row_weights if sample.replicates else sample.weights)
        each = len(sample) / len(rows) * n_rows / len(sample.rows)
        return cls(basis, capped(rows.weights) * (each / unit), alpha / float(unit))

    def embed(self, X: Array) -> Array:
        """Return the features of rows. Where those go flat, these keep growing, slowly."""
        f = self.basis.features
        if np.isinf(f.low).all():
            return f(X)
        beyond = X.take(f.source, axis=1)
        beyond = np.nan_to_num(beyond - beyond.clip(f.low, f.high)) * f.gain
        return f.mix(f.unmixed(X) + np.arcsinh(beyond) * f.weight * (f.kind == NUMBER))

    def covariances(self, Z: Array) -> tuple[Array, Array]:
        """Return the covariances of rows with the support, and their own variances.

        Differences from the first support row make a distance definite, and a large constant
        stands for the free intercept.
        """
        kernel, support = self.basis.kernel, self.basis.points
        points = np.arange(len(support)) if kernel.precomputed else support
        K, first = kernel.matrix(Z, points), kernel.matrix(support[:1], points)[0]
        if kernel.precomputed:  # a new row's own value is not given
            own = np.full(len(Z), support.diagonal().max())
        elif kernel.is_distance or kernel.norm is not None:
            own = np.full(len(Z), first[0])
        else:
            own = np.hstack([kernel.matrix(Z[i], Z[i]).diagonal() for i in spans(len(Z), 64)])
        level = first[0] + 1000 * (np.abs(first - first[0]).mean() or 1.0)
        return K - K[:, :1] - first + level, own - 2 * K[:, 0] + level

    @cached
    def _factor(self) -> tuple[Array | None, float]:
        """The Cholesky factor, or None for an indefinite distance; and the noise that it used."""
        G, own = self.covariances(self.basis.points)
        noise = self.noise + _LEAST * own.mean()
        ridge = self.noise / self.weights + _LEAST * own.mean()
        return G if linalg.cholesky(linalg.add_to_diagonal(G, ridge)) else None, noise

    def __call__(
        self, Z: Array, groups: Array | None = None, own_groups: Array | None = None
    ) -> Array:
        """Return each row's variance, without the support rows whose `own_groups` match its own."""
        (L, noise), (K, own) = self._factor, self.covariances(Z)
        if L is None:  # the nearest row alone
            squares = own[:, None] + self.covariances(self.basis.points)[1] - 2 * K
            return noise + squares.min(axis=1).clip(0)
        V = linalg.whiten(L, K)
        left = own - linalg.squared_norms(V)
        if groups is not None and own_groups is not None:
            # With P the inverse and a = Pk, a group g gives back a_gᵀ(P_gg)⁻¹a_g.
            rows, shared = np.isin(groups, own_groups), np.isin(own_groups, groups)
            root, labels = linalg.invert(L.copy())[:, shared], own_groups[shared]
            P = linalg.matmul(root.T, root) * (labels[:, None] == labels)
            a = linalg.matmul(V[rows], root) * (groups[rows, None] == labels)
            left[rows] += linalg.squared_norms(linalg.whiten(linalg.shifted_cholesky(P), a))
        return noise + left.clip(0)


@dataclass(frozen=True)
class Spread:
    """The scale s(x) = max(factor(x), least)² × deviation(x), and the errors' ratios to it."""

    variance: Variance
    least_variance: float
    most_variance: float  # among the held-out rows; beyond it, no error has vouched for the scale
    ramps: Ramps  # of the predictions, the log variance and the features
    coef: Array  # (1 + ramps, S) of the factor
    least: Array  # (S,)
    ratios: Array  # (n, S) rising
    levels: Array  # (n, S) the share of ratios below each
    size: Array  # (S,) the ratios' root mean square
    count: float  # of the errors

    def _scale(self, X: Array, predictions: Array, doubt: Array) -> Array:
        Z = self.variance.embed(X)
        variance = self.variance(Z).clip(self.least_variance)[:, None]
        B = self.ramps(np.hstack([predictions, np.log(variance), Z]))
        factors = self.coef[0] + linalg.matmul(B, self.coef[1:])
        scale = np.maximum(factors, self.least) ** 2 * np.sqrt(variance)
        scale *= np.sqrt(variance / self.most_variance).clip(1, _MOST_CAUTION)
        return np.hypot(scale, np.sqrt(doubt) * reciprocal(self.size))

    def deviations(self, X: Array, predictions: Array, doubt: Array) -> Array:
        """Return the (n, S) standard deviations of new observations at rows X."""
        return self._scale(X, predictions, doubt) * self.size

    def quantiles(self, X: Array, predictions: Array, levels: Array, doubt: Array) -> Array:
        """Return the (n, S, Q) quantiles. Past the last ratio they have an exponential tail."""
        low, high = self.levels[0, :, None], 1 - self.levels[-1, :, None]
        tails = np.log(np.maximum(high / (1 - levels), 1)) - np.log(np.maximum(low / levels, 1))
        pairs = zip(self.levels.T, self.ratios.T, strict=True)
        ratios = [np.interp(levels, *pair) for pair in pairs] + self.size[:, None] * tails
        return predictions[:, :, None] + self._scale(X, predictions, doubt)[:, :, None] * ratios


def ranked(ratios: Array, weights: Array) -> tuple[Any, ...]:
    """Return the last four fields of a `Spread`."""
    order, count = np.argsort(ratios, axis=0, kind="stable"), float(weights.sum())
    levels = (np.cumsum(weights[order], axis=0) - weights[order] / 2 + 0.5) / (count + 1)
    return np.take_along_axis(ratios, order, axis=0), levels, _size(ratios, weights), count


def _size(values: Array, weights: Array) -> Array:
    """Return each column's root mean square, in a way that tiny units do not underflow."""
    largest = np.abs(values).max(axis=0)
    return largest * np.sqrt(np.average((values * reciprocal(largest)) ** 2, 0, weights))


@dataclass(frozen=True)
class Residuals:
    """Held-out rows, what was predicted for them, and by how much that missed."""

    Z: Array  # (n, features)
    predictions: Array  # (n, S)
    errors: Array  # (n, S) truth − prediction
    weights: Array  # (n,) they sum to the number of observations
    groups: Array  # (n,) the rows that left together share a number
    variance: Variance
    support_groups: Array  # the same numbers, for the variance's rows

    @cached
    def spread(self) -> Spread:
        """Fit √|error|, which is near enough to normal, for all targets at once and in folds."""
        variance = self.variance(self.Z, self.groups, self.support_groups)[:, None]
        # Equal rows with unequal targets prove noise, even where the model has interpolated.
        least_variance = variance.min() if len(distinct(self.Z)[0]) < len(self.Z) else 0.0
        inputs, weights = np.hstack([self.predictions, np.log(variance), self.Z]), self.weights
        errors, (ramps, gains) = self.errors / np.sqrt(variance), self._ramps(inputs)
        roots, B = np.sqrt(np.abs(errors)), ramps(inputs) * gains
        roots *= reciprocal(np.average(roots, 0, weights))
        folds = np.unique(self.groups, return_inverse=True)[1] % _FOLDS
        first = ridge_in_folds(B, roots, weights, folds, _PENALTIES)[1]
        # Where errors are small, so is the noise in their roots; so fit again, weighted.
        steadier = weights / np.mean(first.clip(0.5, 2) ** 2, axis=1)
        coef, factors = ridge_in_folds(B, roots, steadier, folds, _PENALTIES)
        coef[1:] *= gains[:, None]
        least = _likeliest_floor(errors, factors, weights)
        ratios = ranked(errors / np.maximum(factors, least) ** 2, weights)
        ends = float(least_variance), float(np.quantile(variance, 0.99))
        return Spread(self.variance, *ends, ramps, coef, least, *ratios)

    def _ramps(self, inputs: Array) -> tuple[Ramps, Array]:
        """Return ramps of the predictions, the log variance and the features, and their gains."""
        basis, n_targets = self.variance.basis, self.errors.shape[1]
        column = np.arange(inputs.shape[1]) - n_targets - 1  # the features count from 0
        each = 0 if basis.kernel.precomputed else min(6, _MOST_RAMPS // (self.Z.shape[1] + 2))
        counts = np.where(column < 0, min(8, _MOST_RAMPS // 2 // n_targets), each)
        is_code = (column >= 0) & (column < basis.features.n_codes)
        fine = Ramps.at_quantiles(inputs, counts, is_code)
        coarse = Ramps.at_quantiles(inputs, np.where(is_code | (counts < 3), 0, 2), is_code)
        ramps = fine + coarse
        # A held-out prediction moves a little against its own error. No ramp may be steep enough
        # to read that, or the rounding in a variance.
        least = np.r_[np.average(np.abs(self.errors), 0, self.weights), 0.5, 0 * self.Z[0]]
        # Trends are likelier than wiggles, and the first inputs the likeliest to matter.
        gains = np.repeat([1.0, 3.0], [len(fine), len(coarse)]) * (1 + (column[ramps.feature] < 0))
        return replace(ramps, width=ramps.width.clip(least[ramps.feature])), gains


def _likeliest_floor(errors: Array, factors: Array, weights: Array) -> Array:
    """Floor each target's factor, since a region of small errors may hide a few large ones."""
    scales = (np.maximum(factors, least) ** 2 for least in _LEAST_FACTORS)
    costs = [_size(errors / s, weights) * np.exp(np.average(np.log(s), 0, weights)) for s in scales]
    return _LEAST_FACTORS[np.argmax(costs <= np.min(costs, axis=0) * (1 + 1e-6), axis=0)]


def ridge_in_folds(
    B: Array, Y: Array, weights: Array, folds: Array, penalties: Array
) -> tuple[Array, Array]:
    """Return each target's intercept and coefficients at its best penalty, and its held-out fit."""
    center, mean, (n, width) = np.average(B, 0, weights), np.average(Y, 0, weights), B.shape
    root = np.sqrt(weights)[:, None]
    A = np.c_[B - center, Y - mean] * root
    total = linalg.matmul(A.T, A)

    def path(sums: Array) -> Array:
        """Return the coefficients for each penalty and target, side by side."""
        values, vectors = linalg.eigh(sums[:width, :width]) if width else (center, sums[:0, :0])
        along = linalg.matmul(vectors.T, sums[:width, width:])
        return linalg.matmul(vectors, np.hstack([along / (values[:, None] + p) for p in penalties]))

    fits = np.empty((n, len(penalties), len(mean)))
    for rows in (folds == fold for fold in np.unique(folds)):
        coef = path(total - linalg.matmul(A[rows].T, A[rows]))
        fits[rows] = mean + linalg.matmul(B[rows] - center, coef).reshape(-1, *fits.shape[1:])
    best = np.einsum("i,ips->ps", weights, (fits - Y[:, None]) ** 2).argmin(axis=0)
    coef = path(total)[:, best * len(mean) + np.arange(len(mean))]
    return np.vstack([mean - center @ coef, coef]), fits[:, best, np.arange(len(mean))]
