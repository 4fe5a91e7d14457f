"""Learning how to measure the distance between rows, for every supervised model.

The MLM takes the whole learned distance. A model with a kernel of its own takes only the weights
of the radial terms, as a scaling of its features. Each fold maximises the `likelihood` on its own
rows. Its weights must then beat equal ones on the rows that it left out, and so must a `rotation`.
The model takes the folds' geometric mean, and refines that on all the rows.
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
from ..._kernel.tuning import Alphas
from ..._model.basis import Kernel
from ..._model.links import Link
from ..._model.stacking import Gain, gain
from ..._numerics import Array, threads
from ..._numerics.distances import SQUARES
from . import rotation
from .leaves import Leaves
from .likelihood import MetricParams, MetricPrior, MetricRows, maximize
from .training import FoldTrainingSet, MetricTrainingSet, typical_differences, weight_prior

_FEWEST_ROWS = 20  # distinct ones; with fewer, the weights would be the prior's anyway
_FEWEST_IF_ASKED = 6  # and with fewer than these, not even ``scaling="learned"`` can learn
_FEWEST_PER_COLUMN = 4  # for a regressor with a kernel, such as a surrogate model
_FEWEST_TO_ROTATE = 200  # a rotation is learned on one half of them, and judged on the other
_LEAF_ROWS = 300, 500  # smaller ones are quicker, but lose finer detail
_ROWS_PER_FEATURE = 8  # in a leaf, within those bounds
_N_ITER = 14  # more only begin to fit the noise
_REFINING_ITER = 4  # and as many again for each tenfold fall in the error, up to three of those
_STEP_ROWS = 1200  # the steps remember only a few leaves, so further rows count as their root
_EVIDENCE = 1.5  # the mean of several searches is steadier than one, so each may trust its rows
_TRIAL_ROWS = 400  # in a block on which two distances are compared
_FULL_TRUST = 0.4  # a weight in the trial at which learned weights are kept as they are
# Of the squared error; a rotation that gains less is not worth its time. A single fold has so many
# rows that they lie far closer than the trial's, and need less help from a rotation.
_LEAST_GAIN = 0.02, 0.05
_DETAIL = 0.33  # of the variance; where the distance explains less, refining finds only noise
_PRECISE = 0.9  # and where it explains more, the noise may be less than the steps have reached


class FittedMetric(NamedTuple):
    """The features, the kernel on them, and the noise in that kernel's units if it was learned."""

    features: Features
    kernel: Kernel
    alpha: float | None = None
    is_noisy: bool = False  # so that no search would find a better ``alpha``

    def alphas_like(self, other: "FittedMetric", alphas: Sequence[float]) -> Alphas:
        """Carry over the values of ``alpha`` that suit another metric, by the ratio of noises."""
        ratio = self.alpha / other.alpha if self.alpha and other.alpha else 1.0
        return Alphas(tuple(ratio * np.unique(alphas)))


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
    is_alone = len(folds) == 1
    learned, trust, explained, is_rotated = _tested(rows, training)
    jobs = [(rows.taking(~fold.held), params) for fold, params in zip(folds, learned, strict=True)]
    if not is_alone:
        jobs.append((rows, _geometric_mean(learned, [1 / len(folds)] * len(folds))))

    sources = training.features.source
    freedom = max(trust, _FULL_TRUST)
    unrotated = np.empty((len(sources), 0))
    found = [(params, unrotated) for _, params in jobs]
    if is_rotated:
        found = threads.parallel_map(
            lambda job: rotation.refined(*job, sources, freedom, is_final=job is jobs[-1]),
            jobs[::-1],  # the longest first
        )[::-1]
    elif not is_alone and folds[0].used.all() and explained > _DETAIL:
        found[-1] = _refined(*jobs[-1], sources, freedom, explained), unrotated
    is_noisy = training.settings.kernel is None and explained < _PRECISE
    return [_metric(training, *pair)._replace(is_noisy=is_noisy) for pair in found]


class _Verdict(NamedTuple):
    """The folds' weights, and what the rows that they left out say of them."""

    learned: list[MetricParams]
    trust: float  # the fraction of their departure from equal weights that is kept
    explained: float  # of the targets' variance
    is_rotated: bool  # whether a rotation is worth refining


