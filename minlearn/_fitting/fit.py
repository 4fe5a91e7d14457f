"""A supervised fit from start to end."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._core import Track
from .._core.basis import Basis, penalty_for
from .._core.calibration import calibrate
from .._core.data import Data, map_rows
from .._core.features import Features, moments
from .._core.holdout import capped
from .._core.kernels import Kernel
from .._core.model import Model
from .._core.sample import Sample
from .._core.targets import Centered, Targets
from .._numerics import Array
from .._solvers.problem import Loss, Problem, Solution
from .._solvers.routes import Solved
from . import bandwidth, references, sampling, scaling
from .cross_validation import cross_validate
from .references import References
from .settings import Settings
from .streaming import History


class Fit(NamedTuple):
    """A model, and what was learned on the way to it."""

    model: Model
    references: Array  # in the user's units
    history: History | None
    solution: Solution
    loo: Array | None  # (N, S)
    details: dict[str, Any]  # further fitted attributes


def fit(data: Data, settings: Settings, rng: np.random.Generator, track: Track) -> Fit:
    """Fit one model."""
    rule, seed = settings.references, int(rng.integers(2**32))
    details: dict[str, Any] = {}

    # 1. Sample the rows: a pool to draw references from, and labelled rows to judge choices on.
    pool, sample, count = sampling.draw(data, settings, rng)

    # 2. Learn how to measure the distance between rows.
    features, optimism = scaling.choose(settings, pool, sample, seed, track)
    kernel = settings.kernel

    # 3. Choose the references.
    if rule.size == "cv":
        everything = _problem(data, sample, settings, features, kernel, References.all_of(sample))
        details["cv_results_"] = results = cross_validate(everything, settings, rng, track)
        count = int(results["n_references"][results["mse"].argmin()])
    if settings.use_unlabeled:
        chosen = references.among_unlabeled(data, pool, sample, rule, features, kernel, count, rng)
    else:
        chosen = references.choose(data, pool, rule, features, kernel, count, rng)
    problem = _problem(data, sample, settings, features, kernel, chosen)

    # 4. Choose the kernel's width.
    if settings.find_gamma and settings.use_unlabeled:
        problem = problem.with_gamma(bandwidth.from_spacing(kernel, features(pool.X)))
    elif settings.find_gamma:
        problem = problem.with_gamma(bandwidth.search(problem, settings.alphas, track))
    if rule.automatic and settings.task == "classification" and not settings.use_unlabeled:
        chosen = references.near_boundaries(problem, chosen, rng)
        problem = _problem(data, sample, settings, features, problem.basis.kernel, chosen)

    # 5. Solve, choosing alpha on the held-out rows.
    solved = settings.solve(problem, settings.alphas, track)

    # 6. Turn their errors into intervals or probabilities.
    model, shown = _model(problem, solved, chosen, settings.task, optimism)
    history = None if kernel.precomputed else History.start(pool, problem, solved, optimism)
    loo = _loo(problem, solved.solution, model) if settings.alphas.searched else None
    return Fit(model, shown, history, solved.solution, loo, details | (solved.details or {}))


def _problem(
    data: Data,
    sample: Sample,
    settings: Settings,
    features: Features,
    kernel: Kernel,
    chosen: References,
) -> Problem:
    """Set up the least-squares problem on these references."""
    mean, spread = moments(sample.Y, capped(sample.row_weights))
    unit = np.ones(len(mean))
    if settings.task == "regression" and settings.scaling is not None:
        unit = np.where(spread > 0, spread, 1.0)
    targets: Targets = Centered(mean if settings.intercept else np.zeros_like(mean))
    if settings.outputs is not None:
        targets = settings.outputs.targets(sample, chosen.Y, unit)
    Z = features(chosen.X)
    points = np.asarray(chosen.rows) if kernel.precomputed else Z
    penalty = penalty_for(kernel, settings.intercept, Z, points)
    basis = Basis(features, kernel, points, settings.intercept, penalty)
    loss = Loss(targets, unit, settings.count_mistakes)
    return Problem(data, sample, basis, Z, loss, chosen.exact)


def _model(
    problem: Problem, solved: Solved, chosen: References, task: str, optimism: float
) -> tuple[Model, Array]:
    """Return the calibrated model, and its references as the user sees them."""
    basis, solution, targets = solved.basis, solved.solution, problem.loss.targets
    # Undo the sample's shuffle, so that the references stand in the user's order.
    order = np.argsort(problem.sample.first) if chosen.exact else np.arange(len(chosen.X))
    basis, coef = replace(basis, points=basis.points[order]), solution.coef[order]
    calibration = calibrate(solution.holdout, solution.held_out, targets, task, optimism)
    model = Model(basis, targets, float(solution.alpha), coef, solution.intercept, calibration)
    return model, basis.points if basis.kernel.precomputed else chosen.X[order]


def _loo(problem: Problem, solution: Solution, model: Model) -> Array | None:
    """Return the held-out prediction for each row of the data, if every row has one."""
    sample, cases = problem.sample, solution.holdout.cases
    complete = sample.whole and len(cases.rows) == len(sample.rows)
    if not complete or not np.isfinite(solution.held_out).all():
        return None
    loo = np.empty((len(problem.data), sample.Y.shape[1]))
    loo[cases.rows] = model.targets.decode(solution.held_out)[cases.place]
    if len(unweighted := np.setdiff1d(np.arange(len(loo)), sample.rows)):
        loo[unweighted] = map_rows(model.predict, problem.data[unweighted].X)
    return loo
