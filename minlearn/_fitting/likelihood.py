"""The likelihood that sets every weight of the learned distance.

For real targets it is that of a Gaussian process. Zeros and ones are far from Gaussian, and so are
the residuals of a first fit; there it is the likelihood of each row when that row is left out
(Rasmussen and Williams, 2006, section 5.4). Either way its slope along a change dG is
tr(M dG) / 2 for one matrix M, so one pass over the pairs gives the slopes in all the weights.

A shared prior keeps hundreds of weights from fitting noise:

    log weight = the term's level + the source column's relevance + a part of its own

Blocks of a few hundred rows are treated as independent, which sees more rows for the same work
and shares them among the cores. Each step costs one Cholesky and one inverse a block.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from .._core import limits
from .._core.families import Family, Logistic
from .._core.kernels import Learned
from .._core.link import log_softplus, softmax
from .._numerics import Array, linalg, splines, threads
from .._numerics.learned_sum import Pairs
from .._progress import track

_LEAST_NOISE = 1e-5  # of a typical distance; below this, rounding would steer the search
_LEVEL_DEVIATION = 2.0  # a term may all but vanish, or take over
_SHARPNESS = 10.0  # of the softplus through which a class's score becomes a probability
_CLASS_EVIDENCE = 0.4  # each label also helps to predict the others, so it counts for less than one
_STRIDE = 0.6  # about the most that a log weight moves in a step
_GROUP, _SLOPE = 4, 5


class Weights(NamedTuple):
    """A point in the search."""

    columns: Array  # (5, features): w, b, c, d and cap, as `learned_sum` has them
    scalars: Array  # a₁, a₂, a₃; the noise; the variance of a group's intercept; the link's slope

    @property
    def alpha(self) -> float:
        """The ridge for a row of weight 1."""
        size = self.scalars[:3].sum() + self.columns[2:4].sum()  # about that of a typical distance
        return float(self.scalars[3] + _LEAST_NOISE * size)

    def kernel(self) -> Learned:
        """Return the distance."""
        return Learned(self.columns, self.scalars[:3])


class Block:
    """Some rows, with their targets, weights of about 1, and groups if they have any.

    The targets are of a `family`; or, with none, they are the residuals of a first fit. The
    predictions of those may be shrunk, by a factor between `least_share` and 1.
    """

    def __init__(
        self, Z: Array, Y: Array, weights: Array, groups: Array | None, family: Family | None,
        least_share: float = 1.0,
    ) -> None:  # fmt: skip
        self.pairs, self.Y, self.weights, self.family = Pairs(Z), Y, weights, family
        self.least_share = least_share
        self.same_group = None if groups is None else np.tril(groups[:, None] == groups)

    def solve(self, at: Weights) -> tuple[Array, splines.Spline | None]:
        """Return the lower triangle of the inverse P, and the fit if there is one."""
        G = self.pairs.measure(at.columns, at.scalars[:3])
        if self.same_group is not None:
            G += at.scalars[_GROUP] * self.same_group
        return G, splines.solve(G, at.alpha / self.weights, self.Y, keep_inverse=True)

    def cost(self, at: Weights) -> tuple[float, Array] | None:
        """Return −log likelihood, and its slopes in the logs of w, b, c, d and the scalars."""
        P, spline = self.solve(at)
        if spline is None:
            return None
        coef, _, pivots, log_determinant = spline
        if self.family and self.family.regression:  # at the best variance; targets count as one
            freedom, misfit, by_slope = len(P) - 1, np.sum(coef * self.Y) + 1e-9, 0.0
            value = (freedom * np.log(misfit) + log_determinant) / 2
            M = linalg.add_gram(P, coef, -freedom / misfit)
        else:
            value, pull, by_slope = self._left_out(coef / pivots, at.scalars[_SLOPE])
            M = _through_inverse(linalg.mirror(P), coef, pull / pivots, pivots)
        by_column, by_amplitude = self.pairs.slopes(at.columns, at.scalars[:3], M)
        by_noise = np.sum(M.diagonal() / self.weights) / 2
        by_group = 0.0 if self.same_group is None else M[self.same_group].sum() - M.trace() / 2
        for slopes in (by_amplitude, by_column[2:]):  # these also raise the least noise
            slopes -= _LEAST_NOISE * by_noise
        by_scalar = np.r_[-by_amplitude, by_noise, by_group, by_slope]
        return value, np.r_[-(by_column * at.columns[:4]).ravel(), by_scalar * at.scalars]

    def _left_out(self, residuals: Array, slope: float) -> tuple[float, Array, float]:
        """Return the cost, and its slopes in the left-out predictions and in the link's slope."""
        n, weights = len(residuals), self.weights[:, None]
        if not isinstance(self.family, Logistic):
            Y = self.Y - np.average(self.Y, 0, self.weights)
            guess = Y - residuals
            share = np.sum(weights * guess * Y) / (np.sum(weights * guess**2) + 1e-9)
            misses = Y - (share := np.clip(share, self.least_share, 1)) * guess
            misfit = np.sum(weights * misses**2) + 1e-9
            return n / 2 * np.log(misfit), -n * share * weights * misses / misfit, 0.0
        # Classes go along the first axis: those of one label, or on and off for each of many.
        truth, scores = self.Y.T, (self.Y - residuals).T
        if self.family.multilabel:
            truth, scores = (np.array([on, 1 - on]) for on in (truth, scores))
        logs, weights = log_softplus(_SHARPNESS * scores), _CLASS_EVIDENCE * self.weights
        chances = softmax(slope * logs)
        excess = weights * (chances - truth)
        pull = slope * excess * _SHARPNESS * np.exp(-np.logaddexp(0, -_SHARPNESS * scores) - logs)
        pull = pull[0] - pull[1] if self.family.multilabel else pull
        return -np.sum(weights * truth * np.log(chances)), pull.T, np.sum(excess * logs)


