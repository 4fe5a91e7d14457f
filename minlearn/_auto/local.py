"""Local fits: past a few thousand rows, a small global fit and corrections to it.

More references cost their square, and still lose the fine detail. So the global fit has few, and
its residuals are fitted exactly in the leaves of a few random trees, under a second distance.
Leaves are independent, so the cost is linear in the rows, and out-of-fold predictions stay in
closed form. The corrections are kept only if they clearly help on held-out rows.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from .._data import limits
from .._data.data import Data, map_rows
from .._data.folds import CVPlan, capped
from .._data.sample import Sample
from .._kernel.exact import ExactSolver
from .._kernel.pipeline import KernelFit
from .._kernel.problem import RidgeProblem
from .._kernel.settings import Settings, TrainingSet
from .._kernel.tuning import Alphas
from .._model.basis import Basis
from .._model.calibration import OutOfFold
from .._model.links import Link
from .._model.losses import SQUARED_ERROR
from .._model.paths import Paths
from .._model.stacking import Prior, gain, is_clear_gain, stack
from .._model.terms import Stage, Term
from .._numerics import Array, learned_sum, splines, threads
from .._numerics.forest import Forest, closeness
from .._numerics.memory import check_memory, spans
from .._progress import showing_progress, track
from .._records import record
from .cross_fitting import Folds
from .metric.distance import LearnedDistance
from .metric.learning import FittedMetric
from .metric.likelihood import Block, MetricParams, MetricPrior, maximize

EXACT_ROWS = 2400  # above this, a global fit with local ones is quicker
GLOBAL_REFERENCES = 350  # the leaves supply the detail that more would
LEAF_ROWS = 320  # a leaf's cost for each row grows with the square of this
# Where leaves explain little of the residuals, and where they explain a `_LARGE_GAIN`.
_TREES = 2, 4  # their blend hides the seams between leaves
_LARGE_GAIN = 0.03
_N_ITER = 8  # for the second distance; and as many again, if those gain anything
_WEIGHT = Prior(1.0, 1.0)  # vague, since `earn_their_place` is the test
_COPIES = 0.1  # of the rows; with so many, new rows are likely to be copies too
_LEAVES_A_STEP = 128  # between reports of progress
_UNSOLVED = 1e-300  # the weight of a leaf that has no answer
_PASSED_ON = 0.3  # of a row's pull on the global fit; measured at 0.15 to 0.35
_ACTIVE = 0.04  # of the squared error; leaves whose answers are smaller pass on less, in proportion
_LEAVES = 10  # in each step of learning
_TRIAL_LEAVES = 16
_SURE_ROWS = 10_000  # with fewer, each row's pull on the global fit can hide a gain from the trial
# Residuals vary over half the length, and have little of the additive or linear left. The noise
# starts low: a rough term can stand in for it, and also recalls a row that comes again.
_SHORTER = np.array([[4], [2], [0.3], [0.3], [1]])
_SCALARS = np.array([0.3, 0.3, 0.3, 0.01, 0.3, 0.3])
# With fewer, the residuals look like noise to the learner, and the leaves keep the global distance.
_ROWS_PER_REFERENCE = 4


@record("local", "basis kernel forest coef intercepts nugget")
@dataclass(frozen=True)
class LocalExperts(Term):
    """Exact fits in the leaves of a few random trees. A row's answers are blended by closeness."""

    basis: Basis  # its references are all the rows
    distance: LearnedDistance
    forest: Forest
    coef: Array  # (trees × rows, outputs), in the order of the forest's `members`
    intercepts: Array  # (leaves, outputs)
    nugget: float

    name = "the local fits"
    learns_from_batches = False

    def __post_init__(self) -> None:
        # The compiled loops check no bounds, so the parts of a loaded model must fit together.
        edges = self.forest.edges
        if edges[0] or edges[-1] != len(self.coef) or np.diff(edges).min() <= 0:
            raise ValueError("The leaves' rows do not match their coefficients.")

    @property
    def columns(self) -> Array:
        """The columns of X that it reads."""
        return self.basis.features.source

    @property
    def references(self) -> Basis:
        """The rows from whose distances it is computed."""
        return self.basis

    def __call__(self, X: Array) -> Array:
        """Return the blended answers of the leaves that each row falls in."""
        return self._blend(self.basis.features(X))

    def along(self, paths: Paths) -> Array:
        """Share the trees out among the paths, since an explanation averages over many."""
        roots = self.forest.roots.take(paths.origins, mode="wrap").repeat(len(paths.steps))
        return self._blend(paths.features(self.basis.features), roots[None])

    def _blend(self, Z: Array, roots: Array | None = None) -> Array:
        points = self.basis.points
        leaves = self.forest.leaves(self.distance.coordinates(Z), roots).ravel()
        answers = np.empty((len(leaves), self.coef.shape[1]))
        weights = np.empty((len(leaves), 1))

        def visit(visits: Array) -> None:
            at = leaves[visits]
            visited, starts = np.unique(at, return_index=True)
            K = learned_sum.fill_runs(
                Z.take(visits % len(Z), axis=0),
                np.append(starts, len(at)),
                points.take(self.forest.table(visited), axis=0),
                self.distance.weights,
                self.distance.amplitudes,
            )
            sums, weights[visits, 0] = self.forest.answers(at, K, self.coef, self.nugget)
            answers[visits] = sums + self.intercepts[at]

        order = np.argsort(leaves, kind="stable")
        threads.parallel_map(visit, [order[part] for part in spans(len(order), 512)])
        total = (answers * weights).reshape(-1, len(Z), answers.shape[1]).sum(axis=0)
        return total / weights.reshape(-1, len(Z), 1).sum(axis=0)

    def describe(self, titles: Array) -> dict[str, str]:
        """Count the leaves."""
        return {"Local fits": f"{len(self.intercepts):,} small exact fits correct the global one"}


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


