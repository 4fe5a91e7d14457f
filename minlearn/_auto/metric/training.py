"""What the distance is learned from: some rows, their features, and a prior on the weights."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._data import encoding, sampling
from ..._data.features import Features, moments, reciprocal
from ..._data.folds import capped, k_folds
from ..._data.sample import Sample, numbered
from ..._kernel.settings import Settings, TrainingSet
from ..._model.links import Link
from ..._numerics import Array
from ..cross_fitting import Folds
from ..thresholds import is_among
from . import asinh, screening
from .likelihood import MetricParams, MetricPrior, MetricRows

_MOST_ROWS = 16_800  # more than the learner's steps can visit
_MOST_ENTRIES = 2**20  # so that very wide rows come in smaller numbers
_FEWEST_ROWS = 900  # however wide they are
_HALVED_ROWS = 1200
_ASINH_ROWS = 2400  # that choose the asinh copies
_CAP = 2**0.5  # two levels of a category lie as far apart as two standardised numbers do
_MOST_POOLED = 200  # of the features that share one weight, so many stand for all


class FoldTrainingSet(NamedTuple):
    """What one fold's learner may use."""

    held: Array  # a mask of the rows that it may not
    used: Array  # of a wide table, the columns that stand out
    own: Array  # the features that it measures
    prior: MetricPrior  # on those
    stand_ins: Array  # for each feature, the one of those whose weights it shares; −1 for none

    def expanded(self, params: MetricParams) -> MetricParams:
        """Return weights for all the features, from those of its own."""
        present = self.stand_ins >= 0
        columns = params.columns.take(self.stand_ins, axis=1)
        columns[:4] *= present / np.bincount(self.stand_ins[present])[self.stand_ins]
        columns[4, ~present] = np.inf
        return params._replace(columns=columns)


@dataclass(frozen=True)
class MetricTrainingSet:
    """The rows and features that all the folds draw on."""

    settings: Settings
    pool: Sample
    features: Features
    rows: MetricRows
    unit: float  # the mean weight of a row
    folds: list[FoldTrainingSet]
    has_rare: bool  # whether the first rows are of rare kinds

    @classmethod
    def of(
        cls, training: TrainingSet, settings: Settings, folds: Folds, jumps: list[Features]
    ) -> "MetricTrainingSet":
        """Choose the rows, encode the columns that vary in them, and screen those for each fold."""
        kernel = settings.kernel
        sample = training.sample
        base = encoding.encode(training.pool, settings.kinds, "robust", codes=True)
        rare = sampling.rare(sample, base)
        chosen, cells = _learning_rows(sample, rare, folds.ranks)
        varying = np.flatnonzero(np.ptp(base(chosen.X), axis=0))
        base = base[varying if len(varying) else np.arange(1)]
        if kernel is None or kernel.norm is not None:
            base = asinh.with_asinh_copies(base, chosen.X[:_ASINH_ROWS])
        allowed = (settings.kinds != "excluded") & (kernel is None)
        jumps = [each[np.flatnonzero(allowed[each.source])] for each in jumps]
        features = replace(base + jumps[-1], scaling="learned")

        weights = capped(chosen.weights)
        unit = float(weights.mean())
        link = settings.link
        rows = MetricRows(
            features(chosen.X),
            chosen.mean(),
            weights / unit,
            None if chosen.groups is None else chosen.groups[chosen.first],
            "regression" if link.is_regression else "multilabel" if link.multilabel else "classes",
            cells,
            features.n_codes,
        )
        parts = []
        outside = folds.of_units(sample, chosen).seen[: len(folds.held)]
        for seen, learned, own_jumps in zip(folds.seen, outside, jumps, strict=False):
            present = np.r_[np.ones(len(base.source), bool), is_among(jumps[-1], own_jumps)]
            used = screening.screen_columns(base, sample, seen)
            parts.append(_fold(rows, features.source, present, used, ~learned, kernel is None))
        return cls(settings, training.pool, features, rows, unit, parts, len(rare) > 0)

    @property
    def used(self) -> list[Array]:
        """For each fold, the columns that stand out."""
        return [fold.used for fold in self.folds]

    def responding(self, link: Link) -> MetricRows:
        """Return the rows, with a regressor's targets transformed and standardised."""
        rows = self.rows
        if not link.is_regression:
            return rows
        Y = link.response(rows.Y)[:, -rows.Y.shape[1] :]
        mean, spread = moments(Y, rows.weights)
        return replace(rows, Y=(Y - mean) * reciprocal(spread))


