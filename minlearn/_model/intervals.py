"""Error bars for a regressor, from its out-of-fold residuals.

Each residual is divided by a scale s(x), and a quantile is the prediction plus s(x) times that
quantile of the signed ratios. The scale is the Gaussian process's deviation, which grows away
from the data, times the square of an additive model of the residuals' own roots.

A fit keeps only the `Residuals`; their scale is learned when it is first asked for, or saved.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._data.features import moments, reciprocal
from .._data.sample import distinct, numbered
from .._numerics import Array
from .._records import record
from .gam import GAMPenalty, GAMRows, fit_gam
from .losses import SQUARED_ERROR
from .tables import GAMBasis, Knots
from .variance import GPVariance

_MOST_CAUTION = 5.0  # how much further the scale may grow in a hole in the data, or outside it
_MOST_KNOTS = 200  # over all the features; and half as many over the predictions
_ROUNDS = 3
_FLOORS = np.array([0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 1.0])  # of the mean root residual


class Residuals(NamedTuple):
    """Held-out rows, what was predicted for them, and by how much that missed."""

    Z: Array  # (n, features)
    predictions: Array  # (n, S)
    values: Array  # (n, S) truth − prediction
    weights: Array  # (n,) they sum to the number of observations
    groups: Array  # (n,) the rows that left together share a number
    support_groups: Array  # the same numbers, for the variance's support


@record("scale", "least_variance most_variance grid values floor ratios levels size count")
@dataclass(frozen=True)
class ResidualScale:
    """The scale s(x) = max(factor(x), floor)² × deviation(x), and the residuals' ratios to it."""

    least_variance: float
    most_variance: float  # among the held-out rows; beyond it, no residual vouches for the scale
    basis: GAMBasis  # of the factor, on the predictions, the log variance and the features
    values: Array  # (cells, S)
    floor: Array  # (S,)
    ratios: Array  # (n, S) rising
    levels: Array  # (n, S) the fraction of ratios below each
    size: Array  # (S,) the ratios' root mean square
    count: float  # of the residuals

    @classmethod
    def fit(cls, residuals: Residuals, gp: GPVariance) -> "ResidualScale":
        """Fit √|residual|, which is near enough to normal, for all targets at once."""
        Z, predictions, values, weights, groups, support_groups = residuals
        variance = gp(Z, groups, support_groups)[:, None]
        errors = values / np.sqrt(variance)
        roots = np.sqrt(np.abs(errors))
        roots *= reciprocal(np.average(roots, 0, weights))
        V = np.hstack([predictions, np.log(variance), Z])
        basis = _lay_out(V, np.average(np.abs(values), 0, weights), gp)
        groups = numbered(groups)
        rows = GAMRows(basis.positions(V), roots, weights / np.sqrt(np.bincount(groups)[groups]))
        step = fit_gam(GAMPenalty(basis), SQUARED_ERROR, rows, roots, np.empty(0), _ROUNDS)
        factors = step.out_of_fold(step.read(step.values), 1.0, groups)

        floor = _likeliest_floor(errors, factors, weights)
        ratios = errors / np.maximum(factors, floor) ** 2
        order = np.argsort(ratios, axis=0, kind="stable")
        count = float(weights.sum())
        # The errors of a group are alike, so it is among the groups that a new error has a rank.
        n_draws = count * (groups.max() + 1) / len(groups)
        below = (np.cumsum(weights[order], axis=0) - weights[order] / 2) * (n_draws / count)
        return cls(
            # Equal rows with unequal targets prove noise, even where the model has interpolated.
            float(variance.min()) if len(distinct(Z)[0]) < len(Z) else 0.0,
            float(np.quantile(variance, 0.96)),
            basis,
            step.values,
            floor,
            np.take_along_axis(ratios, order, axis=0),
            (below + 0.5) / (n_draws + 1),
            np.hypot(*moments(ratios, weights)),
            count,
        )

    def __call__(self, gp: GPVariance, X: Array, means: Array, extra_variance: Array) -> Array:
        """Return the (n, S) scales at rows X, for which these `means` were predicted."""
        Z = gp.embed(X)
        variance = gp(Z).clip(self.least_variance)[:, None]
        positions = self.basis.positions(np.hstack([means, np.log(variance), Z]))
        factors = np.maximum(self.basis.read(positions, self.values), self.floor)
        caution = np.sqrt(variance / self.most_variance).clip(1, _MOST_CAUTION)
        scale = factors**2 * np.sqrt(variance) * caution
        return np.hypot(scale, np.sqrt(extra_variance) * reciprocal(self.size))

    def ratio_quantiles(self, levels: Array) -> Array:
        """Return the (Q, S) quantiles of the ratios. Past the last, they have exponential tails."""
        pairs = zip(self.levels.T, self.ratios.T, strict=True)
        within = np.transpose([np.interp(levels, *pair) for pair in pairs])
        above = np.maximum((1 - self.levels[-1]) / (1 - levels[:, None]), 1)
        below = np.maximum(self.levels[0] / levels[:, None], 1)
        return within + self.size * np.log(above / below)


def _lay_out(V: Array, typical: Array, gp: GPVariance) -> GAMBasis:
    """Give tables to the predictions, the log variance and the features, which V holds in turn.

    A held-out prediction moves a little against its own residual. So that no table can read that,
    its knots lie a `typical` residual apart; those of the variance are spaced against rounding.
    """
    count = min(8, _MOST_KNOTS // 2 // len(typical))
    axes = [Knots.of(V, j, False, count, spacing) for j, spacing in enumerate([*typical, 0.5])]
    first = len(axes)
    count = min(6, _MOST_KNOTS // V.shape[1])
    if count and not gp.basis.kernel.precomputed:
        stop = first + gp.basis.features.n_codes
        axes += [Knots.of(V, j, j < stop, count) for j in range(first, V.shape[1])]
    return GAMBasis.of(axes)


def _likeliest_floor(errors: Array, factors: Array, weights: Array) -> Array:
    """Floor each target's factor, since a region of small residuals may hide a few large ones."""
    costs = [
        np.hypot(*moments(errors / scale, weights)) * np.exp(np.average(np.log(scale), 0, weights))
        for scale in np.maximum(factors, _FLOORS[:, None, None]) ** 2
    ]
    return _FLOORS[np.argmax(costs <= np.min(costs, axis=0) * (1 + 1e-6), axis=0)]


@record("uncertainty", "variance scale target_range")
@dataclass
class Uncertainty:
    """A regressor's error bars. There is no scale if no row could be held out."""

    variance: GPVariance
    scale: ResidualScale | None = None
    target_range: Array | None = None  # of the rows that `calibrate` was given
    residuals: Residuals | None = None

    def learn(self) -> ResidualScale | None:
        """Fit the scale, unless that is done. Two threads that both do so get the same."""
        if self.scale is None and self.residuals:
            self.scale = ResidualScale.fit(self.residuals, self.variance)
        return self.scale
