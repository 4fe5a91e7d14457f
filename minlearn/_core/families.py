"""What kind of thing the target is: its link, its working response and its loss.

A model's terms add up to `Scores`. The family puts those on its link's scale, and the inverse link
gives the prediction. Its own few parameters are fitted last, on rows that were held out.

| Family | Least squares fits | The prediction is |
|---|---|---|
| `Gaussian` | y | the score, kept within y's bounds |
| `BoxCox` | y, and a power of y | a blend of the first, and the mean that the second implies |
| `Poisson` | as either of those | a blend of that, and the exponential of the effects |
| `Logistic` | one-hot codes | a softmax of rising functions of the scores |

Where there are effects, each family blends them in. Under the user's rules they stand `alone`.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._numerics import Array
from .blend import least_squares_share, likeliest_share
from .link import Link

_POWERS = (1.0, 0.5, 0.25, 0.0)  # of Box-Cox, from no warp to the logarithm
_KNOTS = 256  # interpolating an exponential between so many is good to four digits
_CUTOFFS = 1000  # kept for sets of classes
PILE = 0.01  # of the rows; when so many share the least or the greatest target, it is a bound
_LEAST_CHANCE = 1e-3  # keeps the working response of a confident mistake within bounds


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
    identity = True  # whether the link is

    def outputs(self, Y: Array) -> Array:
        """Return the columns to which effects are fitted."""
        return self.response(Y)

    def link(self, means: Array) -> Array:
        """Put means on the link's scale."""
        return means

    def inverse(self, linked: Array) -> Array:
        """Undo `link`."""
        return linked

    def working(self, Y: Array, linked: Array) -> tuple[Array, Array]:
        """Return the response and the rows' weights for a Newton step from `linked`."""
        return Y, np.ones(len(Y))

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
    blend: Any = 0.0  # the effects' share in each response
    alone: bool = False  # whether that is all

    def bounded(self, Y: Array) -> "Gaussian":
        """Find natural bounds: an end where the targets pile up, 1 for a share, and 0 for a size.

        That last is a tenth of the least target: no constraint, but a price stays above 0.
        """
        low, high = Y.min(axis=0), Y.max(axis=0)
        piled = np.sum([low == Y, high == Y], axis=1) >= max(PILE * len(Y), 5)
        floor = np.where(piled[0], low, np.where(low >= 0, low / 10, -np.inf))
        share = (low >= 0) & (high > 0.9) & (high <= 1) & (len(Y) >= 1 / PILE)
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
        return self.within(self.blended(scores))

    def blended(self, scores: Scores) -> Array:
        """Return the estimate of each response."""
        if not scores.linked.shape[1]:
            return scores.plain
        return (1 - self.blend) * scores.plain + self.blend * scores.linked

    def fitted(self, scores: Scores, Y: Array, weights: Array, optimism: float) -> "Gaussian":
        """Find the effects' shares."""
        if self.alone or not scores.linked.shape[1]:
            return replace(self, blend=float(self.alone))
        errors = zip(*((self.response(Y) - each).T for each in scores), strict=True)
        shares = [least_squares_share(plain, linked, weights) for plain, linked in errors]
        return replace(self, blend=np.array(shares))

    def quantiles(self, values: Array, means: Array, levels: Array) -> Array:
        """Make (n, Q, S) quantiles into values that the targets can take."""
        return self.within(values)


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
        mixed: Any = super().fitted(scores, Y, weights, optimism)
        (raw, warped), y = mixed.blended(scores).T, Y[:, 0]
        residuals, most = self.warp(y) - warped, self.knots[-1] + np.ptp(self.knots) / 12
        values = (self._unwarp((knot + residuals).clip(max=most)) for knot in self.knots)
        means = np.array([np.average(each, weights=weights) for each in values])
        step, misses = (np.array([np.interp(warped, self.knots, means), y]) - raw) / self.unit
        share = np.sum(weights * step * misses) / (np.sum(weights * step**2) or 1.0)
        return replace(mixed, share=float(np.clip(share, 0.0, 1.0)), means=means)

    def mean(self, scores: Scores) -> Array:
        """Return the (n, 1) expected targets."""
        both = self.blended(scores)
        raw, warped = both[:, :1], np.interp(both[:, 1:], self.knots, self.means)
        return self.within((1 - self.share) * self.within(raw) + self.share * warped)


