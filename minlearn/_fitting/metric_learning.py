"""Learning how to measure the distance between rows, for every supervised model.

The MLM takes the whole learned distance. A model with a kernel of its own takes only the weights
of the radial terms, as a scaling of its features. The steps are: encode the columns, screen a wide
table, warp a skewed target, maximise the `likelihood`, and add a full metric where it helps.
"""

from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from .._core import limits
from .._core.families import BoxCox, Family
from .._core.features import UNCHANGED, Features, moments, reciprocal
from .._core.holdout import Holdout, capped
from .._core.kernels import Kernel
from .._core.sample import Sample, sorted_order
from .._numerics import Array, threads
from .._numerics.distances import SQUARES
from . import encoding, full_metric, sampling, screening
from .likelihood import Prior, Rows, Weights, maximize
from .plan import Plan

_CAP = 2**0.5  # two levels of a category lie as far apart as two standardised numbers do
_WARP_EVIDENCE = 5.0  # the log of the odds that a warp must have in its favour
_CHANCE_GAIN = 0.4  # in log likelihood, about what the weights of a column gain by chance alone
_STEPS = 14  # more only begin to fit the noise
_MOST_POOLED = 200  # of the features that share one weight, so many stand for all


class Metric(NamedTuple):
    """The features, the kernel on them, and what else the learning found."""

    features: Features
    kernel: Kernel
    alpha: float | None = None  # a good first guess
    n_weights: float = 0.0  # about how many the rows have set
    used: Array | None = None  # of a wide table, the columns that stand out from the rest


def unlearned(plan: Plan) -> Metric:
    """Return the metric of a plan that learns nothing of it from the targets."""
    assert plan.kernel is not None
    if plan.kernel.precomputed:
        return Metric(UNCHANGED, plan.kernel)
    return Metric(encoding.encode(plan.pool, plan.settings.kinds, plan.scaling), plan.kernel)


