"""The additive model: a table for each feature, then for some pairs, then target encodings.

It is fitted to all the rows of the sample, under the link's own loss. More than two classes are
fitted one against the rest.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._data import encoding, limits, sampling
from .._data.data import Data
from .._data.features import ASINH, CODE, NUMBER, Features, moments
from .._data.folds import CVPlan, capped
from .._data.sample import Sample
from .._kernel.settings import Settings
from .._model.calibration import OutOfFold
from .._model.gam import GAMPenalty, GAMRows, IRLSStep, fit_gam, towards
from .._model.links import Link, Log
from .._model.losses import LOSSES, Loss
from .._model.paths import Paths
from .._model.stacking import ADDITIVE_WEIGHT, stack_each
from .._model.tables import GAMBasis, Knots
from .._model.terms import Batch, Stage, Term
from .._numerics import Array, threads
from .._numerics.memory import spans
from .._progress import track
from .._records import record
from . import constraints, interactions, target_encoding
from .constraints import Constraints

_MOST_CLASSES = 20  # each costs a fit
_FIRST_ROWS = 20_000  # settle the knots, the first variances and the pairs
_FIRST_ROUNDS = 4  # on those rows
_LAST_ROUNDS = 2  # with the pairs, on all
_BATCH_ROUNDS = 12  # at most
_UNSEEN = 0.2  # of the weight of rows no longer kept, which holds the cells that kept rows miss
# The fewest and most cells for one feature, and for all. A round's time grows with their cube.
_KNOTS = 4, 24
_ALL_KNOTS = 500
_LEVELS = 4, 100
_ALL_LEVELS = 800


@record("table", "features grid values signs loss strengths")
@dataclass(frozen=True)
class AdditiveModel(Term):
    """The sum of what a row reads from each table."""

    features: Features
    basis: GAMBasis
    values: Array  # (cells, outputs)
    signs: Array  # (axes,) of the monotone rules
    loss: str
    strengths: Array  # (blocks, solves) of the penalty, for later batches

    @property
    def _axis_columns(self) -> Array:
        return self.features.source[[axis.feature for axis in self.basis.axes]]

    @property
    def columns(self) -> Array:
        """The columns of X that it reads."""
        return self._axis_columns[1:]

    def positions(self, X: Array) -> Array:
        """Return where rows lie along each axis."""
        return self.basis.positions(self.features(X))

    def __call__(self, X: Array) -> Array:
        """Return the (n, outputs) sums."""
        return self.basis.read(self.positions(X), self.values)

    def along(self, paths: Paths) -> Array:
        """Return the sums at each step of some paths."""
        return self.basis.read(paths.follow(self.positions, self._axis_columns), self.values)

    def describe(self, titles: Array) -> dict[str, str]:
        """Name the pairs, and the rules."""
        columns = self._axis_columns
        pairs = (np.unique(columns[sides]) for sides in self.basis.sides if sides[1])
        names = (" × ".join(titles[pair]) for pair in pairs if len(pair) > 1)
        lines = {"Effects": "; ".join(["an additive model of each column", *dict.fromkeys(names)])}
        return lines | constraints.describe(self.signs, titles[columns])

    @threads.one_blas_thread()
    def update(self, batch: Batch) -> tuple["AdditiveModel", Array]:
        """Move the tables towards a batch.

        The earlier rows hold the tables where they are, by taking the fit so far for their targets.
        That is exact while the model keeps them all; their sums would be far larger to keep.
        """
        loss = LOSSES[self.loss]
        past = batch.past
        penalty = GAMPenalty(self.basis, np.flatnonzero(self.signs))
        positions = self.positions(np.r_[past.X, batch.sample.X])
        before = self.basis.read(positions, self.values)
        Y = np.r_[loss.inverse(before[: len(past)]), batch.sample.mean()]
        stands_for = batch.n_past / len(past.rows)
        counts = np.r_[stands_for * past.weights, batch.sample.weights]
        # What one row would add to the equations, if its columns were independent.
        fractions = [np.kron(*(self.basis.axes[k].fractions for k in s)) for s in self.basis.sides]
        unseen = _UNSEEN * (1 - 1 / stands_for) * penalty.gram(np.diag(np.hstack(fractions)))
        held_positions = self.positions(batch.held.units.X)
        held_Y = batch.held.units.mean()
        values = []
        oof = []
        for part, strengths in zip(_solves(loss, Y.shape[1]), self.strengths.T, strict=True):
            scores = start = before[:, part]
            for _ in range(1 if loss.is_quadratic else _BATCH_ROUNDS):
                response, curvature = loss.working_response(Y[:, part], scores)
                rows = GAMRows(positions, response - start, counts * curvature)
                G, B = penalty.sums(positions, rows.weights, rows.Y)
                G += rows.weights[: len(past)].sum() * unseen
                step = IRLSStep.solve(penalty, rows, (G, B), strengths)
                fitted = start + step.read(step.values)
                if np.abs(fitted - scores).max() < 1e-6:
                    break
                scores = towards(scores, fitted)
            values.append(constraints.project(step, self.values[:, part] + step.values, self.signs))
            fitted = self.basis.read(held_positions, values[-1])
            response, curvature = loss.working_response(held_Y[:, part], fitted)
            rows = GAMRows(held_positions, response, batch.held.removed * curvature)
            oof.append(replace(step, rows=rows).out_of_fold(fitted, 1.0, None))
        return replace(self, values=np.hstack(values)), np.hstack(oof)


def is_useful(settings: Settings, data: Data, sample: Sample) -> bool:
    """Say whether to fit one unasked: beside a learned distance, and for any two classes.

    Least squares cannot tell a risk of 1% from one of 0.01%, whatever its kernel.
    """
    if settings.alphas.values or settings.graph:
        return False
    n_classes = 0 if settings.link.is_regression else sample.Y.shape[1]
    has_categories = np.isin(settings.kinds, ("category", "code")).any()
    if n_classes > (_MOST_CLASSES if has_categories else limits.FEW_CLASSES):
        return False
    is_default = settings.kernel is None and not settings.outputs
    return is_default or (data.n_classes == 2 and settings.scaling == "learned")


def link_for(link: Link, is_poisson: bool) -> Link:
    """Return the link of a whole model that has an additive part, given that of its distances."""
    return Log(base=link) if is_poisson else link.with_bias()


def encode(sample: Sample, kinds: Array, used: Array | None, signs: Array) -> Features:
    """Encode the columns that are `used` or ruled, or all. A ruled date has no cycles."""
    ruled = signs != 0
    kinds = np.where(ruled & (kinds == "date"), "number", kinds)
    features = encoding.encode(sample, kinds, "robust", codes=True)
    if used is None:
        return features
    chosen = np.flatnonzero((used | ruled)[features.source])
    return features[chosen if len(chosen) else np.arange(1)]  # the intercept's axis reads one


@threads.one_blas_thread()
def fit(
    sample: Sample, link: Link, kinds: Array, used: Array | None, jumps: Features,
    rules: Constraints,
) -> Stage:  # fmt: skip
    """Fit the tables and the target encodings, on the scores that suit the link's loss."""
    features = encode(sample, kinds, used, rules.signs) + jumps
    few_classes = link.is_regression or sample.Y.shape[1] <= limits.FEW_CLASSES
    pairs = rules.interactions == "pairwise" or (few_classes and not rules.interactions)
    targets = AdditiveTargets.of(sample, link)
    model, oof = fit_tables(sample, targets, features, rules.signs, pairs)
    stage = Stage.of(model, oof * targets.unit + targets.center)
    if pairs:
        response, curvature = link.loss.working_response(targets.Y, oof)
        free = np.unique(features.source[rules.signs[features.source] == 0])
        weights = targets.weights * curvature
        stage += target_encoding.fit(targets.plan, response - oof, weights, free, targets.unit)
    stage = Stage(stage.terms, targets.plan.by_row(stage.oof, sample))
    return stage.moved(0 if link.loss.is_quadratic else link.response(sample.Y[:1]).shape[1])


