"""A supervised fit from start to end."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._core import limits
from .._core.basis import Basis, penalty_for
from .._core.blend import least_squares_share
from .._core.data import Data
from .._core.families import BoxCox, Family, Logistic, Poisson, Scores
from .._core.features import Features, moments
from .._core.holdout import Holdout, capped
from .._core.model import Model
from .._core.sample import Kept, Sample
from .._core.targets import Centered, OutputDistances, Targets
from .._numerics import Array, threads
from .._solvers.problem import Loss, Problem, Solution
from .._solvers.routes import as_in_the_paper
from . import (
    bandwidth,
    calibration,
    effects,
    encoding,
    many_rows,
    references,
    sampling,
    trends,
)
from .cross_validation import cross_validate
from .metric_learning import Lesson, Metric, unlearned
from .plan import Plan, Settings
from .streaming import History


class Fit(NamedTuple):
    """A model, and what was learned on the way to it."""

    model: Model
    history: History | None
    holdout: Holdout
    held_out: Scores  # of the holdout's cases
    details: dict[str, Any]  # further fitted attributes
    optimism: float  # true errors over the held-out ones; 1 if the user gave or listed alpha


class _Draft(NamedTuple):
    """The distance terms, before they meet the effects."""

    model: Model
    problem: Problem
    solution: Solution
    held_out: Array  # the terms' sum for the solution's holdout
    metric: Metric
    details: dict[str, Any]


def fit(data: Data, settings: Settings, rng: np.random.Generator) -> list[Fit]:
    """Fit one model; or, with `alpha_per_target`, one for each target on the same basis."""
    seed, plan = int(rng.integers(2**32)), Plan.of(data, settings, rng)
    if plan.stacked:
        return [_stacked(plan, seed, rng)]
    family, lesson = _prepare(plan, seed)
    used = lesson.used if lesson else None
    with threads.one_blas_thread(plan.local):
        wait = threads.meanwhile(partial(_effects, plan, family, used), plan.side_by_side)
        drafts = _distance_terms(plan, family, lesson, seed, rng)
        learned = wait() if plan.effects else None
    fits = []
    for draft in drafts:
        model, holdout = draft.model, draft.solution.holdout
        scores = Scores.of(draft.held_out)
        if learned:
            model = replace(model, family=_with_effects(plan, family), linked=learned.terms)
            cases = learned.holdout.holding(holdout.first_rows)
            scores = Scores(draft.held_out, learned.held_out[cases])
        fits.append(_finished(plan, draft, model, holdout, scores, draft.problem.sample))
    return fits


@threads.one_blas_thread()
def _prepare(plan: Plan, seed: int) -> tuple[Family, Lesson | None]:
    """Choose the rows from which to learn a distance, if one is learned, and the target's warp."""
    lesson = Lesson.of(plan, seed) if plan.scaling == "learned" else None
    warp = lesson.likeliest_warp() if lesson and plan.may_warp else None
    return warp or plan.settings.family, lesson


def _distance_terms(
    plan: Plan, family: Family, lesson: Lesson | None, seed: int, rng: np.random.Generator
) -> list[_Draft]:
    """Fit the least-squares part of each model."""
    settings, details = plan.settings, {}

    # 1. Learn how to measure the distance between rows.
    metric = lesson.learn(family) if lesson else unlearned(plan)
    alphas = settings.alphas.around(metric.alpha)

    # 2. Choose the references, and the kernel's width.
    if settings.references.size == "cv":
        everything = _problem(plan, family, metric, plan.sample, plan.sample.whole)
        details["cv_results_"] = results = cross_validate(everything, settings, rng)
        plan = replace(plan, n_references=int(results["n_references"][results["mse"].argmin()]))
    chosen = _references(plan, metric, rng)
    problem = _problem(plan, family, metric, chosen, plan.route == "exact")
    if settings.find_gamma:
        problem, n_widths = bandwidth.choose(problem, plan)
        metric = metric._replace(n_weights=metric.n_weights + n_widths)
    if plan.local:
        alphas = many_rows.global_alphas(problem, alphas)

    # 3. Solve, keeping the scores of the rows that are held out.
    apart, drafts = settings.alpha_per_target and plan.sample.Y.shape[1] > 1, []
    for part in problem.by_target() if apart else [problem]:
        solution = settings.solve(part, alphas)
        part = as_in_the_paper(part) if plan.outputs and not solution.alpha else part
        model = Model(family, part.term(solution), kept=_kept(plan, chosen))
        held_out = solution.decoded(part.loss.targets)
        if plan.local:
            model, held_out = many_rows.corrected(
                model, held_out, solution.holdout, part, metric.alpha, seed
            )
        drafts.append(_Draft(model, part, solution, held_out, metric, details))
    return drafts


