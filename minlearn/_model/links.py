"""From a model's scores to its prediction, and the links that serve regressors.

The scores come in two runs. The first holds least-squares fits to the link's `response`. The
second, where there is one, holds terms that were fitted on the scale of the link's `loss`. Under
the squared error the two scales are one, so all the terms add into the first run.

| Link | Least squares fits | The prediction is |
|---|---|---|
| `Identity` | y | the score, kept within y's bounds |
| `BoxCox` | y, and a power of y | a blend of the first, and the mean that the second implies |
| `Log` | as either of those | a blend of that, and the exponential of the second run |
| `Softmax` | one-hot codes | see `probabilities` |
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from .._data.features import moments, reciprocal
from .._numerics import Array
from .._records import record
from .losses import POISSON, SQUARED_ERROR
from .stacking import Prior, stack, stack_each

PILE = 0.01  # of the rows; when so many share the least or the greatest target, it is a bound
_POWERS = (1.0, 0.5, 0.25, 0.0)  # of Box-Cox, from no change to the logarithm
_KNOTS = 256  # interpolating an exponential between so many is good to four digits
_BINS = 512  # of residuals, each of which stands at its mean
_BOX_COX_WEIGHT = Prior(0.5, 0.3)
_LOG_WEIGHT = Prior(0.5, 0.1)  # even, since only the terms on the log scale have the right loss
_LEAST_LOG_WEIGHT = 0.1  # some is needed, to keep the mean above 0


class Link:
    """What every link can do."""

    loss = SQUARED_ERROR
    stacking_loss = SQUARED_ERROR  # of its means, by which terms are judged
    is_regression = True
    multilabel = False  # whether the targets are labels that are each on or off
    is_multiplicative = False  # whether the columns tend to multiply the target, not add to it
    description = "squared error"

    def response(self, Y: Array) -> Array:
        """Return what least squares fits in place of the targets."""
        return Y

    def loss_response(self, Y: Array) -> Array:
        """Return what is fitted under the `loss`."""
        return self.response(Y)

    @property
    def of_least_squares(self) -> "Link":
        """The link that gives a prediction from the first run of scores alone."""
        return self

    def mean(self, scores: Array) -> Array:
        """Return the (n, S) expected targets, or the (n, C) probabilities."""
        raise NotImplementedError

    def estimate(self, scores: Array) -> Array:
        """Return the values from which ``predict`` answers."""
        return self.mean(scores)

    def explained(self, means: Array) -> Array:
        """Put means on the scale on which explanations add up."""
        return means

    def fit(self, scores: Array, Y: Array, weights: Array) -> "Link":
        """Set its parameters from out-of-fold scores, whose weights count observations."""
        return self

    def with_bias(self) -> "Link":
        """Let calibration shift the predictions too, where that is a choice."""
        return self

    def balance(self, totals: Callable[[], Array]) -> "Link":
        """Adjust to the training rows' `totals` of targets and of predictions, if it needs them."""
        return self

    def fit_bounds(self, Y: Array) -> "Link":
        """Find the targets' natural bounds."""
        return self

    def widen_bounds(self, Y: Array) -> "Link":
        """Give up any bound that these further targets pass."""
        return self

    def clip(self, values: Array) -> Array:
        """Keep values, whose last axis is the targets', within the bounds."""
        return values

    def quantiles(self, values: Array, means: Array, levels: Array) -> Array:
        """Make (n, Q, S) quantiles into values that the targets can take."""
        return self.clip(values)

    def errors(self, means: Array, Y: Array, weights: Array) -> dict[str, float]:
        """Return the errors that the summary reports, by name; that of the model's loss first."""
        return {"RMSE": np.hypot(*moments(means - Y, weights)).mean()}


