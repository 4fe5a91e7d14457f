"""A supervised fit from start to end."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._core import Track, limits
from .._core.basis import Basis, penalty_for
from .._core.data import Data
from .._core.features import moments
from .._core.holdout import Holdout, capped
from .._core.kernels import Learned
from .._core.model import Model
from .._core.sample import Sample
from .._core.targets import Centered, Targets
from .._numerics import Array, threads
from .._solvers.problem import Loss, Problem
from . import bandwidth, calibration, dependence, many_rows, metric_learning, references, sampling
from .cross_validation import cross_validate
from .draft import Draft
from .logistic import with_log_odds
from .metric_learning import Metric
from .references import References
from .settings import Settings
from .streaming import History
from .typos import without_typos


class Fit(NamedTuple):
    """A model, and what was learned on the way to it."""

    model: Model
    references: Array  # rows of X, or their numbers for precomputed input
    history: History | None
    holdout: Holdout
    held_out: Array  # the scores of the holdout's cases
    details: dict[str, Any]  # further fitted attributes


def fit(data: Data, settings: Settings, rng: np.random.Generator, track: Track) -> list[Fit]:
    """Fit one model; or, with `alpha_per_target`, one for each target on the same basis."""
    rule, alphas, seed = settings.references, settings.alphas, int(rng.integers(2**32))
    details: dict[str, Any] = {}
    fits = []

    # 1. Sample the rows: a pool to draw references from, and labelled rows to judge choices on.
    pool, sample, count = sampling.draw(data, settings, rng)
    if settings.may_drop_typos and (cleaned := without_typos(data, sample)):
        data, (pool, sample, count) = cleaned, sampling.draw(cleaned, settings, rng)
    flexible = alphas.searched or 3 * count > len(sample)  # enough to learn rows by heart
    with threads.one_blas_thread():
        sample = dependence.mark(sample, data.n_classes, flexible, alphas.searched)

    # 2. Learn how to measure the distance between rows, and whether to warp the target.
    metric = metric_learning.learn(settings, pool, sample, seed, track)
    if metric.warp is not None:
        data, sample = replace(data, warp=metric.warp), replace(sample, Y=metric.warp(sample.Y))
    alphas = alphas.around(metric.alpha)

    # 3. Choose the references, and the kernel's width.
    if rule.size == "cv":
        everything = _problem(data, sample, settings, metric, References.all_of(sample))
        details["cv_results_"] = results = cross_validate(everything, settings, rng, track)
        count = int(results["n_references"][results["mse"].argmin()])
    source, rare = sample, sampling.rare(sample)
    if settings.use_unlabeled:
        source, rare = references.with_unlabeled(pool, sample, rule, count), rare[:0]
    chosen = references.choose(data, source, rare, rule, metric, count, rng)
    problem = _problem(data, sample, settings, metric, chosen)
    if settings.find_gamma:
        problem, optimism = bandwidth.choose(problem, pool, settings, track)
        metric = metric._replace(kernel=problem.basis.kernel, optimism=metric.optimism * optimism)

    # 4. On many rows, add columns to the references, or move those to where classes meet.
    learned = settings.may_go_local and isinstance(metric.kernel, Learned)
    if local := learned and len(sample) > limits.EXACT_ROWS:
        problem, alphas = many_rows.global_stage(problem, alphas)
    elif rule.automatic and data.n_classes and not settings.use_unlabeled:
        chosen = references.near_boundaries(problem, chosen, rare, rng)
        problem = _problem(data, sample, settings, metric, chosen)

    # 5. Solve, choosing alpha on the held-out rows; refine; and calibrate on those rows' errors.
    for part in problem.by_target() if settings.alpha_per_target else [problem]:
        with threads.one_blas_thread(local):
            solved = settings.solve(part, alphas, track)
            draft = Draft.of(part, solved)
            if settings.may_fit_odds and data.n_classes == 2:
                draft = with_log_odds(draft, track)
            if local:
                draft = many_rows.corrected(draft, metric.alpha, seed, track)
            model = calibration.finish(draft, settings, metric.warp, metric.optimism)
        history = History.start(pool, draft, solved.equations, metric.optimism, settings)
        (model, shown), details = _in_given_order(model, chosen), {**details, **solved.details}
        fits.append(Fit(model, shown, history, draft.solution.holdout, draft.scores, details))
    return fits


def _problem(
    data: Data, sample: Sample, settings: Settings, metric: Metric, chosen: References
) -> Problem:
    """Set up the least-squares problem on these references."""
    mean, spread = moments(sample.Y, capped(sample.row_weights))
    unit, regression = np.ones(len(mean)), settings.task == "regression"
    if regression and settings.scaling is not None:
        unit = np.where(spread > 0, spread, 1.0)
    targets: Targets = Centered(mean if settings.intercept else np.zeros_like(mean))
    if settings.outputs is not None:
        targets = settings.outputs.targets(sample, chosen.Y, unit)
    Z, kernel = metric.features(chosen.X), metric.kernel
    points = np.asarray(chosen.rows) if kernel.precomputed else Z
    penalty = penalty_for(kernel, settings.intercept, Z, points)
    basis = Basis(metric.features, kernel, points, settings.intercept, penalty)
    independent = sample.groups is None and not sample.replicates
    few = independent and 3 < len(sample) <= limits.LIKELIHOOD_ROWS
    likelihood = few and settings.may_use_likelihood
    loss = Loss(targets, unit, regression, settings.count_mistakes, likelihood)
    return Problem(data, sample, basis, Z, loss, chosen.exact)


def _in_given_order(model: Model, chosen: References) -> tuple[Model, Array]:
    """Return the model and its references, unshuffled if they are the whole sample."""
    basis, X = model.basis, chosen.X
    if chosen.exact:
        order = np.argsort(np.asarray(chosen.rows))
        basis, X = replace(basis, points=basis.points[order]), X[order]
        model = replace(model, basis=basis, coef=model.coef[order])
    return model, basis.points if basis.kernel.precomputed else X
