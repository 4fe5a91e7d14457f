"""Learning how to measure the distance between rows, for every supervised model.

The MLM takes the whole learned distance. A model with a kernel of its own takes only the weights
of the radial terms, as a scaling of its features. Each fold maximises the `likelihood` on its own
rows. Its weights must then beat equal ones on the rows that it left out, and so must a `rotation`.
The model takes the folds' geometric mean, and refines that on larger blocks.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ..._data import encoding, limits
from ..._data.features import Features, reciprocal
from ..._data.sample import Sample, differs
from ..._kernel.kernels import EUCLIDEAN
from ..._kernel.settings import Settings, TrainingSet
from ..._model.basis import Kernel
from ..._model.links import Link
from ..._model.losses import SQUARED_ERROR
from ..._model.stacking import gain, stack, tempered
from ..._numerics import Array, threads
from ..._numerics.distances import SQUARES
from . import rotation
from .likelihood import LARGE_BLOCK, SMALL_BLOCK, MetricParams, MetricRows, maximize
from .training import FoldTrainingSet, MetricTrainingSet, typical_differences, weight_prior

_FEWEST_ROWS = 20  # distinct ones; with fewer, the weights would be the prior's anyway
_FEWEST_IF_ASKED = 6  # and with fewer than these, not even ``scaling="learned"`` can learn
_FEWEST_PER_COLUMN = 4  # for a regressor with a kernel, such as a surrogate model
_FEWEST_TO_ROTATE = 200  # a rotation is learned on one half of them, and judged on the other
_N_ITER = 14  # more only begin to fit the noise
_STEADY_ROWS = 1200  # the steps remember only a few blocks, so further rows count as their root
_EVIDENCE = 1.5  # the mean of several searches is steadier than one, so each may trust its rows
_TRIAL_ROWS = 400  # in a block on which two distances are compared
_FULL_TRUST = 0.4  # a weight in the trial at which learned weights are kept as they are
_LEAST_GAIN = 0.02  # of the squared error; a rotation that gains less is not worth its time
_DETAIL = 0.33  # of the variance; where the distance explains less, large blocks show only noise


class FittedMetric(NamedTuple):
    """The features, the kernel on them, and the noise in that kernel's units if it was learned."""

    features: Features
    kernel: Kernel
    alpha: float | None = None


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


def learn(training: MetricTrainingSet, link: Link) -> list[FittedMetric]:
    """Return a metric for each fold; and lastly the model's own, if there are several."""
    rows = training.responding(link)
    folds = training.folds
    trial = _Trial(rows, [fold.held for fold in folds])

    learned = _search(rows, folds)
    center = weight_prior(rows, training.features.source, training.settings.kernel is None).center
    equal = [_equalized(params, center, typical_differences(rows)) for params in learned]
    predictions = trial.predictions(learned)
    trust = min(trial.weight(trial.predictions(equal), predictions) / _FULL_TRUST, 1.0)
    if trust < 1:
        pairs = zip(learned, equal, strict=True)
        learned = [_geometric_mean(pair, [trust, 1 - trust]) for pair in pairs]
        predictions = trial.predictions(learned)

    seen = [rows.taking(~fold.held) for fold in folds]
    is_rotated = False
    if _can_rotate(rows, training.settings.kernel):
        guesses = threads.parallel_map(rotation.first_guess, zip(seen, learned, strict=True))
        rotated = trial.predictions(*zip(*guesses, strict=True))
        is_rotated = gain(trial.Y, trial.weights, predictions, rotated) > _LEAST_GAIN

    def refined(job: tuple[MetricRows, MetricParams]) -> tuple[MetricParams, Array]:
        freedom = max(trust, _FULL_TRUST)
        return rotation.refined(*job, training.features.source, is_rotated, freedom)

    jobs = list(zip(seen, learned, strict=True))
    if len(folds) > 1:
        jobs.append((rows, _geometric_mean(learned, [1 / len(folds)] * len(folds))))
    found = [(params, np.empty((rows.Z.shape[1], 0))) for _, params in jobs]
    if is_rotated:
        found[:-1] = threads.parallel_map(refined, jobs[:-1])
    has_detail = gain(trial.Y, trial.weights, trial.Y.mean(axis=0), predictions) > _DETAIL
    if is_rotated or (len(folds) > 1 and folds[0].used.all() and has_detail):
        found[-1] = refined(jobs[-1])
    return [_metric(training, *pair) for pair in found]


