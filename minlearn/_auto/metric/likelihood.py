"""The likelihood that sets every weight of the learned distance.

For real targets it is that of a Gaussian process. Zeros and ones are far from Gaussian, and so are
the residuals of a first fit; there it is the likelihood of each row when that row is left out
(Rasmussen and Williams, 2006, section 5.4). Either way its slope along a change dG is
tr(M dG) / 2 for one matrix M, so one pass over the pairs gives the gradient in all the weights.

A shared prior keeps hundreds of weights from fitting noise:

    log weight = the term's level + the source column's relevance + a part of its own

Blocks of a few hundred rows are treated as independent, which sees more rows for the same work
and shares them among the cores. Each step costs one Cholesky and one inverse a block.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._caching import cached
from ..._data.sample import numbered
from ..._model.calibrator import log_softplus, softmax
from ..._numerics import Array, learned_sum, linalg, splines, threads
from ..._progress import track
from .distance import LearnedDistance

_LEAST_NOISE = 1e-5  # of a typical distance; below this, rounding would steer the search
_LEVEL_DEVIATION = 2.0  # a term may all but vanish, or take over
_RELEVANCE = 0.7  # the deviations about weights that are already learned
_OWN = 0.4
_SHARPNESS = 10.0  # of the softplus through which a class's score becomes a probability
_CLASS_EVIDENCE = 0.4  # each label also helps to predict the others, so it counts for less than one
_LEAST_SHARE = 0.25  # to which predictions of residuals may be shrunk
_STRIDE = 0.6  # about the most that a log weight moves in a step
_MOMENTUM = 0.5
_GROUP = 4  # among the scalars
_SLOPE = 5


class MetricParams(NamedTuple):
    """A point in the search."""

    columns: Array  # (5, features): w, b, c, d and cap, as `learned_sum` has them
    scalars: Array  # a₁, a₂, a₃; the noise; the variance of a group's intercept; the link's slope

    @property
    def alpha(self) -> float:
        """The ridge for a row of weight 1."""
        size = self.scalars[:3].sum() + self.columns[2:4].sum()  # about that of a typical distance
        return float(self.scalars[3] + _LEAST_NOISE * size)

    def distance(self) -> LearnedDistance:
        """Return the distance."""
        return LearnedDistance(self.columns, self.scalars[:3])

    def rounded(self) -> "MetricParams":
        """Keep two digits, or rounding in the targets would move rows from one leaf to another."""
        parts = map(np.frexp, self)
        return MetricParams(*(np.ldexp(np.round(64 * m) / 64, power) for m, power in parts))


@dataclass(frozen=True)
class Block:
    """Some rows, with their targets, weights of about 1, and groups if they have any."""

    Z: Array
    Y: Array
    weights: Array
    groups: Array | None
    task: str  # "regression", "classes", "multilabel", or "residuals" of a first fit

    @cached
    def _same_group(self) -> Array | None:
        return None if self.groups is None else np.tril(self.groups[:, None] == self.groups)

    def solve(
        self, params: MetricParams, keep_inverse: bool = False
    ) -> tuple[Array, splines.Spline | None]:
        """Return the planes of `among`, whose first may now be the inverse P; and any fit."""
        planes = learned_sum.among(self.Z, params.columns, params.scalars[:3])
        if self._same_group is not None:
            planes[0] += params.scalars[_GROUP] * self._same_group
        return planes, splines.solve(planes[0], params.alpha / self.weights, self.Y, keep_inverse)

    def left_out(self, params: MetricParams) -> Array:
        """Return each row's prediction from the others, or the mean if there is no fit."""
        spline = self.solve(params)[1]
        return self.Y - (
            self.Y - self.Y.mean(axis=0) if spline is None else spline.coef / spline.pivots
        )

    def cost(self, params: MetricParams) -> tuple[float, Array] | None:
        """Return −log likelihood, and its gradient in the logs of w, b, c, d and the scalars."""
        planes, spline = self.solve(params, keep_inverse=True)
        if spline is None:
            return None
        P = planes[0]
        coef, _, pivots, log_determinant = spline
        if self.task == "regression":  # at the best variance; targets count as one
            freedom = len(P) - 1
            rss = np.sum(coef * self.Y) + 1e-9
            by_slope = 0.0
            value = (freedom * np.log(rss) + log_determinant) / 2
            M = linalg.add_gram(P, coef, -freedom / rss)
        else:
            value, d_loss, by_slope = self._left_out_cost(coef / pivots, params.scalars[_SLOPE])
            M = _through_inverse(linalg.mirror(P), coef, d_loss / pivots, pivots)
        by_column, by_amplitude = learned_sum.gradient(
            self.Z, params.columns, params.scalars[:3], M, planes
        )
        by_noise = np.sum(M.diagonal() / self.weights) / 2
        by_group = 0.0 if self.groups is None else M[self._same_group].sum() - M.trace() / 2
        for gradient in (by_amplitude, by_column[2:]):  # these also raise the least noise
            gradient -= _LEAST_NOISE * by_noise
        by_scalar = params.scalars * [*-by_amplitude, by_noise, by_group, by_slope]
        return value, np.append(-by_column * params.columns[:4], by_scalar)

    def _left_out_cost(self, residuals: Array, slope: float) -> tuple[float, Array, float]:
        """Return the cost, and its gradient in the left-out predictions and the link's slope."""
        n = len(residuals)
        weights = self.weights[:, None]
        if self.task == "residuals":
            # Unless the predictions may be shrunk, the quickest gain is to call everything noise.
            predictions = self.Y - residuals
            share = min(max(slope, _LEAST_SHARE), 1.0)
            residuals = self.Y - share * predictions
            rss = np.sum(weights * residuals**2) + 1e-9
            d_loss = -n * weights * residuals / rss
            by_slope = np.sum(d_loss * predictions) if slope == share else 0.0
            return n / 2 * np.log(rss), share * d_loss, by_slope

        # Classes go along the first axis: those of one label, or on and off for each of many.
        truth = self.Y.T
        scores = (self.Y - residuals).T
        if self.task == "multilabel":
            truth, scores = (np.array([on, 1 - on]) for on in (truth, scores))
        logs = log_softplus(_SHARPNESS * scores)
        weights = _CLASS_EVIDENCE * self.weights
        probabilities = softmax(slope * logs)
        excess = weights * (probabilities - truth)
        d_loss = slope * excess * _SHARPNESS * np.exp(-np.logaddexp(0, -_SHARPNESS * scores) - logs)
        d_loss = d_loss[0] - d_loss[1] if self.task == "multilabel" else d_loss
        return -np.sum(weights * truth * np.log(probabilities)), d_loss.T, np.sum(excess * logs)