def blend(distances: Stage, additive: Stage, link: Link, sample: Sample) -> Stage:
    """Weigh the two, if they share their scores; otherwise that is the link's to do."""
    if not link.loss.is_quadratic:
        return distances + additive
    index, Y, row_weights = OutOfFold.of(sample, distances.oof)
    change = additive.oof[index] - distances.oof[index]
    residuals = link.response(Y) - distances.oof[index]
    weights = stack_each(link.loss, residuals, row_weights, 0 * change, change, ADDITIVE_WEIGHT)
    return distances * (1 - weights) + additive * weights


@dataclass(frozen=True)
class AdditiveTargets:
    """The columns that are fitted, (Y − center) / unit, with weights that count observations."""

    plan: CVPlan
    loss: Loss
    Y: Array
    center: Array
    unit: Array
    weights: Array
    row_weight: float  # that counts as one observation

    @classmethod
    def of(cls, sample: Sample, link: Link) -> "AdditiveTargets":
        """Take every unit of a sample."""
        plan = CVPlan.of(sample)
        Y = plan.units.mean(link.loss_response)
        weights = plan.units.weights
        if plan.groups is not None:  # the rows of a group say less than so many apart would
            weights = weights / np.sqrt(np.bincount(plan.groups)[plan.groups])
        center = np.zeros(Y.shape[1])
        unit = center + 1
        if link.loss.is_quadratic:
            center, unit = moments(Y, capped(weights))
            unit[unit == 0] = 1.0
        one = float(capped(plan.removed).mean())
        return cls(plan, link.loss, (Y - center) / unit, center, unit, weights / one, one)

    def fit(
        self, basis: GAMBasis, signs: Array, V: Array, scores: Array, known: Array, rounds: int
    ) -> list[IRLSStep]:
        """Fit the last units, whose features are V. The first blocks' strengths may be `known`."""
        penalty = GAMPenalty(basis, np.flatnonzero(signs))
        positions = basis.positions(V)
        last = slice(-len(V), None)

        def solve(job: tuple[int, slice]) -> IRLSStep:
            k, part = job
            rows = GAMRows(positions, self.Y[last, part], self.weights[last])
            return fit_gam(penalty, self.loss, rows, scores[:, part], known[:, k], rounds)

        return threads.parallel_map(solve, enumerate(_solves(self.loss, len(self.unit))))