@dataclass(frozen=True)
class Poisson(Gaussian):
    """Counts, rates and costs under the log link, with the deviance as their loss."""

    floor: Any = 0.0
    base: Gaussian = field(default_factory=Gaussian)  # the family of the least-squares terms
    factor: Any = 1.0  # makes the training rows' total come out right
    whole: bool = False  # whether the targets are whole numbers
    event: Any = 0.0  # the size of one event, such that a zero has the chance exp(−mean / event)
    identity = False

    def response(self, Y: Array) -> Array:
        """Return what least squares fits in place of the targets."""
        return self.base.response(Y)

    def outputs(self, Y: Array) -> Array:
        """Return the targets."""
        return Y.clip(0)

    def link(self, means: Array) -> Array:
        """Return the log."""
        return np.log(means.clip(1e-300))

    def inverse(self, linked: Array) -> Array:
        """Return the exponential."""
        return np.exp(linked.clip(-600, 600))

    def working(self, Y: Array, linked: Array) -> tuple[Array, Array]:
        """Return the response and the rows' weights for a Newton step from these log means."""
        means = self.inverse(linked)
        return linked + Y / means - 1, means.mean(axis=1)

    def bounded(self, Y: Array) -> "Poisson":
        """Find the bounds of the least-squares terms."""
        return replace(self, base=self.base.bounded(Y))

    def admitting(self, Y: Array) -> Gaussian:
        """Give up what these targets belie: that they are whole, or never negative."""
        if Y.min() < 0:
            return replace(self, floor=-np.inf, whole=False, event=0.0)
        return replace(self, whole=self.whole and not np.any(Y % 1))

    def _both(self, scores: Scores) -> tuple[Array, Array]:
        rates = self.inverse(scores.linked)
        return rates if self.alone else self.base.mean(Scores.of(scores.plain)).clip(0), rates

    def mean(self, scores: Scores) -> Array:
        """Return the (n, S) expected targets, which are above 0."""
        plain, rates = self._both(scores)
        return self.factor * ((1 - self.blend) * plain + self.blend * rates)

    def fitted(self, scores: Scores, Y: Array, weights: Array, optimism: float) -> "Poisson":
        """Find the share of least deviance, and the chance of a zero."""
        found = replace(self, base=self.base.fitted(Scores.of(scores.plain), Y, weights, optimism))
        shares, events = [], []
        for plain, rates, y in zip(*(each.T for each in (*found._both(scores), Y)), strict=True):
            shares.append(1.0 if self.alone else _poisson_share(plain, rates, y, weights))
            events.append(_event(plain + shares[-1] * (rates - plain), y, weights))
        return replace(
            found, blend=np.array(shares), whole=not np.any(Y % 1), event=np.array(events)
        )

    def quantiles(self, values: Array, means: Array, levels: Array) -> Array:
        """Make (n, Q, S) quantiles into values that the targets can take."""
        zero = -np.log(levels)[:, None] * self.event >= means[:, None]
        return np.where(zero, 0.0, self.within(np.round(values) if self.whole else values))


def _poisson_share(plain: Array, rates: Array, y: Array, weights: Array) -> float:
    """Return the effects' share; some is needed, to keep the mean above 0."""
    middle = (plain + rates) / 2
    dispersion = np.sum(weights * (y - middle) ** 2) / (np.sum(weights * middle) or 1.0) or 1.0

    def cost(share: float) -> float:
        means = (1 - share) * plain + share * rates
        return np.sum(weights * (means - y * np.log(means))) / dispersion

    return likeliest_share(cost, least=0.1, usual=0.5)  # only the effects have the right loss


def _event(means: Array, y: Array, weights: Array) -> float:
    """Return the size of event at which these means would give about as many zeros as y has."""
    if y.all():
        return 0.0
    sizes = means.mean() * 2.0 ** np.arange(-8, 16, 0.125)
    zeros = [np.sum(weights * np.exp(-(means / size).clip(max=100))) for size in sizes]
    return float(np.interp(np.sum(weights[y == 0]), zeros, sizes))