@dataclass(frozen=True)
class MetricRows(Block):
    """The rows that are learned from. The first `n_codes` features are categories."""

    cells: Array  # equal rows share a number
    n_codes: int

    @property
    def square_power(self) -> float:
        """As `MetricPrior` takes it. Labels say less than real targets, and so may move less."""
        return 2.0 if self.task == "regression" else 1.0

    def taking(self, rows: Array | slice) -> "MetricRows":
        """Keep some of the rows."""
        groups = None if self.groups is None else self.groups[rows]
        by_row = self.Z[rows], self.Y[rows], self.weights[rows], groups
        return MetricRows(*by_row, self.task, self.cells[rows], self.n_codes)

    def on(self, features: Array) -> "MetricRows":
        """Keep some of the features, with all the categories among them."""
        return replace(self, Z=self.Z.take(features, axis=1))


def _through_inverse(P: Array, coef: Array, d_loss: Array, pivots: Array) -> Array:
    """Return M = ucᵀ + cuᵀ − 2PDP: a change in G moves both the coefficients c and the pivots."""
    u = linalg.matmul(P, d_loss)
    D = np.sum(d_loss * coef / pivots, axis=1)
    M = linalg.matmul(np.hstack([u, coef]), np.hstack([coef, u]).T)
    order = np.argsort(D >= 0, kind="stable")
    n_negative = np.count_nonzero(D < 0)
    V = P.take(order, axis=0)
    V *= np.sqrt(np.abs(D[order, None]))
    linalg.add_gram(M, V[:n_negative].T, 2.0)
    linalg.add_gram(M, V[n_negative:].T, -2.0)
    return M


