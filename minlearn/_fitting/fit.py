"""A supervised fit from start to end."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._core import Track, limits
from .._core.basis import Basis, penalty_for
from .._core.data import Data
from .._core.families import Family, Scores
from .._core.features import moments
from .._core.holdout import Holdout, capped
from .._core.model import Model
from .._core.sample import Sample
from .._core.targets import Centered, OutputDistances, Targets
from .._numerics import threads
from .._solvers.problem import Loss, Problem
from .._solvers.routes import as_in_the_paper
from .._solvers.tuning import Alphas
from . import bandwidth, calibration, logistic, many_rows, metric_learning, references, sampling
from .cross_validation import cross_validate
from .metric_learning import Metric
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


def fit(data: Data, settings: Settings, rng: np.random.Generator, track: Track) -> list[Fit]:
    """Fit one model; or, with `alpha_per_target`, one for each target on the same basis."""
    seed, rule, details = int(rng.integers(2**32)), settings.references, {}

    # 1. Sample the rows, and decide what to do.
    plan = Plan.of(data, settings, rng)

    # 2. Learn whether to warp the target, and how to measure the distance between rows.
    family, metric = settings.family, metric_learning.unlearned(plan)
    if metric is None:
        with threads.one_blas_thread():
            lesson = metric_learning.Lesson.of(plan, seed)
            family = (plan.may_warp and lesson.likeliest_warp()) or family
            metric = lesson.learn(family, track)
    alphas = settings.alphas.around(metric.alpha)

    # 3. Choose the references, and the kernel's width.
    if rule.size == "cv":
        everything = _problem(plan, family, metric, plan.sample, plan.sample.whole)
        details["cv_results_"] = results = cross_validate(everything, settings, rng, track)
        plan = replace(plan, n_references=int(results["n_references"][results["mse"].argmin()]))
    problem = _problem(plan, family, metric, _references(plan, metric, rng), plan.route == "exact")
    if settings.find_gamma:
        problem, n_widths = bandwidth.choose(problem, plan, track)
        metric = metric._replace(n_weights=metric.n_weights + n_widths)
    if plan.local:
        problem, alphas = many_rows.global_stage(problem, alphas)

    # 4. Fit the terms, and calibrate them.
    apart = settings.alpha_per_target and plan.sample.Y.shape[1] > 1
    with threads.one_blas_thread(plan.local):
        parts = problem.by_target() if apart else [problem]
        fits = [_solve(plan, part, alphas, metric, seed, track) for part in parts]
    return [each._replace(details=details | each.details) for each in fits]


def _solve(
    plan: Plan, problem: Problem, alphas: Alphas, metric: Metric, seed: int, track: Track
) -> Fit:
    """Fit each term in turn, keeping the scores that they give to rows that are held out."""
    solution = plan.settings.solve(problem, alphas, track)
    if plan.outputs and not solution.alpha:
        problem = as_in_the_paper(problem)
    holdout, targets = solution.holdout, problem.loss.targets
    model = Model(targets.family, problem.term(solution))
    held_out = Scores.of(targets.decode_known(solution.held_out))
    if plan.log_odds:
        model, held_out = logistic.with_log_odds(model, held_out, holdout, problem, plan, track)
    if plan.local:
        rest = problem, metric.alpha, seed, track
        model, held_out = many_rows.corrected(model, held_out, holdout, *rest)
    model = calibration.finished(model, held_out, holdout, problem, plan, metric.n_weights)
    history = History.start(plan, problem, model, solution.equations, metric.n_weights)
    if plan.route == "exact":
        model = _in_given_order(model, problem.sample)
    details = dict(solution.details or {})
    if isinstance(targets, OutputDistances):
        details["output_references_"] = targets.points[targets.columns]
    elif plan.settings.outputs:
        details["output_references_"] = np.array([plan.sample.Y.min(0), plan.sample.Y.max(0)])
    optimism = 1.0 if plan.settings.alphas.values else plan.optimism(metric.n_weights, True)
    return Fit(model, history, holdout, held_out, details, optimism)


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

    def ordered(term: Any) -> Any:
        return replace(term, basis=basis, coef=term.coef[order])

    return replace(model, expansion=ordered(model.expansion), linked=(*map(ordered, model.linked),))
