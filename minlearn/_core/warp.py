"""Skewed and positive targets: a Box-Cox warp, and the way back to a mean."""

from dataclasses import dataclass, field, replace

import numpy as np

from .._numerics import Array

_POWERS = (1.0, 0.5, 0.25, 0.0)  # from no warp to the logarithm
_KNOTS = 256  # interpolating an exponential between so many is good to four digits


@dataclass(frozen=True)
class BoxCox:
    """(uᵖ − 1) / p, or log u at p = 0, where u = y / unit + shift."""

    power: float
    unit: float
    shift: float

    @classmethod
    def options(cls, y: Array) -> list["BoxCox"]:
        """Return the warps to try on a target that is never negative; the first is straight."""
        unit = float(np.median(y[y > 0]))
        # Zeros need a shift, and a tiny one would make outliers of them.
        return [cls(power, unit, 1e-9 if y.all() else 0.25) for power in _POWERS]

    def __call__(self, Y: Array) -> Array:
        """Return the (n, 1) target, and its warp as a second column."""
        u = Y.clip(0) / self.unit + self.shift
        return np.c_[Y, (u**self.power - 1) / self.power if self.power else np.log(u)]

    def log_slope(self, y: Array) -> Array:
        """Return the log of the warp's slope, by which likelihoods of warps are compared."""
        return (self.power - 1) * np.log(y / self.unit + self.shift)

    def inverse(self, v: Array) -> Array:
        """Undo the warp."""
        u = (1 + self.power * v).clip(0) ** (1 / self.power) if self.power else np.exp(v)
        return (u - self.shift) * self.unit


def floor_for(Y: Array) -> Array:
    """Return a tenth of each least target: too low to constrain, but it keeps a price above 0."""
    least = Y.min(axis=0)
    return np.where(least >= 0, least / 10, -np.inf)


@dataclass(frozen=True)
class Readout:
    """Turns scores into predictions: blends a raw and a warped fit, and keeps above a floor."""

    floor: Array  # (S,) −inf for a target that may be negative
    share: float = 0.0  # of the warped fit
    knots: Array = field(default_factory=lambda: np.empty(0))  # warped scores
    means: Array = field(default_factory=lambda: np.empty(0))  # the target's mean at each

    @classmethod
    def blending(
        cls, warp: BoxCox, floor: Array, span: Array, scores: Array, Y: Array, weights: Array
    ) -> "Readout":
        """Learn from held-out (n, 2) scores; all the warped targets lie within `span`.

        The way back averages over the residuals, so that it gives a mean (Duan, 1983).
        """
        reach, residuals = np.ptp(span) / 10, Y[:, 1] - scores[:, 1]
        knots = np.linspace(span.min() - reach, span.max() + reach, _KNOTS)
        values = ((knot + residuals).clip(max=knots[-1] + reach) for knot in knots)
        means = [np.average(warp.inverse(each), weights=weights) for each in values]
        step = np.interp(scores[:, 1], knots, means) - scores[:, 0]
        misses = (Y[:, 0] - scores[:, 0]) / warp.unit
        step /= warp.unit
        share = np.sum(weights * step * misses) / (np.sum(weights * step**2) or 1.0)
        return cls(floor, float(np.clip(share, 0.0, 1.0)), knots, np.array(means))

    def admitting(self, Y: Array) -> "Readout":
        """Allow for further targets. One that has gone below 0 loses its floor and its warp."""
        floor = np.minimum(self.floor, floor_for(Y[:, : len(self.floor)]))
        return replace(self, floor=floor, share=self.share if np.isfinite(floor).all() else 0.0)

    def __call__(self, scores: Array) -> Array:
        """Return the (n, S) predictions."""
        if len(self.knots):
            warped = np.interp(scores[:, 1:], self.knots, self.means)
            scores = (1 - self.share) * scores[:, :1].clip(self.floor) + self.share * warped
        return np.maximum(scores, self.floor)