@dataclass(frozen=True)
class Rows:
    """The rows that are learned from. The first `n_codes` features are categories."""

    Z: Array
    Y: Array
    weights: Array
    groups: Array | None
    cells: Array  # equal rows share a number, and so a block
    family: Family
    n_codes: int

    def parts(self, fewest: int = 1) -> list[Array]:
        """Deal the first rows into blocks: one, or an even number, to suit two cores."""
        return self._deal(self.cells, 0, fewest)

    def _deal(self, turns: Array, first: int, fewest: int = 1) -> list[Array]:
        at = np.flatnonzero((first <= turns) & (turns < first + limits.LEARNING_ROWS))
        count = max(fewest, math.ceil(len(at) / limits.BLOCK_ROWS))
        count += count % 2 if count > 1 else 0
        return [at[turns[at] % count == k] for k in range(count)]

    def fresh(self) -> Iterator[list[Block]]:
        """Yield the blocks of one step after another, dealt anew until every row has had a turn."""
        rng, n_cells = np.random.default_rng(0), self.cells.max() + 1
        while True:
            turns = rng.permutation(n_cells)[self.cells]
            for first in range(0, max(n_cells - limits.LEARNING_ROWS, 0) + 1, limits.LEARNING_ROWS):
                yield [self.block(part) for part in self._deal(turns, first)]

    def block(self, part: Array, extra: Array | None = None) -> Block:
        """Return a block of these rows, perhaps with further features."""
        Z = self.Z[part] if extra is None else np.c_[self.Z[part], extra]
        groups = None if self.groups is None else self.groups[part]
        return Block(Z, self.Y[part], self.weights[part], groups, self.family)


def _through_inverse(P: Array, coef: Array, pull: Array, pivots: Array) -> Array:
    """Return M = ucᵀ + cuᵀ − 2PDP: a change in G moves both the coefficients c and the pivots."""
    u, D = linalg.matmul(P, pull), np.sum(pull * coef / pivots, axis=1)
    M = linalg.matmul(np.hstack([u, coef]), np.hstack([coef, u]).T)
    order, n_negative = np.argsort(D >= 0, kind="stable"), np.count_nonzero(D < 0)
    V = P.take(order, axis=0)
    V *= np.sqrt(np.abs(D[order, None]))
    linalg.add_gram(M, V[:n_negative].T, 2.0)
    linalg.add_gram(M, V[n_negative:].T, -2.0)
    return M


@dataclass(frozen=True)
class Prior:
    """Maps standard normal parameters to weights: 10 levels, then relevances, then own parts."""

    center: Weights
    sources: Array  # (features,) those with one number share a relevance
    relevance: Array  # (sources,) the deviation of each relevance
    own: float | Array  # and that of an own part
    square_power: float = 2.0  # w and d multiply squares, so their logs may move twice as far

    @property
    def size(self) -> int:
        """The number of parameters."""
        return 10 + len(self.relevance) + 4 * len(self.sources)

    @property
    def _powers(self) -> Array:
        return np.array([[self.square_power], [1], [1], [self.square_power]])

    def weights(self, x: Array) -> Weights:
        """Return the weights at x."""
        levels, relevances, own = np.split(x, [10, 10 + len(self.relevance)])
        levels = _LEVEL_DEVIATION * levels
        logs = (self.relevance * relevances)[self.sources] + self.own * own.reshape(4, -1)
        columns = self.center.columns.copy()
        columns[:4] *= np.exp(self._powers * (logs + levels[:4, None]))
        return Weights(columns, self.center.scalars * np.exp(levels[4:]))

    def pull_back(self, slopes: Array) -> Array:
        """Turn slopes in the weights' logs into slopes in x."""
        by_log = self._powers * slopes[:-6].reshape(4, -1)
        return np.r_[
            _LEVEL_DEVIATION * np.r_[by_log.sum(axis=1), slopes[-6:]],
            self.relevance * np.bincount(self.sources, by_log.sum(axis=0)),
            (self.own * by_log).ravel(),
        ]


def maximize(
    feed: Iterable[list[Block]], prior: Prior, steps: int, evidence: float = 1.0
) -> tuple[Weights, float]:
    """Return the weights after so many steps, and about how many of them the data has set.

    Each step takes its blocks from the `feed`, and counts them `evidence` times against the prior.
    The steps are Adam's (Kingma and Ba, 2015) with a short memory. Slopes here differ by orders of
    magnitude, so it gets further in 14 steps than L-BFGS does in 22; and it has no line search
    that rounding could tip.
    """
    x, mean, square = (np.zeros(prior.size) for _ in range(3))
    strides = np.where(np.arange(prior.size) < 10, _STRIDE / _LEVEL_DEVIATION, _STRIDE)
    sound = x
    for t, blocks in zip(track(range(1, steps + 1), "Learning the distance"), feed, strict=False):
        costs = threads.each(methodcaller("cost", prior.weights(x)), blocks)
        if None in costs:  # not definite, to rounding
            x = sound
            break
        slopes = prior.pull_back(np.sum([cost[1] for cost in costs], axis=0)) + x / evidence
        mean, square = 0.5 * mean + 0.5 * slopes, 0.7 * square + 0.3 * slopes**2
        # The 1 is the prior's curvature. The second half of the steps shrink towards zero.
        step = mean / (1 - 0.5**t) / (np.sqrt(square / (1 - 0.7**t)) + 1)
        sound, x = x, x - min(1, 2 * (steps + 1 - t) / steps) * strides * step
    return prior.weights(x), float(np.sum(np.minimum(x * x, 1)))  # MacKay's count, 1992