def _solves(loss: Loss, n_outputs: int) -> list[slice]:
    """Return the runs of outputs that share their weights, and so one solve."""
    return spans(n_outputs, n_outputs if loss.is_quadratic else 1)


def fit_tables(
    sample: Sample, targets: AdditiveTargets, features: Features, signs: Array, pairs: bool
) -> tuple[AdditiveModel, Array]:
    """Return the tables, and their out-of-fold values in the targets' own standard units."""
    plan = targets.plan
    V = features(plan.units.X)
    few = V[-_FIRST_ROWS:]
    # A flag for a missing value has no place in the order.
    signs = signs[features.source] * np.isin(features.kind, (NUMBER, ASINH))

    def axis_signs() -> Array:
        return np.r_[0, signs[[axis.feature for axis in basis.axes[1:]]]]

    stages = iter(track(range(2), "Fitting the additive model"))
    next(stages)
    rare = features(sample.X[sampling.rare(sample)]) if len(few) < len(V) else V[:0]
    basis = main_effects(np.r_[rare, few], features.kind == CODE, signs != 0)
    start = np.tile(targets.loss.link(np.average(targets.Y, 0, targets.weights)), (len(few), 1))
    unknown = np.empty((0, len(targets.unit)))
    steps = targets.fit(basis, axis_signs(), few, start, unknown, _FIRST_ROUNDS)

    next(stages)
    values = np.hstack([step.values for step in steps])
    scores = basis.read(basis.positions(V), values)
    if pairs:
        basis = interactions.with_pairs(basis, values, few, steps, scores[-len(few) :])
    known = np.column_stack([step.strengths for step in steps])
    steps = targets.fit(basis, axis_signs(), V, scores, known, _LAST_ROUNDS)
    each = [constraints.project(step, step.values, axis_signs()) for step in steps]
    fractions = plan.removed / plan.units.weights
    oof = [
        step.out_of_fold(step.read(values), fractions, plan.groups)
        for step, values in zip(steps, each, strict=True)
    ]
    next(stages, None)

    values = np.hstack(each) * targets.unit
    values[0] += targets.center
    strengths = np.column_stack([step.strengths for step in steps]) * targets.row_weight
    model = AdditiveModel(features, basis, values, axis_signs(), targets.loss.name, strengths)
    return model, np.hstack(oof)


def main_effects(V: Array, is_code: Array, ruled: Array) -> GAMBasis:
    """Give a table to each feature that varies."""
    graded = np.any((V.min(axis=0) < V) & (V.max(axis=0) > V), axis=0)  # a flag has only two cells
    most = _ALL_KNOTS / max(np.sum(graded & ~is_code), 1)
    # Few rows get few knots. But a ruled number has no distance to add detail, and cannot wiggle.
    knots = np.where(ruled, most, min(most, len(V) ** 0.5 / 3)).clip(*_KNOTS)
    levels = np.clip(_ALL_LEVELS / max(is_code.sum(), 1), *_LEVELS)
    counts = np.where(is_code, levels, knots).astype(int)
    return GAMBasis.of([Knots.of(V, j, bool(is_code[j]), count) for j, count in enumerate(counts)])