@record("identity", "floor ceiling")
@dataclass(frozen=True)
class Identity(Link):
    """Real targets, within their bounds."""

    floor: Array | float = -np.inf
    ceiling: Array | float = np.inf

    def fit_bounds(self, Y: Array) -> "Identity":
        """Take an end at which the targets pile up, and 0 for a size.

        That last is a tenth of the least target: no constraint, but a price stays above 0.
        """
        low = Y.min(axis=0)
        high = Y.max(axis=0)
        piled = np.sum([low == Y, high == Y], axis=1) >= max(PILE * len(Y), 5)
        floor = np.select([piled[0], low >= 0], [low, low / 10], -np.inf)
        return replace(self, floor=floor, ceiling=np.where(piled[1], high, np.inf))

    def widen_bounds(self, Y: Array) -> "Identity":
        """Give up any bound that these targets pass."""
        low = Y.min(axis=0)
        floor = np.select([low >= self.floor, low >= 0], [self.floor, low / 10], -np.inf)
        ceiling = np.where(Y.max(axis=0) > self.ceiling, np.inf, self.ceiling)
        return replace(self, floor=floor, ceiling=ceiling)

    def clip(self, values: Array) -> Array:
        """Keep values within the bounds."""
        return np.minimum(np.maximum(values, self.floor), self.ceiling)

    def mean(self, scores: Array) -> Array:
        """Return the scores, within the bounds."""
        return self.clip(scores)


