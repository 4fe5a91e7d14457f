"""Local fits: past a few thousand rows, a small global fit and corrections to it.

More references cost their square, and still lose the fine detail. So the global fit has few, and
its residuals are fitted exactly in the leaves of a few random trees, under a second distance.
Leaves are independent, so the cost is linear in the rows, and out-of-fold predictions stay in
closed form. The corrections are kept only if they clearly help on held-out rows.

The second distance gets a first round on small leaves, which is cheap, and shows whether the
residuals hold any detail. Only where they hold much does a round on full leaves follow.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from ..._data import limits
from ..._data.data import Data, map_rows
from ..._data.folds import CVPlan, capped
from ..._data.sample import Sample
from ..._kernel.pipeline import KernelFit, set_up, solve
from ..._kernel.problem import RidgeProblem
from ..._kernel.settings import Settings, TrainingSet
from ..._kernel.tuning import Alphas
from ..._model.basis import Basis
from ..._model.calibration import OutOfFold
from ..._model.links import Link
from ..._model.losses import SQUARED_ERROR
from ..._model.stacking import Prior, is_clear_gain, stack
from ..._model.terms import Stage
from ..._model.training import NeighborIndex
from ..._numerics import Array, splines, threads
from ..._numerics.forest import Forest
from ..._numerics.memory import check_memory
from ..cross_fitting import Folds
from ..metric import second_distance
from ..metric.distance import LearnedDistance
from ..metric.learning import FittedMetric
from ..metric.likelihood import MetricRows
from .experts import solve_leaves

EXACT_ROWS = 2400  # above this, a global fit with local ones is quicker
GLOBAL_REFERENCES = 350  # the leaves supply the detail that more would
LEAF_ROWS = 320  # a leaf's cost for each row grows with the square of this
# Where leaves explain little of the residuals, and where they explain a `_LARGE_GAIN`.
_TREES = 2, 4  # their blend hides the seams between leaves
_LARGE_GAIN = 0.03
_WEIGHT = Prior(1.0, 1.0)  # vague, since `earn_their_place` is the test
_COPIES = 0.1  # of the rows; with so many, new rows are likely to be copies too
_PASSED_ON = 0.3  # of a row's pull on the global fit; measured at 0.15 to 0.35
_ACTIVE = 0.04  # of the squared error; leaves whose answers are smaller pass on less, in proportion
_SURE_ROWS = 10_000  # with fewer, each row's pull on the global fit can hide a gain from the trial
# With fewer, the residuals look like noise to the learner, and the leaves keep the global distance.
_ROWS_PER_REFERENCE = 4


def most_rows(data: Data, settings: Settings) -> int:
    """Return the rows that local fits could use; none where the user has chosen otherwise."""
    chosen = settings.alphas.values or settings.kernel or not settings.references.automatic
    if chosen or (settings.outputs and settings.outputs.method != "auto"):
        return 0
    return limits.rows_in_memory(data.X.shape[1])


def with_few_references(rows: TrainingSet) -> TrainingSet:
    """Just past the exact route more references are cheap, and leave no step in accuracy."""
    count = max(GLOBAL_REFERENCES, EXACT_ROWS**2 // (2 * len(rows.sample)))
    return replace(rows, n_references=count)


def fit(
    rows: TrainingSet, settings: Settings, folds: Folds, metrics: list[FittedMetric],
    rng: np.random.Generator,
) -> tuple[KernelFit, Stage | None]:  # fmt: skip
    """Return the global fit, and any corrections to it at their weight."""
    *of_folds, metric = metrics
    problem, chosen = set_up(rows, settings, metric.features, metric.kernel, rng)
    problem, alphas = _global_stage(problem, settings.alphas.around(metric.alpha), folds)
    whole = solve(rows, settings, problem, alphas, chosen)

    def again(own: FittedMetric) -> KernelFit:
        trial = replace(problem, basis=Basis(own.features, own.kernel, problem.basis.rows))
        return solve(rows, settings, trial, own.alphas_like(metric, whole.alphas), {})

    fits = [*threads.parallel_map(again, of_folds), whole]
    stage = folds.masked(folds.merged(each.stage for each in fits))
    neighbors = NeighborIndex.of(problem.basis, CVPlan.of(problem.sample).units)
    fitted = whole._replace(stage=stage, neighbors=neighbors)
    found = [correct(*each, rows.seed) for each in zip(fits, metrics, folds.seen, strict=True)]
    if not found[-1]:
        return fitted, None
    corrections = folds.merged(each or found[-1] * 0.0 for each in found)
    return fitted, _weighed(corrections, stage, problem.sample, problem.unit)


def _global_stage(
    problem: RidgeProblem, alphas: Alphas, folds: Folds
) -> tuple[RidgeProblem, Alphas]:
    """Set the global fit's ``alpha``. It is searched for only if it must cover groups' effects.

    It is the learned noise plus the variance that the references miss, which to their fit is noise
    too. They miss nothing of themselves; of another row, what they typically miss of each other.
    """
    noise = alphas.start
    assert noise
    Z = problem.Z
    unit = float(capped(problem.sample.weights).mean())
    K = problem.basis.kernel.matrix(Z, Z, lower=True)
    spline = splines.solve(K, np.full(len(Z), noise / unit), np.zeros((len(Z), 1)))
    missed = 0.0 if spline is None else unit / float(np.median(spline.pivots)) - noise
    alpha = noise + (1 - len(Z) / len(problem.sample)) * missed
    if problem.sample.groups is None:  # the rows that are kept back are the last
        n_held = int(folds.judged[problem.sample.first].sum())
        problem = replace(problem, most_held_out=n_held)
    return problem, Alphas((alpha,)) if problem.sample.groups is None else alphas.around(alpha)


def correct(fitted: KernelFit, metric: FittedMetric, seen: Array, seed: int) -> Stage | None:
    """Fit the global stage's residuals, under a distance that only the `seen` rows choose."""
    problem = fitted.problem
    sample = problem.sample
    unit = problem.unit
    plan = CVPlan.of(sample)
    distance = cast(LearnedDistance, metric.kernel)
    alpha = metric.alpha
    assert alpha
    size = 3 * metric.features.width + 4 * _TREES[-1] * len(unit)
    check_memory(len(plan) * size, "Fitting locally", "Set n_references, to fit only globally.")
    basis = problem.basis.on_sample(plan.units)
    in_sample = map_rows(fitted.stage.terms[0].term, plan.units.X, 64)
    residuals = plan.units.mean() - in_sample
    rows = Sample.unmerged(basis.points, residuals, capped(plan.units.weights), plan.groups)
    n_trees = _TREES[-1]
    if len(sample) > _ROWS_PER_REFERENCE * len(problem.Z):
        at = np.flatnonzero(seen[np.searchsorted(sample.rows, plan.units.rows[plan.units.first])])
        weight = float(rows.weights.mean())
        by_row = residuals / unit, rows.weights / weight, rows.groups
        scaled = MetricRows(rows.X, *by_row, "residuals", rows.inverse, basis.features.n_codes)
        scaled = scaled.taking(at)
        start = second_distance.first_guess(scaled.Z, distance, basis.features.source)
        params = second_distance.learned(scaled, start, LEAF_ROWS // 2, seed + 1)
        promise = second_distance.promise(scaled, params, LEAF_ROWS, seed + 2)
        if len(rows) > _SURE_ROWS:
            if not promise:
                return None
            n_trees = _TREES[int(promise > _LARGE_GAIN)]
        if promise and n_trees == _TREES[-1]:
            params = second_distance.learned(scaled, params, LEAF_ROWS, seed + 2)
        distance = params.distance()
        alpha = params.alpha * weight
    forest = Forest.grow(distance.coordinates(rows.X), n_trees, LEAF_ROWS, seed)
    experts, oof = solve_leaves(basis, rows, distance, alpha, forest)

    index, Y, _ = OutOfFold.of(sample, fitted.stage.oof)
    oof = plan.by_row(oof, sample)
    left = (Y - fitted.stage.oof[index]) / unit
    # Each row pulls the global fit towards itself, and the residuals around it show that, reversed.
    # The leaves pass some of it on, which a new row would not suffer; less, if they do little.
    if plan.groups is None and left.any():
        activity = min(np.sum((oof[index] / unit) ** 2) / np.sum(left**2) / _ACTIVE, 1.0)
        own_pull = plan.by_row(in_sample, sample) - fitted.stage.oof
        oof += _PASSED_ON * activity * own_pull
    return Stage.of(experts, oof)


def _weighed(corrections: Stage, distances: Stage, sample: Sample, unit: Array) -> Stage:
    """Give the corrections their weight in the least-squares fit."""
    index, Y, weights = OutOfFold.of(sample, distances.oof)
    left = (Y - distances.oof[index]) / unit
    change = corrections.oof[index] / unit
    return corrections * stack(SQUARED_ERROR, left, weights, 0 * left, [change], _WEIGHT)[0]


def earn_their_place(without: Stage, with_them: Stage, link: Link, sample: Sample) -> bool:
    """Say whether the corrections lower the whole model's own loss by clearly more than chance."""
    index, Y, weights = OutOfFold.of(sample, without.oof)
    scores = without.oof[index], with_them.oof[index]
    before, after = (link.fit(each, Y, weights).mean(each) for each in scores)
    # Leaves recall a row that comes again, which no held-out row shows, since its copies leave too.
    has_copies = not sample.replicates and len(sample) < (1 - _COPIES) * len(sample.rows)
    return is_clear_gain(link.stacking_loss, Y, weights, before, after, has_copies)
