"""What kind of thing the target is: its link, its working response and its loss.

A model's terms add up to `Scores`. The family puts those on its link's scale, and the inverse link
gives the prediction. Its own few parameters are fitted last, on rows that were held out.

| Family | Least squares fits | The prediction is |
|---|---|---|
| `Gaussian` | y | the score, kept within y's bounds |
| `BoxCox` | y, and a power of y | a blend of the first, and the mean that the second implies |
| `Logistic` | one-hot codes | a softmax of rising functions of the scores |
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._numerics import Array
from .link import Link

_POWERS = (1.0, 0.5, 0.25, 0.0)  # of Box-Cox, from no warp to the logarithm
_KNOTS = 256  # interpolating an exponential between so many is good to four digits
_PILE = 0.01  # of the rows; when so many share the least or the greatest target, it is a bound
_LEAST_CURVATURE = 1e-3  # keeps the working response of a confident mistake within bounds


class Scores(NamedTuple):
    """The sums of a model's terms, for some rows."""

    plain: Array  # (n, responses) of the terms fitted by least squares to the family's `response`
    linked: Array  # of those fitted on the link's scale; it has no columns if there are none

    @classmethod
    def of(cls, plain: Array) -> "Scores":
        """Return the scores of a model that has only least-squares terms."""
        return cls(plain, plain[:, :0])

    def at(self, rows: Array) -> "Scores":
        """Keep these rows."""
        return Scores(self.plain[rows], self.linked[rows])

    @property
    def known(self) -> Array:
        """Whether each row has scores; a row that could not be held out has NaN."""
        return np.isfinite(self.plain.sum(axis=1) + self.linked.sum(axis=1))


class Family:
    """What every family can do."""

    regression = True

    def response(self, Y: Array) -> Array:
        """Return what least squares fits in place of the targets."""
        return Y

    def mean(self, scores: Scores) -> Array:
        """Return the (n, S) expected targets, or the (n, C) probabilities."""
        raise NotImplementedError

    def estimate(self, scores: Scores) -> Array:
        """Return the values from which ``predict`` answers."""
        return self.mean(scores)

    def fitted(self, scores: Scores, Y: Array, weights: Array, optimism: float) -> "Family":
        """Set the family's parameters from held-out rows, whose weights count observations."""
        return self

    def admitting(self, Y: Array) -> "Family":
        """Allow for further targets, which may lie beyond the first ones' bounds."""
        return self


@dataclass(frozen=True)
class Gaussian(Family):
    """Real targets under the identity link, with the squared error as their loss."""

    floor: Any = -np.inf  # one for all, or (S,)
    ceiling: Any = np.inf

    def bounded(self, Y: Array) -> "Gaussian":
        """Find natural bounds: an end where the targets pile up, 1 for a share, and 0 for a size.

        That last is a tenth of the least target: no constraint, but a price stays above 0.
        """
        low, high = Y.min(axis=0), Y.max(axis=0)
        piled = np.sum([low == Y, high == Y], axis=1) >= max(_PILE * len(Y), 5)
        floor = np.where(piled[0], low, np.where(low >= 0, low / 10, -np.inf))
        share = (low >= 0) & (high > 0.9) & (high <= 1) & (len(Y) >= 1 / _PILE)
        return replace(self, floor=floor, ceiling=np.select([piled[1], share], [high, 1.0], np.inf))

    def admitting(self, Y: Array) -> "Gaussian":
        """Give up any bound that these targets pass."""
        low, high = Y.min(axis=0), Y.max(axis=0)
        floor = np.select([low >= self.floor, low >= 0], [self.floor, low / 10], -np.inf)
        return replace(
            self, floor=floor, ceiling=np.where(high > self.ceiling, np.inf, self.ceiling)
        )

    def within(self, values: Array) -> Array:
        """Clip values, whose last axis is the targets', to the bounds."""
        return np.minimum(np.maximum(values, self.floor), self.ceiling)

    def mean(self, scores: Scores) -> Array:
        """Return the (n, S) expected targets."""
        return self.within(scores.plain)