def _tested(rows: MetricRows, training: MetricTrainingSet) -> _Verdict:
    """Search and test in one job for each fold, so that no core waits between the steps."""
    folds = training.folds
    is_alone = len(folds) == 1
    kernel = training.settings.kernel
    trial = _Trial(rows, [fold.held for fold in folds])
    center = weight_prior(rows, training.features.source, kernel is None).center
    sizes = typical_differences(rows)

    def judged(k: int, params: MetricParams) -> tuple[MetricParams, Array, Array]:
        """Return the weights, their predictions, and those with a rotation if there may be one."""
        plain = trial.predictions(k, params)
        if not _can_rotate(rows, kernel):
            return params, plain, plain
        guess = rotation.first_guess(rows.taking(~folds[k].held), params)
        return params, plain, trial.predictions(k, *guess)

    def searched(k: int) -> tuple[Array, MetricParams, Array, Array]:
        params = _search(rows, training, folds[k])
        return trial.predictions(k, _equalized(params, center, sizes)), *judged(k, params)

    def pulled(k: int) -> tuple[MetricParams, Array, Array]:
        pair = learned[k], _equalized(learned[k], center, sizes)
        return judged(k, _geometric_mean(pair, [trust, 1 - trust]))

    each = range(len(folds))
    equal, learned, plain, rotated = zip(*threads.parallel_map(searched, each), strict=True)
    trust = min(trial.gain(equal, plain).weight / _FULL_TRUST, 1.0)
    if trust < 1:
        learned, plain, rotated = zip(*threads.parallel_map(pulled, each), strict=True)
    explained = trial.gain([trial.Y.mean(axis=0)], plain).fraction
    is_rotated = trial.gain(plain, rotated).fraction > _LEAST_GAIN[is_alone]
    return _Verdict(list(learned), trust, explained, is_rotated)


def roughly(training: MetricTrainingSet, link: Link) -> FittedMetric:
    """Learn weights from one leaf a step, and put them to no test."""
    fold = training.folds[0]
    rows = training.responding(link).on(fold.own)
    params = maximize(_leaves(rows, is_final=False), fold.prior, _N_ITER // 2, _EVIDENCE)
    return _metric(training, fold.expanded(params), np.empty((0, 0)))


def _leaves(rows: MetricRows, is_final: bool) -> Leaves:
    """Deal one leaf a step; or several, for the distance that will predict."""
    leaf_rows = int(np.clip(_ROWS_PER_FEATURE * rows.Z.shape[1], *_LEAF_ROWS))
    return Leaves(rows, leaf_rows, is_final * _STEP_ROWS)


def _search(rows: MetricRows, training: MetricTrainingSet, fold: FoldTrainingSet) -> MetricParams:
    """Maximise a fold's likelihood on the rows that it may see.

    A few steps that miss the rare rows can wear away the weight that those need. The MLM's additive
    model makes up for that, but a kernel has only its weights; so each of its steps takes them.
    """
    is_alone = len(training.folds) == 1
    seen = rows.taking(~fold.held).on(fold.own)
    leaves = _leaves(seen, is_final=is_alone)
    always = []
    if is_alone and training.has_rare and training.settings.kernel:
        always.append(seen.taking(slice(leaves.leaf_rows)))
    n_rows = len(rows.Z)
    evidence = min(n_rows, np.sqrt(n_rows * _STEP_ROWS)) / leaves.step_rows
    evidence *= 1 if is_alone else _EVIDENCE
    return fold.expanded(maximize(lambda at: leaves(at) + always, fold.prior, _N_ITER, evidence))


def _refined(
    rows: MetricRows, params: MetricParams, sources: Array, freedom: float, explained: float
) -> MetricParams:
    """Take further steps on all the rows, whose leaves show finer detail than a fold's can."""
    prior = MetricPrior.around(params, sources, freedom, rows.square_power)
    n_iter = round(_REFINING_ITER * (1 - np.log10(max(1 - explained, 1e-3))))
    return maximize(_leaves(rows, is_final=True), prior, n_iter)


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

    def predictions(self, fold: int, params: MetricParams, A: Array | None = None) -> Array:
        """Return what each of a fold's rows gets when it is left out of its block."""
        params = params if A is None else rotation.appended(params, A.shape[1])

        def predict(job: tuple[int, Array, Array]) -> Array:
            _, part, judged = job
            rows = self.rows.taking(part)
            return (rows if A is None else rotation.applied(rows, A)).left_out(params)[judged]

        return np.vstack(threads.parallel_map(predict, (j for j in self.jobs if j[0] == fold)))

    def gain(self, before: Sequence[Array], after: Sequence[Array]) -> Gain:
        """Return what the folds' new predictions earn beside the old."""
        return gain(self.Y, self.weights, np.vstack(before), np.vstack(after))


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