@dataclass(frozen=True)
class Logistic(Family):
    """Classes under the logit link, with the log loss: one of many, or several on or off."""

    multilabel: bool
    biased: bool  # whether each class has a bias; if not, the plain scores pick the class
    links: tuple[Link, ...] = ()  # one, or one for each label
    alone: bool = False  # whether only the effects count
    cutoffs: Array | None = None  # for sets of classes; see `_cutoffs`
    regression = identity = False

    def _each(self, values: Array) -> list[Array]:
        """Split values into those of each link. A label is two classes, off and on."""
        return [np.c_[1 - on, on] for on in values.T] if self.multilabel else [values]

    def _inputs(self, scores: Scores) -> list[tuple[Array, Array | None]]:
        """Return each link's scores, and the effects' log chances up to a constant."""
        plain, linked = scores
        if not linked.shape[1]:
            return [(each, None) for each in self._each(plain)]
        if self.multilabel or linked.shape[1] == 1:
            logs = [np.outer(odds, [-0.5, 0.5]) for odds in linked.T]
        else:  # each class's odds are against the rest; alone, they must stay additive
            logs = [linked if self.alone else -np.logaddexp(0, -linked)]
        plains = [0 * each for each in logs] if self.alone else self._each(plain)
        return list(zip(plains, logs, strict=True))

    def fitted(self, scores: Scores, Y: Array, weights: Array, optimism: float) -> "Logistic":
        """Find the links of least log loss."""
        pairs = zip(self._inputs(scores), self._each(Y), strict=True)
        links = (Link.fit(a, b, y, weights, self.biased, optimism) for (a, b), y in pairs)
        found = replace(self, links=tuple(links))
        if self.multilabel or not len(Y):
            return found
        return replace(found, cutoffs=_cutoffs(found.mean(scores), Y, weights, optimism))

    def sets(self, scores: Scores, level: float) -> Array:
        """Mark the likeliest class, and any whose chance is above the cutoff for this level."""
        assert self.cutoffs is not None
        P, (chances, missed) = self.mean(scores), self.cutoffs
        cutoff = chances[np.searchsorted(missed, 1 - level, "right") - 1]
        return (cutoff * (1 - 1e-9) <= P) | (P.argmax(axis=1)[:, None] == np.arange(P.shape[1]))

    def mean(self, scores: Scores) -> Array:
        """Return the (n, C) probabilities."""
        pairs = zip(self.links, self._inputs(scores), strict=True)
        chances = [link(*inputs) for link, inputs in pairs]
        return np.transpose([both[:, 1] for both in chances]) if self.multilabel else chances[0]

    def estimate(self, scores: Scores) -> Array:
        """Return an estimate of each class's one-hot code."""
        return self.mean(scores) if self.biased else scores.plain

    def outputs(self, Y: Array) -> Array:
        """Return each class's code; of two classes, only the second's."""
        return Y[:, 1:] if Y.shape[1] == 2 and not self.multilabel else Y

    def link(self, means: Array) -> Array:
        """Return log odds."""
        return np.log(means.clip(_LEAST_CHANCE) / (1 - means).clip(_LEAST_CHANCE))

    def inverse(self, linked: Array) -> Array:
        """Return each class's chance against the rest."""
        return 1 / (1 + np.exp(-linked.clip(-30, 30)))

    def working(self, Y: Array, linked: Array) -> tuple[Array, Array]:
        """Return the response and the rows' weights for a Newton step from these log odds."""
        chance = self.inverse(linked)
        curvature = (chance * (1 - chance)).clip(_LEAST_CHANCE)
        return linked + (Y - chance) / curvature, curvature.mean(axis=1)


def _cutoffs(P: Array, Y: Array, weights: Array, optimism: float) -> Array:
    """Return chances, and the share of new rows whose true class would fall below each.

    The likeliest class is never ruled out, so its chance counts as more than any (Sadinle, Lei and
    Wasserman, 2019). A new row may fall before any of the n held out, hence the n + 1.
    """
    chances = np.where(P.argmax(axis=1) == Y.argmax(axis=1), 2.0, np.sum(P * Y, axis=1))
    order = np.argsort(chances, kind="stable")
    missed = optimism * np.cumsum(weights[order]) / (weights.sum() + 1)
    kept = np.unique(np.geomspace(1, len(order), _CUTOFFS).astype(int)) - 1
    return np.c_[[0.0, 0.0], [chances[order][kept], missed[kept]]]