def global_stage(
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
        scaled = _subset(replace(rows, Y=residuals / unit), at)
        start = _first_guess(scaled, distance, basis.features.source)
        trial = _LeafTrial(scaled, _LeafTrial(scaled, start, seed + 1).learned(), seed + 2)
        promise = trial.gain()
        if len(rows) > _SURE_ROWS:
            if not promise:
                return None
            n_trees = _TREES[int(promise > _LARGE_GAIN)]
        params = trial.learned() if promise else trial.params
        distance = params.distance()
        alpha = params.alpha * trial.unit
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


def weighed(corrections: Stage, distances: Stage, sample: Sample, unit: Array) -> Stage:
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


def _subset(rows: Sample, at: Array) -> Sample:
    """Return these of the unmerged rows, at a cost that does not grow with the others."""
    groups = None if rows.groups is None else rows.groups[at]
    return Sample.unmerged(rows.X.take(at, axis=0), rows.Y[at], rows.row_weights[at], groups)


def _spline(K: Array, leaf: Sample, alpha: float) -> tuple[Array, Array, Array] | None:
    """Return one leaf's coefficients, intercept and out-of-fold answers."""
    if leaf.groups is None:
        spline = splines.solve(K, alpha / leaf.row_weights, leaf.Y)
        return spline and (spline.coef, spline.intercept, leaf.Y - spline.coef / spline.pivots)
    plan = CVPlan(leaf, leaf.inverse, leaf.weights, leaf.groups)
    solution = ExactSolver(K, leaf, spline=True).solve(alpha, plan, last=True)
    return solution and (solution.coef, solution.intercept, solution.oof)


def solve_leaves(
    basis: Basis, rows: Sample, distance: LearnedDistance, alpha: float, forest: Forest
) -> tuple[LocalExperts, Array]:
    """Solve each leaf, on features and residuals. Return them, and the out-of-fold answers."""
    members = forest.members
    coef = np.zeros((len(members), rows.Y.shape[1]))
    intercepts = np.zeros((len(forest.edges) - 1, rows.Y.shape[1]))
    oof = np.zeros_like(coef)
    weights = np.full(len(coef), _UNSOLVED)
    nugget = 0.1 * alpha / float(np.median(rows.weights))  # keeps a coincident row's weight finite

    def solve(k: int) -> None:
        """A leaf that cannot be solved keeps its zeros, which leaves the global fit as it is."""
        leaf = _subset(rows, forest.rows(k))
        groups = leaf.cv_groups
        if groups.min() == groups.max():
            return
        K = distance.matrix(leaf.X, leaf.X, lower=True)
        surrounded = closeness(K, nugget, groups)
        spline = _spline(K, leaf, alpha)
        if spline is not None and np.isfinite(spline[-1]).all():
            span = slice(*forest.edges[k : k + 2])
            coef[span], intercepts[k], oof[span] = spline
            weights[span] = surrounded

    for step in track(spans(len(intercepts), _LEAVES_A_STEP), "Solving the leaves"):
        threads.parallel_map(solve, range(step.start, step.stop))
    sums = np.column_stack([np.bincount(members, weights * answers) for answers in oof.T])
    blended = sums / np.bincount(members, weights)[:, None]
    return LocalExperts(basis, distance, forest, coef, intercepts, nugget), blended


def _first_guess(rows: Sample, first: LearnedDistance, sources: Array) -> MetricParams:
    """Return where the search for the residuals' distance starts."""
    # What the global fit had no use for may still matter nearby, so w and b get a floor.
    # Any rotated features come after those that have `sources`, and get none.
    columns = first.weights.copy()
    sizes = np.where(np.isfinite(columns[4]), 1.0, rows.X[-2000:].std(axis=0) + 1e-9)
    shares = 1 / np.bincount(sources)[sources] / len(np.unique(sources))  # a date has many features
    for weights, size in zip(columns, (sizes**2, sizes), strict=False):
        floor = 0.15 * max(np.sum(weights * size), 1) * shares / size[: len(shares)]
        weights[: len(shares)] += floor
    return MetricParams(columns * _SHORTER, _SCALARS)


class _LeafTrial:
    """The leaves of one tree, on which the distance that grew it is tried, or improved."""

    def __init__(self, rows: Sample, params: MetricParams, seed: int) -> None:
        self.rows = rows
        self.params = params
        self.unit = rows.weights.mean()
        self.forest = Forest.grow(params.distance().coordinates(rows.X), 1, LEAF_ROWS, seed)

    def _blocks(self, count: int, step: int = 0) -> list[Block]:
        """Take so many leaves from all over the tree; and others at each further step."""
        n_leaves = len(self.forest.edges) - 1
        first = np.unique(np.linspace(0, n_leaves - 1, count).astype(int))
        leaves = (_subset(self.rows, self.forest.rows(k)) for k in (first + step) % n_leaves)
        return [Block(p.X, p.Y, p.weights / self.unit, p.groups, "residuals") for p in leaves]

    def gain(self) -> float:
        """Return the fraction of their residuals that some leaves explain."""
        blocks = self._blocks(_TRIAL_LEAVES)
        answers = np.vstack(threads.parallel_map(lambda b: b.left_out(self.params), blocks))
        Y = np.vstack([block.Y for block in blocks])
        return gain(Y, np.hstack([block.weights for block in blocks]), 0 * Y, answers)

    @showing_progress(False)
    def learned(self) -> MetricParams:
        """Return the distance after some steps, each on other leaves."""
        n_features = self.rows.X.shape[1]
        prior = MetricPrior(self.params, np.arange(n_features), np.full(n_features, 0.7), 0.4)
        feed = (self._blocks(_LEAVES, step) for step in range(_N_ITER))
        (found,) = maximize([feed], [prior], _N_ITER)
        # Keep two digits, or rounding in the residuals would move rows from one leaf to another.
        parts = map(np.frexp, found)
        return MetricParams(*(np.ldexp(np.round(64 * m) / 64, power) for m, power in parts))