def _with_effects(plan: Plan, family: Any) -> Family:
    """Return the family of the whole model, given that of its distance terms."""
    family = Poisson(base=family) if plan.poisson else family
    family = replace(family, biased=True) if isinstance(family, Logistic) else family
    return replace(family, alone=plan.settings.rules.binding)


def _features(plan: Plan, used: Array | None) -> Features:
    """Encode the columns that are `used`, or all, for effects. A ruled date has no cycles."""
    kinds, ruled = plan.settings.kinds, plan.signs != 0
    kinds = np.where(ruled & (kinds == "date"), "number", kinds)
    features = encoding.encode(plan.sample, kinds, "robust", codes=True)
    if used is None:
        return features
    chosen = np.flatnonzero((used | ruled)[features.source])
    return features[chosen if len(chosen) else np.arange(1)]  # a grid needs one to read


def _effects(plan: Plan, family: Family, used: Array | None) -> effects.Terms:
    features, family = _features(plan, used) + plan.steps, _with_effects(plan, family)
    return effects.learn(plan.sample, family, features, plan.signs, plan.pairs)


def _stacked(plan: Plan, seed: int, rng: np.random.Generator) -> Fit:
    """Keep monotone rules: fit the effects, then the other columns' distance to what is left."""
    sample, family = plan.sample, _with_effects(plan, plan.settings.family)
    learned = _effects(plan, plan.settings.family, None)
    case = learned.holdout.holding(sample.rows)
    response, curvature = family.working(family.outputs(sample.Y), linked := learned.held_out[case])
    second = plan.on_residuals(response - linked, sample.row_weights * curvature)
    with threads.one_blas_thread(plan.local):
        (draft,) = _distance_terms(second, *_prepare(second, seed), seed, rng)

    holdout, plain = draft.solution.holdout, np.nan_to_num(draft.held_out)
    misses = holdout.cases.mean()[:, 0]
    counts = holdout.weights * (len(holdout) / holdout.weights.sum())
    weight = 1 - least_squares_share(misses - plain[:, 0], misses, counts)
    model = replace(draft.model, family=family, linked=learned.terms, stacked=weight)
    at, first = np.unique(learned.holdout.holding(holdout.first_rows), return_index=True)
    scores = model.summed([plain[first]], [learned.held_out[at]])
    return _finished(plan, draft, model, learned.holdout[at], scores, sample)


def _finished(
    plan: Plan, draft: _Draft, model: Model, holdout: Holdout, scores: Scores, sample: Sample
) -> Fit:
    """Calibrate a model on its held-out `scores`, and keep what later calls will need."""
    problem, n_weights, targets = draft.problem, draft.metric.n_weights, model.expansion.targets
    model = calibration.finished(model, scores, holdout, sample, plan, n_weights)
    if plan.bounded and "date" in plan.settings.kinds:
        relative = isinstance(model.family, (BoxCox, Poisson))
        features = _features(plan, draft.metric.used)
        found = trends.find(sample, features, plan.settings.kinds, plan.signs, relative)
        model = replace(model, trends=found)
    history = History.start(plan, sample, problem.exact, model, draft.solution.equations, n_weights)
    if problem.exact:
        model = _in_given_order(model, sample)
    details = draft.details | (draft.solution.details or {})
    if isinstance(targets, OutputDistances):
        details["output_references_"] = targets.points[targets.columns]
    elif plan.settings.outputs:
        ends = np.array([plan.sample.Y.min(0), plan.sample.Y.max(0)])
        details["output_references_"] = np.eye(n) if (n := plan.data.n_classes) else ends
    optimism = 1.0 if plan.settings.alphas.values else plan.optimism(n_weights, True)
    return Fit(model, history, holdout, scores, details, optimism)