def roughly(training: MetricTrainingSet, link: Link) -> FittedMetric:
    """Learn weights from one small block a step, and put them to no test."""
    fold = training.folds[0]
    rows = training.responding(link).taking(features=fold.own)
    (params,) = maximize([rows.fresh(1, SMALL_BLOCK)], [fold.prior], _N_ITER // 2, _EVIDENCE)
    return _metric(training, fold.expanded(params), np.empty((0, 0)))


def _search(rows: MetricRows, folds: list[FoldTrainingSet]) -> list[MetricParams]:
    """Maximise each fold's likelihood on the rows that it may see."""
    n_blocks = 2 if len(folds) == 1 else 1  # in each fold's step
    block_rows = int(np.clip(len(rows.Z) // 4, SMALL_BLOCK, LARGE_BLOCK))
    seen = [rows.taking(~fold.held, fold.own) for fold in folds]
    n_rows = len(rows.Z)
    step_rows = min(len(seen[0].Z), n_blocks * block_rows)
    evidence = min(n_rows, np.sqrt(n_rows * _STEADY_ROWS)) / step_rows
    evidence *= _EVIDENCE if len(folds) > 1 else 1
    feeds = [each.fresh(n_blocks, block_rows) for each in seen]
    found = maximize(feeds, [fold.prior for fold in folds], _N_ITER, evidence)
    return list(map(FoldTrainingSet.expanded, folds, found))


def _can_rotate(rows: MetricRows, kernel: Kernel | None) -> bool:
    has_numbers = 1 < rows.Z.shape[1] - rows.n_codes <= limits.WEIGHTED_COLUMNS
    is_radial = kernel is None or kernel.norm == SQUARES
    return has_numbers and is_radial and rows.cells.max() + 1 >= _FEWEST_TO_ROTATE


class _Trial:
    """Compares distances on the rows that their folds left out, each in a block with others."""

    def __init__(self, rows: MetricRows, held: list[Array]) -> None:
        self.rows = rows
        self.jobs = []
        size = _TRIAL_ROWS
        for k, mask in enumerate(held):
            order = np.argsort(~mask, kind="stable")
            for first in range(0, min(max(mask.sum() - size // 2, 1), 4 * size // len(held)), size):
                part = order[first : first + size]
                self.jobs.append((k, part, mask[part]))
        index = np.hstack([part[judged] for _, part, judged in self.jobs])
        self.Y = rows.Y[index]
        self.weights = rows.weights[index]

    def predictions(
        self, params: Sequence[MetricParams], rotations: Sequence[Array] | None = None
    ) -> Array:
        """Return what each of those rows gets when it is left out of its block."""

        def predict(job: tuple[int, Array, Array]) -> Array:
            k, part, judged = job
            rows = self.rows.taking(part)
            weights = params[k]
            if rotations:
                rows = rotation.applied(rows, rotations[k])
                weights = rotation.appended(weights, rotations[k].shape[1])
            return rows.block().left_out(weights)[judged]

        return np.vstack(threads.parallel_map(predict, self.jobs))

    def weight(self, before: Array, after: Array) -> float:
        """Return the weight that new predictions earn beside the old, if it is beyond chance."""
        weights = tempered(self.weights, after - before)
        return stack(SQUARED_ERROR, self.Y, weights, before, [after - before])[0]


def _equalized(params: MetricParams, center: MetricParams, sizes: Array) -> MetricParams:
    """Spread each term's total weight over the features as the prior's centre does."""
    columns = params.columns.copy()
    even = center.columns[:4] * (columns[:4] > 0)
    totals = [np.sum(each * sizes, axis=1, keepdims=True) for each in (columns[:4], even)]
    columns[:4] = even * totals[0] * reciprocal(totals[1])
    return params._replace(columns=columns)


def _geometric_mean(params: Sequence[MetricParams], fractions: list[float]) -> MetricParams:
    """Average the weights' logs. A feature that only some have gets their fraction of it."""

    def mean(*values: Array) -> Array:
        shares = np.array([f * (each > 0) for f, each in zip(fractions, values, strict=True)])
        present = shares.sum(axis=0)
        return present * np.prod(np.power(values, shares * reciprocal(present)), axis=0)

    return MetricParams(*map(mean, *params))


def _metric(training: MetricTrainingSet, params: MetricParams, A: Array) -> FittedMetric:
    """Put the features, and any rotation A of them, under these weights."""
    features = training.features
    kernel = training.settings.kernel
    if A.shape[1]:
        features = replace(features, mixing=np.c_[np.eye(len(A)), A])
        params = rotation.appended(params, A.shape[1])
    if kernel is None:
        return FittedMetric(features, params.distance(), params.alpha * training.unit)
    return FittedMetric(_as_scaling(features, params, training.pool, kernel), kernel)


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