@record("box-cox", "floor ceiling power unit shift knots means weight")
@dataclass(frozen=True)
class BoxCox(Identity):
    """A skewed target that is never negative, fitted both as it is and transformed.

    The transform is (uᵖ − 1) / p, or log u at p = 0, where u = y / unit + shift.
    """

    power: float = 1.0
    unit: float = 1.0
    shift: float = 0.0
    knots: Array = field(default_factory=lambda: np.zeros(1))  # transformed scores
    means: Array = field(default_factory=lambda: np.zeros(1))  # the target's mean at each
    weight: float = 0.0  # of the transformed fit in the prediction

    is_multiplicative = True

    @classmethod
    def options(cls, y: Array) -> list["BoxCox"]:
        """Return the transforms to try; the first is straight."""
        sizes = np.sort(y[y > 0])
        unit = float(sizes[len(sizes) // 4 : len(sizes) - len(sizes) // 4].mean())
        shift = 1e-9 if y.all() else 0.25  # zeros need one, and a tiny one would make them outliers
        return [cls(power=power, unit=unit, shift=shift) for power in _POWERS]

    @property
    def description(self) -> str:  # type: ignore[override]
        """The loss, in words."""
        transform = f"power {self.power:g}" if self.power else "logarithm"
        return f"squared error; the target is skewed, so its {transform} was fitted too"

    def transform(self, Y: Array) -> Array:
        """Return the transformed targets."""
        u = Y.clip(0) / self.unit + self.shift
        return (u**self.power - 1) / self.power if self.power else np.log(u)

    def _inverse(self, v: Array) -> Array:
        u = (1 + self.power * v).clip(0) ** (1 / self.power) if self.power else np.exp(v)
        return (u - self.shift) * self.unit

    def log_jacobian(self, Y: Array) -> Array:
        """Return the log of the transform's slope, by which likelihoods are compared."""
        return (self.power - 1) * np.log(Y / self.unit + self.shift)

    def response(self, Y: Array) -> Array:
        """Return the target and its transform, side by side."""
        return np.c_[Y, self.transform(Y)]

    def fit_bounds(self, Y: Array) -> Identity:
        """Also lay the knots over the transformed targets, and a tenth of their range beyond."""
        values = self.transform(Y)
        margin = np.ptp(values) / 10
        knots = np.linspace(values.min() - margin, values.max() + margin, _KNOTS)
        return Identity.fit_bounds(replace(self, knots=knots), Y)

    def widen_bounds(self, Y: Array) -> Identity:
        """Give up any bound that these targets pass; and the transform, if they go below 0."""
        return Identity.widen_bounds(self if Y.min() >= 0 else replace(self, weight=0.0), Y)

    def fit(self, scores: Array, Y: Array, weights: Array) -> "BoxCox":
        """Average over the residuals, so that the way back gives a mean (Duan, 1983); and blend."""
        raw, transformed = np.hsplit(scores, 2)
        residuals = (self.transform(Y) - transformed)[:, 0]
        most = self.knots[-1] + np.ptp(self.knots) / 12
        mass = np.histogram(residuals, _BINS, weights=weights)[0]
        sums = np.histogram(residuals, _BINS, weights=weights * residuals)[0]
        values = self._inverse(np.add.outer(self.knots, sums * reciprocal(mass)).clip(max=most))
        means = np.average(values, 1, mass)
        change = np.interp(transformed, self.knots, means) - raw
        (weight,) = stack(self.loss, Y, weights, raw, [change], _BOX_COX_WEIGHT)
        return replace(self, means=means, weight=weight)

    def mean(self, scores: Array) -> Array:
        """Return the (n, 1) expected targets."""
        smeared = np.interp(scores[:, 1:], self.knots, self.means)
        return self.clip((1 - self.weight) * self.clip(scores[:, :1]) + self.weight * smeared)


@record("log", "floor ceiling link weight factor is_integer event")
@dataclass(frozen=True)
class Log(Identity):
    """Counts, rates and costs, with the Poisson deviance as their loss."""

    floor: Array | float = 0.0
    base: Link = field(default_factory=Identity)  # of the least-squares terms
    weight: Array = field(default_factory=lambda: np.ones(1))  # (S,) of the terms on the log scale
    factor: Array | float = 1.0  # makes the training rows' total come out right
    is_integer: bool = False  # whether the targets are counts
    event: Array | float = 0.0  # its size, such that a zero has the chance exp(−mean / event)

    loss = stacking_loss = POISSON
    is_multiplicative = True
    description = "Poisson deviance, under a log link"

    def response(self, Y: Array) -> Array:
        """Return what least squares fits in place of the targets."""
        return self.base.response(Y)

    def loss_response(self, Y: Array) -> Array:
        """Return the targets."""
        return Y.clip(0)

    @property
    def of_least_squares(self) -> Link:
        """The link of the first run of scores."""
        return self.base

    def fit_bounds(self, Y: Array) -> "Log":
        """Find the bounds of the least-squares terms."""
        return replace(self, base=self.base.fit_bounds(Y))

    def widen_bounds(self, Y: Array) -> "Log":
        """Give up what these targets belie: that they are counts, or never negative."""
        if Y.min() < 0:
            return replace(self, floor=-np.inf, is_integer=False, event=0.0)
        return replace(self, is_integer=self.is_integer and not np.any(Y % 1))

    def mean(self, scores: Array) -> Array:
        """Return the (n, S) expected targets, which are above 0."""
        direct, logs = np.hsplit(scores, [-len(self.weight)])
        blend = (1 - self.weight) * self.base.mean(direct).clip(0)
        return self.factor * (blend + self.weight * self.loss.inverse(logs))

    def fit(self, scores: Array, Y: Array, weights: Array) -> "Log":
        """Find the blend of least deviance, and the chance of a zero."""
        direct, logs = np.hsplit(scores, [-Y.shape[1]])
        base = self.base.fit(direct, Y, weights)
        plain = base.mean(direct).clip(0)
        change = self.loss.inverse(logs) - plain
        least = _LEAST_LOG_WEIGHT if direct.any() else 1.0
        weight = stack_each(self.loss, Y, weights, plain, change, _LOG_WEIGHT, least)
        means = plain + weight * change
        event = np.array([_event(*pair, weights) for pair in zip(means.T, Y.T, strict=True)])
        return replace(self, base=base, weight=weight, is_integer=not np.any(Y % 1), event=event)

    def balance(self, totals: Callable[[], Array]) -> "Log":
        """Make the predictions for the training rows add up to their targets."""
        observed, predicted = totals()
        return replace(self, factor=np.where(observed > 0, self.factor * observed / predicted, 1.0))

    def errors(self, means: Array, Y: Array, weights: Array) -> dict[str, float]:
        """Return the mean Poisson deviance, and the RMSE."""
        deviance = float(np.average(self.loss.deviance(Y, means).mean(axis=1), 0, weights))
        return {"Poisson deviance": deviance} | super().errors(means, Y, weights)

    def quantiles(self, values: Array, means: Array, levels: Array) -> Array:
        """Give 0 where a zero is at least that likely, and whole numbers for counts."""
        zero = -np.log(levels)[:, None] * self.event >= means[:, None]
        return np.where(zero, 0.0, self.clip(np.round(values) if self.is_integer else values))


def _event(means: Array, y: Array, weights: Array) -> float:
    """Return the size of event at which these means would give about as many zeros as y has."""
    if y.all():
        return 0.0
    sizes = means.mean() * 2.0 ** np.arange(-8, 16, 0.125)
    zeros = [np.sum(weights * np.exp(-(means / size).clip(max=100))) for size in sizes]
    return float(np.interp(np.sum(weights[y == 0]), zeros, sizes))