def _kept(plan: Plan, references: Sample) -> Kept:
    """Choose the rows among which neighbours are found. Centres are no rows, so others stand in."""
    if plan.settings.references.method == "centers":
        return Kept.of(plan.pool.last(limits.MOST_REFERENCES))
    if plan.kernel and plan.kernel.precomputed:
        rows = references.rows[references.first]
        return Kept(None, np.arange(len(rows)), np.sort(rows) if plan.route == "exact" else rows)
    return Kept.of(plan.pool if plan.local else references)


def _references(plan: Plan, metric: Metric, rng: np.random.Generator) -> Sample:
    """Choose the references. An automatic choice makes sure of rare rows, and of labelled ones."""
    rule, pool, count = plan.settings.references, plan.pool, plan.n_references
    if rule.method == "given":
        return references.given(plan.data, rule.rows)
    if rule.method == "centers":
        references.check_centers(rule, len(pool))
    if plan.route == "exact":
        return pool
    if rule.method == "centers":
        return references.centers(rule, count, metric.features, pool, rng)
    if plan.route == "graph" and count == len(pool):
        pool = pool[np.argsort(pool.first)]  # all of them, in the user's order
    elif plan.route == "graph" and rule.method == "auto":
        pool = plan.sample.last(count // 2) + pool
    picks = references.places(rule.method, count, metric.features, metric.kernel, pool, rng)
    if rule.method == "auto" and plan.route != "graph":
        rare = sampling.rare(pool)
        missing = rare[~np.isin(rare, picks)][: count // 2]
        picks = np.r_[picks[: count - len(missing)], missing]
    return pool[picks]


def _problem(plan: Plan, family: Family, metric: Metric, chosen: Sample, exact: bool) -> Problem:
    """Set up the least-squares problem on these references."""
    settings, sample, kernel = plan.settings, plan.sample, metric.kernel
    mean, spread = moments(family.response(sample.Y), capped(sample.row_weights))
    unit = np.where((spread > 0) & bool(family.regression and settings.scaling), spread, 1.0)
    targets: Targets = Centered(family, mean * settings.intercept)
    if plan.outputs is not None:
        paired = None if exact else chosen.Y[chosen.first]
        targets = plan.outputs.targets(family, sample, paired, unit)
    Z = metric.features(chosen.X)
    points, rows = (chosen.rows[chosen.first], None) if kernel.precomputed else (Z, chosen.X)
    penalty = penalty_for(kernel, settings.intercept, Z, points)
    basis = Basis(metric.features, kernel, points, settings.intercept, penalty, rows=rows)
    loss = Loss(targets, unit, settings.count_mistakes, plan.by_likelihood)
    # A global stage knows its alpha. Only a link and ``loo_proba_`` then want many rows.
    most = limits.INTERVAL_ROWS if plan.local and family.regression else np.inf
    return Problem(plan.data, sample, basis, Z, loss, exact, most)


def _in_given_order(model: Model, sample: Sample) -> Model:
    """Unshuffle the references of a model that has every row as one."""
    order, basis = np.argsort(sample.first), model.basis
    if basis.rows is None:
        basis = replace(basis, points=basis.points[order])
    else:
        basis = basis.on(basis.rows[order])
    term = replace(model.expansion, basis=basis, coef=model.expansion.coef[order])
    return replace(model, expansion=term)