@dataclass(frozen=True, kw_only=True)
class BoxCox(Gaussian):
    """A skewed target that is never negative, fitted both as it is and through a warp.

    The warp is (uᵖ − 1) / p, or log u at p = 0, where u = y / unit + shift.
    """

    power: float
    unit: float
    shift: float
    share: float = 0.0  # of the warped fit in the prediction
    knots: Array = field(default_factory=lambda: np.zeros(1))  # warped scores
    means: Array = field(default_factory=lambda: np.zeros(1))  # the target's mean at each

    @classmethod
    def options(cls, y: Array) -> list["BoxCox"]:
        """Return the warps to try; the first is straight."""
        # Zeros need a shift, and a tiny one would make outliers of them.
        unit, shift = float(np.median(y[y > 0])), 1e-9 if y.all() else 0.25
        return [cls(power=power, unit=unit, shift=shift) for power in _POWERS]

    def warp(self, Y: Array) -> Array:
        """Return the warped targets."""
        u = Y.clip(0) / self.unit + self.shift
        return (u**self.power - 1) / self.power if self.power else np.log(u)

    def _unwarp(self, v: Array) -> Array:
        u = (1 + self.power * v).clip(0) ** (1 / self.power) if self.power else np.exp(v)
        return (u - self.shift) * self.unit

    def log_slope(self, Y: Array) -> Array:
        """Return the log of the warp's slope, by which likelihoods of warps are compared."""
        return (self.power - 1) * np.log(Y / self.unit + self.shift)

    def response(self, Y: Array) -> Array:
        """Return the target and its warp, side by side."""
        return np.c_[Y, self.warp(Y)]

    def bounded(self, Y: Array) -> Gaussian:
        """Also lay the knots over the warped targets, and a tenth of their range beyond."""
        warped = self.warp(Y)
        reach = np.ptp(warped) / 10
        knots = np.linspace(warped.min() - reach, warped.max() + reach, _KNOTS)
        return Gaussian.bounded(replace(self, knots=knots), Y)

    def admitting(self, Y: Array) -> Gaussian:
        """Give up any bound that these targets pass; and the warp, if they go below 0."""
        return Gaussian.admitting(self if Y.min() >= 0 else replace(self, share=0.0), Y)

    def fitted(self, scores: Scores, Y: Array, weights: Array, optimism: float) -> "BoxCox":
        """Average over the residuals, so that the way back gives a mean (Duan, 1983); and blend."""
        (raw, warped), y = scores.plain.T, Y[:, 0]
        residuals, most = self.warp(y) - warped, self.knots[-1] + np.ptp(self.knots) / 12
        values = (self._unwarp((knot + residuals).clip(max=most)) for knot in self.knots)
        means = np.array([np.average(each, weights=weights) for each in values])
        step, misses = (np.array([np.interp(warped, self.knots, means), y]) - raw) / self.unit
        share = np.sum(weights * step * misses) / (np.sum(weights * step**2) or 1.0)
        return replace(self, share=float(np.clip(share, 0.0, 1.0)), means=means)

    def mean(self, scores: Scores) -> Array:
        """Return the (n, 1) expected targets."""
        raw, warped = scores.plain[:, :1], np.interp(scores.plain[:, 1:], self.knots, self.means)
        return self.within((1 - self.share) * self.within(raw) + self.share * warped)


@dataclass(frozen=True)
class Logistic(Family):
    """Classes under the logit link, with the log loss: one of many, or several on or off."""

    multilabel: bool
    biased: bool  # whether each class has a bias; if not, the plain scores pick the class
    links: tuple[Link, ...] = ()  # one, or one for each label
    regression = False

    def _each(self, values: Array) -> list[Array]:
        """Split values into those of each link. A label is two classes, off and on."""
        return [np.c_[1 - on, on] for on in values.T] if self.multilabel else [values]

    def fitted(self, scores: Scores, Y: Array, weights: Array, optimism: float) -> "Logistic":
        """Find the links of least log loss."""
        pairs = zip(self._each(scores.plain), self._each(Y), strict=True)
        rest = weights, self.biased, optimism
        return replace(self, links=tuple(Link.fit(s, scores.linked, y, *rest) for s, y in pairs))

    def mean(self, scores: Scores) -> Array:
        """Return the (n, C) probabilities."""
        pairs = zip(self.links, self._each(scores.plain), strict=True)
        chances = [link(plain, scores.linked) for link, plain in pairs]
        return np.transpose([both[:, 1] for both in chances]) if self.multilabel else chances[0]

    def estimate(self, scores: Scores) -> Array:
        """Return an estimate of each class's one-hot code."""
        return self.mean(scores) if self.biased else scores.plain

    def working(self, Y: Array, odds: Array) -> tuple[Array, Array]:
        """Return the response and the weights of a Newton step from these log odds."""
        odds = odds.clip(-30, 30)
        chance = 1 / (1 + np.exp(-odds))
        curvature = (chance * (1 - chance)).clip(_LEAST_CURVATURE)
        return odds + (Y[:, 1:] - chance) / curvature, curvature[:, 0]
