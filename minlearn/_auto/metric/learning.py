"""Learning how to measure the distance between rows, for every supervised model.

The MLM takes the whole learned distance. A model with a kernel of its own takes only the weights
of the radial terms, as a scaling of its features. The steps are: encode the columns, screen a wide
table, maximise the `likelihood`, and add a `rotation` where it helps.
"""

from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ..._data import encoding, limits, sampling
from ..._data.features import Features, moments, reciprocal
from ..._data.folds import capped, k_folds
from ..._data.sample import Sample, differs, numbered, sorted_order
from ..._kernel.kernels import EUCLIDEAN
from ..._kernel.settings import Settings, TrainingSet
from ..._model.basis import Kernel
from ..._model.links import Link
from ..._numerics import Array, threads
from ..._numerics.distances import SQUARES
from . import asinh, likelihood, rotation, screening
from .likelihood import MetricParams, MetricPrior, MetricRows, maximize

_FEWEST_ROWS = 20  # distinct ones; with fewer, the weights would be the prior's anyway
_FEWEST_IF_ASKED = 6  # and with fewer than these, not even ``scaling="learned"`` can learn
_FEWEST_PER_COLUMN = 4  # for a regressor with a kernel, such as a surrogate model
_FEWEST_TO_ROTATE = 200  # a rotation is learned on one half of them, and judged on the other
_MOST_ENTRIES = 2**20  # in all the steps, so that very wide rows come in smaller numbers
_ASINH_ROWS = 2400  # that choose the asinh copies
_CAP = 2**0.5  # two levels of a category lie as far apart as two standardised numbers do
_ROWS_PER_COLUMN = 30  # with fewer, unequal weights must show that they beat equal ones
_CHANCE_GAIN = 0.4  # in log likelihood, about what the weights of a column gain by chance alone
_N_ITER = 14  # more only begin to fit the noise
_MOST_POOLED = 200  # of the features that share one weight, so many stand for all


class FittedMetric(NamedTuple):
    """The features, the kernel on them, and what else the learning found."""

    features: Features
    kernel: Kernel
    alpha: float | None = None  # a good first guess
    n_weights: float = 0.0  # about how many the rows have set


def with_scaling(settings: Settings, sample: Sample) -> Settings:
    """Settle the scaling: learn it if that was asked for or would help, and the rows are enough."""
    kernel = settings.kernel
    scaling = settings.scaling
    fewest = _FEWEST_IF_ASKED
    if scaling == "auto" and kernel and kernel.norm is None:
        scaling = "standard"
    elif scaling == "auto" and settings.graph:  # the labels are too few to learn from
        scaling = "like units"
    elif scaling == "auto":
        scaling = "learned"
        fewest = _FEWEST_ROWS
        if kernel:  # gamma will be chosen on these rows too
            n_columns = np.count_nonzero(differs(sample.X[: 5 * fewest], sample.X[0]).any(axis=0))
            fewest = int(np.clip(2 * n_columns, 2 * fewest, 5 * fewest))
            if settings.link.is_regression and n_columns > 1:  # real targets say more than labels
                fewest = int(np.clip(_FEWEST_PER_COLUMN * n_columns, _FEWEST_ROWS, fewest))
    if scaling == "learned" and len(sample) < fewest:
        return replace(settings, scaling="robust", kernel=kernel or EUCLIDEAN)
    return replace(settings, scaling=scaling)


def unlearned(rows: TrainingSet, settings: Settings) -> FittedMetric:
    """Return a metric that owes nothing to the targets."""
    assert settings.kernel
    features = encoding.encode(rows.pool, settings.kinds, settings.scaling)
    return FittedMetric(features, settings.kernel)