@dataclass(frozen=True)
class Lesson:
    """The rows that the weights are learned from, their features, and the prior on the weights."""

    plan: Plan
    features: Features
    rows: Rows
    prior: Prior
    unit: float  # the mean weight of a row
    used: Array | None  # of a wide table, the columns that stand out
    stand_ins: Array  # for each feature, the one among the rows' whose weights it takes

    @classmethod
    def of(cls, plan: Plan, seed: int) -> "Lesson":
        """Choose the rows, and encode the columns that vary in them."""
        kernel, family = plan.kernel, plan.settings.family
        chosen = _learning_rows(plan.sample, seed)
        chosen, cells = _halved(chosen) if chosen.replicates else (chosen, np.arange(len(chosen)))
        features = encoding.encode(plan.pool, plan.settings.kinds, "robust", codes=True)
        varying = np.flatnonzero(np.ptp(features(chosen.X), axis=0))
        features = features[varying if len(varying) else np.arange(1)]
        if kernel is None or kernel.norm is not None:
            features = encoding.with_warps(features, chosen.X[: limits.EXACT_ROWS])
        if kernel is None:
            features += plan.steps
        groups = None if chosen.groups is None else chosen.groups[chosen.first]
        Z, unit = features(chosen.X), float((weights := capped(chosen.weights)).mean())
        used = screening.outstanding(features, plan.sample)
        sources = features.source
        if used is not None:
            sources = np.where(used[sources], sources, -1)
        stand_ins, pooled = np.arange(len(sources)), np.flatnonzero(sources < 0)
        stride = len(pooled) // _MOST_POOLED + 1
        stand_ins[pooled] = pooled[np.arange(len(pooled)) // stride * stride]
        seen, stand_ins = np.unique(stand_ins, return_inverse=True)
        Y = chosen.mean()
        rows = Rows(
            Z.take(seen, axis=1), Y, weights / unit, groups, cells, family, features.n_codes
        )
        prior = _prior(rows, sources[seen], all_terms=kernel is None)
        return cls(plan, replace(features, scaling="learned"), rows, prior, unit, used, stand_ins)

    def likeliest_warp(self) -> BoxCox | None:
        """Compare Box-Cox powers by their likelihoods, which one factorisation gives for all."""
        rows, part = self.rows, self.rows.parts()[0]
        if not np.ptp(rows.Y[part]):
            return None
        options = BoxCox.options(rows.Y[:, 0])
        warped = np.hstack([option.warp(rows.Y) for option in options])
        spline = replace(rows, Y=warped).block(part).solve(self.prior.center)[1]
        if spline is None or not warped[part].std(axis=0).all():
            return None
        misfits = np.sum(spline.coef * (warped[part] - warped[part].mean(axis=0)), axis=0)
        scores = [option.log_slope(rows.Y[part]).sum() for option in options]
        scores -= len(part) / 2 * np.log(misfits)
        best = int(scores.argmax())
        return options[best] if scores[best] > scores[0] + _WARP_EVIDENCE else None

    @threads.one_blas_thread()
    def learn(self, family: Family) -> Metric:
        """Maximise the likelihood of the family's response, and offer a full metric."""
        rows, features, kernel = self.rows, self.features, self.plan.kernel
        if family.regression:
            Y = family.warp(rows.Y) if isinstance(family, BoxCox) else rows.Y
            mean, spread = moments(Y, rows.weights)
            rows = replace(rows, Y=(Y - mean) * reciprocal(spread))
        at, n_weights = _maximize(rows, self.prior)
        rotates = kernel is None or kernel.norm == SQUARES
        numbers = 1 < len(features.source) - rows.n_codes <= limits.WEIGHTED_COLUMNS
        enough = rows.cells.max() + 1 >= limits.FEWEST_FOR_FULL_METRIC
        offered = rotates and numbers and enough
        if offered and (taken := full_metric.offer(rows, at, self.prior)):
            features, at = replace(features, mixing=taken[0]), taken[1]
        else:
            columns = at.columns.copy()
            columns[:4] /= np.bincount(self.stand_ins)
            at = at._replace(columns=columns.take(self.stand_ins, axis=1))
        if kernel is None:
            return Metric(features, at.kernel(), at.alpha * self.unit, n_weights, self.used)
        features = _as_scaling(features, at, self.plan.pool, kernel)
        return Metric(features, kernel, None, n_weights, self.used)


def _learning_rows(sample: Sample, seed: int) -> Sample:
    """Take the rare rows, then random ones. Sorting first makes the rows' order irrelevant."""
    rare = sampling.rare(sample)
    size = limits.LEARNING_ROWS * _STEPS
    size = max(min(size, limits.LEARNING_ENTRIES // sample.X.shape[1]), limits.BLOCK_ROWS)
    near = sample.last(2 * size)
    order = sorted_order(near.X)[np.random.default_rng(seed).permutation(len(near))]
    order += len(sample) - len(near)
    return sample[np.r_[rare, order[~np.isin(order, rare)]][:size]]


def _halved(rows: Sample) -> tuple[Sample, Array]:
    """Split each cell's replicates in two, since their mean alone cannot tell detail from noise."""
    halves, place = np.unique(2 * rows.place + Holdout.folds(rows, 2), return_inverse=True)
    cells = halves[: max(len(rows), limits.LEARNING_ROWS)] // 2
    return replace(rows, X=rows.X[halves // 2], place=place)[: len(cells)], cells


def _maximize(rows: Rows, prior: Prior) -> tuple[Weights, float]:
    """Do as `maximize` does; but on few rows, pull the weights together unless they gain enough."""
    # The steps remember only their last few blocks, so further rows count as their square root.
    evidence, n_columns = max(len(rows.Z) / limits.LEARNING_ROWS, 1) ** 0.5, len(prior.relevance)
    at, n_set = maximize(rows.fresh(), prior, _STEPS, evidence)
    if len(rows.Z) >= limits.ROWS_PER_COLUMN * n_columns:
        return at, n_set
    blocks = [rows.block(part) for part in rows.parts()]
    even = maximize(
        repeat(blocks), replace(prior, relevance=0 * prior.relevance, own=0.0), _STEPS // 2
    )[0]
    gain = sum((block.cost(even) or [0])[0] - (block.cost(at) or [0])[0] for block in blocks)
    trust = float(np.clip(gain / (_CHANCE_GAIN * n_columns) - 1, 0, 1))
    between = (a**trust * b ** (1 - trust) for a, b in zip(at, even, strict=True))
    return Weights(*between), trust * n_set


def _prior(rows: Rows, sources: Array, all_terms: bool) -> Prior:
    """Centre the prior where two random rows are about one length scale apart."""
    is_code = np.arange(len(sources)) < rows.n_codes
    lengths = np.where(is_code, _CAP, np.abs(rows.Z - np.roll(rows.Z, 1, axis=0)).mean(axis=0))
    squares = np.where(is_code, _CAP**2, 2 * rows.Z.var(axis=0))
    pooled, sources = sources < 0, np.unique(sources, return_inverse=True)[1]
    share = np.bincount(sources)[sources] ** -0.5  # a column's copies count for less each
    share[pooled] **= 2  # and the pooled columns together count as one
    by_square, by_length = (share / (np.sum(share * size) or 1.0) for size in (squares, lengths))
    # The smooth term leads at first; the others can grow where the data wants them.
    columns = np.array([by_square, 0.5 * by_length, 0.1 * by_length, 0.06 * by_square])
    scalars = np.array([1.0, 0.3, 0.3, 0.1, 0.3, 1.2])
    if not all_terms:
        columns[1:] = 0.0
    center = Weights(np.vstack([columns, np.where(is_code, _CAP, np.inf)]), scalars)
    # Labels say less than real targets do, so their weights are held closer together.
    square_power = 2.0 if rows.family.regression else 1.0
    relevance, own = np.ones(sources.max() + 1), np.where(pooled, 0.0, 0.6)
    return Prior(center, sources, relevance, own, square_power)


def _as_scaling(features: Features, at: Weights, pool: Sample, kernel: Kernel) -> Features:
    """Fold the radial weights into the features, with each category as indicators."""
    n_codes, scales = features.n_codes, np.sqrt(at.columns[0])
    numbers = features[np.arange(n_codes, len(features.source))]
    if kernel.norm is None:  # a dot product carries a trend on beyond the data
        numbers = replace(numbers, low=numbers.low - np.inf, high=numbers.high + np.inf)
    if features.mixing is None:
        numbers = replace(numbers, weight=numbers.weight * scales[n_codes:])
    for column, scale in zip(features.source[:n_codes], scales, strict=False):
        numbers += encoding.indicators(column, pool.X[:, column], scale)
    if features.mixing is None:
        return numbers
    mixing = (features.mixing * scales)[n_codes:, n_codes:]
    return replace(numbers, mixing=block_diag(mixing, np.eye(len(numbers.source) - len(mixing))))