@dataclass(frozen=True)
class MetricPrior:
    """Maps standard normal parameters to weights: 10 levels, then relevances, then own parts."""

    center: MetricParams
    sources: Array  # (features,) those with one number share a relevance
    relevance: Array  # (sources,) the deviation of each relevance
    own: float | Array  # and that of an own part
    square_power: float = 2.0  # w and d multiply squares, so their logs may move twice as far

    @classmethod
    def around(
        cls, center: MetricParams, sources: Array, freedom: float = 1.0, square_power: float = 2.0
    ) -> "MetricPrior":
        """Stay near weights that are already learned.

        Any features after those with `sources` are rotated ones. They share one loose relevance,
        and have no parts of their own.
        """
        sources = numbered(sources)
        n_sources = sources.max() + 1
        n_rotated = center.columns.shape[1] - len(sources)
        return cls(
            center,
            np.r_[sources, np.full(n_rotated, n_sources)],
            np.r_[np.full(n_sources, _RELEVANCE * freedom), [_LEVEL_DEVIATION] * bool(n_rotated)],
            np.r_[np.full(len(sources), _OWN * freedom), np.zeros(n_rotated)],
            square_power,
        )

    @property
    def size(self) -> int:
        """The number of parameters."""
        return 10 + len(self.relevance) + 4 * len(self.sources)

    @property
    def _powers(self) -> Array:
        return np.array([[self.square_power], [1], [1], [self.square_power]])

    def weights(self, x: Array) -> MetricParams:
        """Return the weights at x."""
        levels, relevances, own = np.split(x, [10, 10 + len(self.relevance)])
        levels = _LEVEL_DEVIATION * levels
        logs = (self.relevance * relevances)[self.sources] + self.own * own.reshape(4, -1)
        columns = self.center.columns.copy()
        columns[:4] *= np.exp(self._powers * (logs + levels[:4, None]))
        return MetricParams(columns, self.center.scalars * np.exp(levels[4:]))

    def pull_back(self, gradient: Array) -> Array:
        """Turn a gradient in the weights' logs into one in x."""
        by_log = self._powers * gradient[:-6].reshape(4, -1)
        return np.r_[
            _LEVEL_DEVIATION * np.r_[by_log.sum(axis=1), gradient[-6:]],
            self.relevance * np.bincount(self.sources, by_log.sum(axis=0)),
            (self.own * by_log).ravel(),
        ]


def maximize(
    feed: Callable[[MetricParams], Sequence[Block]], prior: MetricPrior, n_iter: int,
    evidence: float = 1.0,
) -> MetricParams:  # fmt: skip
    """Return the weights after so many steps.

    Each step takes new blocks from the `feed`, and counts them `evidence` times against the prior.
    The steps are Adam's (Kingma and Ba, 2015) with a short memory. Gradients here differ by orders
    of magnitude, so it gets further in 14 steps than L-BFGS does in 22; and it has no line search
    that rounding could tip.
    """
    strides = np.where(np.arange(prior.size) < 10, _STRIDE / _LEVEL_DEVIATION, _STRIDE)
    x, mean, square = np.zeros((3, prior.size))
    params = last_valid = prior.center
    for t in track(range(1, n_iter + 1), "Learning the distance"):
        costs = threads.parallel_map(partial(Block.cost, params=params), feed(params))
        if None in costs:  # not definite, to rounding
            return last_valid
        gradient = evidence * prior.pull_back(np.sum([c[1] for c in costs if c], axis=0)) + x
        mean = _MOMENTUM * mean + (1 - _MOMENTUM) * gradient
        square = 0.7 * square + 0.3 * gradient**2
        # The 1 is the prior's curvature. The second half of the steps shrink towards zero.
        step = mean / (1 - _MOMENTUM**t) / (np.sqrt(square / (1 - 0.7**t)) + 1)
        x = x - min(1, 2 * (n_iter + 1 - t) / n_iter) * strides * step
        last_valid = params
        params = prior.weights(x)
    return params