def _learning_rows(sample: Sample, rare: Array, ranks: Array) -> tuple[Sample, Array]:
    """Take the rare rows, then random ones. Return them, and a number that equal rows share."""
    size = int(np.clip(_MOST_ENTRIES // sample.X.shape[1], _FEWEST_ROWS, _MOST_ROWS))
    order = np.argsort(ranks)[np.random.default_rng(0).permutation(len(ranks))]
    rows = sample[np.r_[rare, order[~np.isin(order, rare)]][:size]]
    if not rows.replicates:
        return rows, np.arange(len(rows))
    # Split each cell's replicates in two, since their mean alone cannot tell detail from noise.
    halves, inverse = np.unique(2 * rows.inverse + k_folds(rows, 2), return_inverse=True)
    cells = halves[: max(len(rows), _HALVED_ROWS)] // 2
    return replace(rows, X=rows.X[halves // 2], inverse=inverse)[: len(cells)], cells


def _fold(
    rows: MetricRows, sources: Array, present: Array, used: Array, held: Array,
    all_terms: bool,
) -> FoldTrainingSet:  # fmt: skip
    """Give each feature that is `present` a weight, which those that are not `used` share."""
    sources = np.where(used[sources], sources, -1)
    stand_ins = np.arange(len(sources))
    pooled = np.flatnonzero(sources < 0)
    stride = len(pooled) // _MOST_POOLED + 1
    stand_ins[pooled] = pooled[np.arange(len(pooled)) // stride * stride]
    own = np.unique(stand_ins[present])
    prior = weight_prior(rows.on(own), sources[own], all_terms)
    stand_ins = np.where(present, np.searchsorted(own, stand_ins), -1)
    return FoldTrainingSet(held, used, own, prior, stand_ins)


def typical_differences(rows: MetricRows) -> Array:
    """Return, for w, b, c and d, what each feature's weight multiplies in two random rows."""
    is_code = np.arange(rows.Z.shape[1]) < rows.n_codes
    lengths = np.where(is_code, _CAP, np.abs(rows.Z - np.roll(rows.Z, 1, axis=0)).mean(axis=0))
    squares = np.where(is_code, _CAP**2, 2 * rows.Z.var(axis=0))
    return np.array([squares, lengths, lengths, squares])


def weight_prior(rows: MetricRows, sources: Array, all_terms: bool) -> MetricPrior:
    """Centre the prior where two random rows are about one length scale apart."""
    is_code = np.arange(len(sources)) < rows.n_codes
    pooled = sources < 0
    sources = numbered(sources)
    weight = np.bincount(sources)[sources] ** -0.5  # a column's copies count for less each
    weight[pooled] **= 2  # and the pooled columns together count as one
    totals = np.sum(weight * typical_differences(rows), axis=1)
    # The smooth term leads at first; the others can grow where the data wants them.
    levels = np.array([1.0, 0.5, 0.1, 0.06] if all_terms else [1.0, 0, 0, 0])
    columns = np.outer(levels / np.where(totals > 0, totals, 1.0), weight)
    scalars = np.array([1.0, 0.3, 0.3, 0.1, 0.3, 1.2])
    center = MetricParams(np.vstack([columns, np.where(is_code, _CAP, np.inf)]), scalars)
    own = np.where(pooled, 0.0, 0.6)
    return MetricPrior(center, sources, np.ones(sources.max() + 1), own, rows.square_power)