@dataclass(frozen=True)
class MetricTrainingSet:
    """The rows that the weights are learned from, their features, and the prior on the weights."""

    settings: Settings
    pool: Sample
    features: Features
    rows: MetricRows
    prior: MetricPrior
    unit: float  # the mean weight of a row
    used: Array | None  # of a wide table, the columns that stand out
    stand_ins: Array  # for each feature, the one among the rows' whose weights it takes

    @classmethod
    @threads.one_blas_thread()
    def of(
        cls, training: TrainingSet, settings: Settings, jumps: Features
    ) -> "MetricTrainingSet | None":
        """Choose the rows, and encode the columns that vary in them; None if nothing is learned."""
        if settings.scaling != "learned":
            return None
        kernel = settings.kernel
        chosen, cells = _learning_rows(training.sample, training.seed)
        features = encoding.encode(training.pool, settings.kinds, "robust", codes=True)
        varying = np.flatnonzero(np.ptp(features(chosen.X), axis=0))
        features = features[varying if len(varying) else np.arange(1)]
        if kernel is None or kernel.norm is not None:
            features = asinh.with_asinh_copies(features, chosen.X[:_ASINH_ROWS])
        if kernel is None:
            features += jumps[np.flatnonzero(settings.kinds[jumps.source] != "excluded")]

        used = screening.screen_columns(features, training.sample)
        sources = features.source
        if used is not None:
            sources = np.where(used[sources], sources, -1)
        stand_ins = np.arange(len(sources))
        pooled = np.flatnonzero(sources < 0)
        stride = len(pooled) // _MOST_POOLED + 1
        stand_ins[pooled] = pooled[np.arange(len(pooled)) // stride * stride]
        unique_index, stand_ins = np.unique(stand_ins, return_inverse=True)

        weights = capped(chosen.weights)
        unit = float(weights.mean())
        link = settings.link
        rows = MetricRows(
            features(chosen.X).take(unique_index, axis=1),
            chosen.mean(),
            weights / unit,
            None if chosen.groups is None else chosen.groups[chosen.first],
            cells,
            "regression" if link.is_regression else "multilabel" if link.multilabel else "classes",
            features.n_codes,
        )
        prior = _prior(rows, sources[unique_index], all_terms=kernel is None)
        features = replace(features, scaling="learned")
        return cls(settings, training.pool, features, rows, prior, unit, used, stand_ins)

    @threads.one_blas_thread()
    def learn(self, link: Link) -> FittedMetric:
        """Maximise the likelihood of the link's response, and offer a rotation."""
        rows = self.rows
        features = self.features
        kernel = self.settings.kernel
        if link.is_regression:
            Y = link.response(rows.Y)[:, -rows.Y.shape[1] :]  # the transform, if any
            mean, spread = moments(Y, rows.weights)
            rows = replace(rows, Y=(Y - mean) * reciprocal(spread))
        # The steps remember only their last few blocks, so further rows count as their square root.
        evidence = max(len(rows.Z) / likelihood.STEP_ROWS, 1) ** 0.5
        params, n_weights = maximize(rows.fresh(), self.prior, _N_ITER, evidence)
        if len(rows.Z) < _ROWS_PER_COLUMN * len(self.prior.relevance):
            params, n_weights = towards_equal(rows, self.prior, params, n_weights)

        rotated = None
        can_rotate = kernel is None or kernel.norm == SQUARES
        has_numbers = 1 < len(features.source) - rows.n_codes <= limits.WEIGHTED_COLUMNS
        if can_rotate and has_numbers and rows.cells.max() + 1 >= _FEWEST_TO_ROTATE:
            rotated = rotation.offer(rows, params, self.prior)
        if rotated:
            mixing, params = rotated
            features = replace(features, mixing=mixing)
        else:
            columns = params.columns.copy()
            columns[:4] /= np.bincount(self.stand_ins)
            params = params._replace(columns=columns.take(self.stand_ins, axis=1))
        if kernel is None:
            return FittedMetric(features, params.distance(), params.alpha * self.unit, n_weights)
        features = _as_scaling(features, params, self.pool, kernel)
        return FittedMetric(features, kernel, None, n_weights)


def _learning_rows(sample: Sample, seed: int) -> tuple[Sample, Array]:
    """Take the rare rows, then random ones. Return them, and a number that equal rows share."""
    rare = sampling.rare(sample)
    size = min(likelihood.STEP_ROWS * _N_ITER, _MOST_ENTRIES // sample.X.shape[1])
    size = max(size, likelihood.BLOCK_ROWS)
    near = sample.last(2 * size)
    # Sorting first makes the rows' order irrelevant.
    order = sorted_order(near.X)[np.random.default_rng(seed).permutation(len(near))]
    order += len(sample) - len(near)
    rows = sample[np.r_[rare, order[~np.isin(order, rare)]][:size]]
    if not rows.replicates:
        return rows, np.arange(len(rows))
    # Split each cell's replicates in two, since their mean alone cannot tell detail from noise.
    halves, inverse = np.unique(2 * rows.inverse + k_folds(rows, 2), return_inverse=True)
    cells = halves[: max(len(rows), likelihood.STEP_ROWS)] // 2
    return replace(rows, X=rows.X[halves // 2], inverse=inverse)[: len(cells)], cells


def towards_equal(
    rows: MetricRows, prior: MetricPrior, params: MetricParams, n_weights: float
) -> tuple[MetricParams, float]:
    """Pull the weights towards equal ones, unless they gain well more than chance would."""
    blocks = [rows.block(part) for part in rows.parts()]
    tied = replace(prior, relevance=0 * prior.relevance, own=0.0)
    equal = maximize(repeat(blocks), tied, _N_ITER // 2)[0]
    gain = sum((block.cost(equal) or [0])[0] - (block.cost(params) or [0])[0] for block in blocks)
    trust = float(np.clip(gain / (_CHANCE_GAIN * len(prior.relevance)) - 1, 0, 1))
    between = (a**trust * b ** (1 - trust) for a, b in zip(params, equal, strict=True))
    return MetricParams(*between), trust * n_weights


def _prior(rows: MetricRows, sources: Array, all_terms: bool) -> MetricPrior:
    """Centre the prior where two random rows are about one length scale apart."""
    is_code = np.arange(len(sources)) < rows.n_codes
    lengths = np.where(is_code, _CAP, np.abs(rows.Z - np.roll(rows.Z, 1, axis=0)).mean(axis=0))
    squares = np.where(is_code, _CAP**2, 2 * rows.Z.var(axis=0))
    pooled = sources < 0
    sources = numbered(sources)
    weight = np.bincount(sources)[sources] ** -0.5  # a column's copies count for less each
    weight[pooled] **= 2  # and the pooled columns together count as one
    by_square, by_length = (weight / (np.sum(weight * size) or 1.0) for size in (squares, lengths))
    # The smooth term leads at first; the others can grow where the data wants them.
    columns = np.array([by_square, 0.5 * by_length, 0.1 * by_length, 0.06 * by_square])
    scalars = np.array([1.0, 0.3, 0.3, 0.1, 0.3, 1.2])
    if not all_terms:
        columns[1:] = 0.0
    center = MetricParams(np.vstack([columns, np.where(is_code, _CAP, np.inf)]), scalars)
    # Labels say less than real targets do, so their weights are held closer together.
    square_power = 2.0 if rows.task == "regression" else 1.0
    own = np.where(pooled, 0.0, 0.6)
    return MetricPrior(center, sources, np.ones(sources.max() + 1), own, square_power)


def _as_scaling(features: Features, params: MetricParams, pool: Sample, kernel: Kernel) -> Features:
    """Fold the radial weights into the features, with each category as indicators."""
    n_codes = features.n_codes
    scales = np.sqrt(params.columns[0])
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
