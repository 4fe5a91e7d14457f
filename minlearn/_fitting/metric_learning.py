"""Learning how to measure the distance between rows, for every supervised model.

The MLM takes the whole learned distance. A model with a kernel of its own takes only the weights
of the radial terms, as a scaling of its features. The steps are: encode the columns, screen a wide
table, warp a skewed target, maximise the `likelihood`, and add a full metric where it helps.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from .._core import Track, limits
from .._core.features import CODE, UNCHANGED, Features, moments, reciprocal
from .._core.holdout import Holdout, capped
from .._core.kernels import Kernel
from .._core.sample import Sample, sorted_order
from .._core.warp import BoxCox
from .._numerics import Array, threads
from .._numerics.distances import SQUARES
from . import encoding, full_metric, sampling, screening
from .likelihood import Prior, Rows, Weights, maximize
from .settings import Settings

_CAP = 2**0.5  # two levels of a category lie as far apart as two standardised numbers do
_WARP_EVIDENCE = 5.0  # the log of the odds that a warp must have in its favour
_CHANCE_GAIN = 0.4  # in log likelihood, about what the weights of a column gain by chance alone
_STEPS = 14  # more only begin to fit the noise


class Metric(NamedTuple):
    """The features, the kernel on them, and what else the learning found."""

    features: Features
    kernel: Kernel
    alpha: float | None = None  # a good first guess
    optimism: float = 1.0  # true errors, over those on held-out rows that the learner has seen
    warp: BoxCox | None = None


@threads.one_blas_thread()
def learn(settings: Settings, pool: Sample, sample: Sample, seed: int, track: Track) -> Metric:
    """Return the metric that the settings ask for; the labelled `sample` may be all of `pool`."""
    kernel, scaling, kinds = settings.kernel, settings.scaling, settings.kinds
    if kernel.precomputed:
        return Metric(UNCHANGED, kernel)
    if scaling in (None, "standard") or (scaling == "auto" and kernel.norm is None):
        return Metric(encoding.encode(pool, kinds, scaling and "standard"), kernel)
    if scaling == "auto" and settings.use_unlabeled:  # the labels are too few to learn from
        return Metric(encoding.in_like_units(encoding.encode(pool, kinds, "robust")), kernel)
    chosen = _learning_rows(sample, seed, labels=settings.task != "regression")
    n_distinct = len(chosen)
    chosen, cells = _halved(chosen) if sample.replicates else (chosen, np.arange(n_distinct))
    features = encoding.encode(pool, kinds, "robust", codes=True)
    features = features[np.flatnonzero(np.ptp(features(chosen.X), axis=0))]
    fewest = limits.FEWEST_TO_LEARN if scaling == "auto" else 6
    if scaling == "auto" and not settings.learn_distance:  # gamma will be chosen on these rows too
        fewest = int(np.clip(2 * len(features.source), 2 * fewest, 5 * fewest))
    if n_distinct < fewest or not len(features.source) or not np.ptp(chosen.Y, axis=0).any():
        return Metric(encoding.encode(pool, kinds, "robust"), kernel)

    if kernel.norm is not None and len(features.source) <= limits.WARPED_COLUMNS:
        features = encoding.with_warps(features, chosen.X)
    sources = _sources(features, chosen)
    weights, n_codes = capped(chosen.weights), features.n_codes
    unit = weights.mean()
    groups = None if chosen.groups is None else chosen.groups[chosen.first]
    Z = features(chosen.X)
    rows = Rows(Z, chosen.mean(), weights / unit, groups, cells, settings.task, n_codes)
    prior = _prior(rows, sources, all_terms=settings.learn_distance)
    # On a few rows, a kernel's width cannot be made to suit both a target and its warp.
    warps = settings.may_warp and (settings.learn_distance or len(sample) > limits.LIKELIHOOD_ROWS)
    warp = _warp(rows, prior.center) if warps and sample.Y.min() >= 0 else None
    if settings.task == "regression":
        Y = rows.Y if warp is None else warp(rows.Y)[:, 1:]
        mean, spread = moments(Y, rows.weights)
        rows = replace(rows, Y=(Y - mean) * reciprocal(spread))

    at, n_set = _maximize(rows, prior, track)
    rotates = kernel.norm == SQUARES and 1 < len(sources) - n_codes <= limits.WEIGHTED_COLUMNS
    enough = n_distinct >= limits.FEWEST_FOR_FULL_METRIC
    if rotates and enough and (taken := full_metric.offer(rows, at, prior, track)):
        mixing, at = taken
        features = replace(features, mixing=mixing)

    # Each weight that the rows have set makes their errors look smaller by 1 / n (Akaike). The
    # count misses the weights that moved only a little, so it is taken half as much again.
    n_units = len(sample)
    if sample.groups is not None:  # some weights are set by the rows, and some by the groups
        n_units = math.isqrt(n_units * len(np.unique(sample.groups)))
    optimism = math.exp(min(1.5 * n_set / n_units, 0.5))
    features = replace(features, scaling="learned")
    if not settings.learn_distance:
        return Metric(_as_scaling(features, at, pool, kernel), kernel, None, optimism, warp)
    return Metric(features, at.kernel(), at.alpha * float(unit), optimism, warp)


def _learning_rows(sample: Sample, seed: int, labels: bool) -> Sample:
    """Take the rare rows, then random ones. Sorting first makes the rows' order irrelevant."""
    rare = sampling.rare(sample)
    fewest = 2 if labels and len(sample) >= 2 * limits.LEARNING_ROWS else 1
    size = limits.LEARNING_ROWS * min(fewest + len(sample) // limits.ROWS_FOR_MORE_LEARNING, 4)
    size = max(min(size, limits.LEARNING_ENTRIES // sample.X.shape[1]), limits.BLOCK_ROWS)
    near = sample.last(4 * size)
    order = sorted_order(near.X)[np.random.default_rng(seed).permutation(len(near))]
    order += len(sample) - len(near)
    return sample[np.r_[rare, order[~np.isin(order, rare)]][:size]]


def _halved(rows: Sample) -> tuple[Sample, Array]:
    """Split each cell's replicates in two, since their mean alone cannot tell detail from noise."""
    halves, place = np.unique(2 * rows.place + Holdout.folds(rows, 2), return_inverse=True)
    cells = halves[: max(len(rows), limits.LEARNING_ROWS)] // 2
    return replace(rows, X=rows.X[halves // 2], place=place)[: len(cells)], cells


def _sources(features: Features, rows: Sample) -> Array:
    """Number the features by their relevance. A wide table's unremarkable ones share −1."""
    sources = features.source
    if len(np.unique(sources)) <= limits.WEIGHTED_COLUMNS:
        return sources
    numbers = slice(features.n_codes, None)
    kept = sources[numbers][screening.significant(features(rows.X)[:, numbers], rows.mean())]
    return np.where(np.isin(sources, kept) | (features.kind == CODE), sources, -1)


def _maximize(rows: Rows, prior: Prior, track: Track) -> tuple[Weights, float]:
    """Do as `maximize` does; but on few rows, pull the weights together unless they gain enough."""
    blocks, n_columns = [rows.block(part) for part in rows.parts()], len(prior.relevance)
    at, n_set = maximize(blocks, prior, _STEPS, track)
    if len(rows.Z) >= limits.ROWS_PER_COLUMN * n_columns:
        return at, n_set
    even = maximize(blocks, replace(prior, relevance=0 * prior.relevance, own=0.0), _STEPS // 2)[0]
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
    by_square, by_length = share / np.sum(share * squares), share / np.sum(share * lengths)
    # The smooth term leads at first; the others can grow where the data wants them.
    columns = np.array([by_square, 0.5 * by_length, 0.1 * by_length, 0.06 * by_square])
    scalars = np.array([1.0, 0.3, 0.3, 0.1, 0.3, 1.2])
    if not all_terms:
        columns[1:] = 0.0
    center = Weights(np.vstack([columns, np.where(is_code, _CAP, np.inf)]), scalars)
    # Labels say less than real targets do, so their weights are held closer together.
    square_power = 2.0 if rows.task == "regression" else 1.0
    relevance, own = np.ones(sources.max() + 1), np.where(pooled, 0.0, 0.6)
    return Prior(center, sources, relevance, own, square_power)


def _warp(rows: Rows, at: Weights) -> BoxCox | None:
    """Compare Box-Cox powers by their likelihoods, which one factorisation gives for all."""
    options, part = BoxCox.options(rows.Y[:, 0]), rows.parts()[0]
    warped = np.column_stack([option(rows.Y)[:, 1] for option in options])
    spread = warped[part].std(axis=0)
    if not spread.all() or (spline := replace(rows, Y=warped).block(part).solve(at)[1]) is None:
        return None
    misfits = np.sum(spline.coef * (warped[part] - warped[part].mean(axis=0)), axis=0)
    scores = [option.log_slope(rows.Y[part]).sum() for option in options]
    scores -= len(part) / 2 * np.log(misfits)
    best = int(scores.argmax())
    return options[best] if scores[best] > scores[0] + _WARP_EVIDENCE else None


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
