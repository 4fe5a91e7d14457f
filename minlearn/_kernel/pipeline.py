"""The fit that explicit settings ask for, as the papers describe it.

`fit_kernel` is the whole of it. The automatic pipeline calls the same three steps, with stages of
its own between them.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._data import encoding, limits
from .._data.data import Data
from .._data.features import UNCHANGED, Features, moments
from .._data.folds import capped
from .._data.ranges import ColumnRanges
from .._data.sample import Sample, distinct
from .._model.basis import Basis, Kernel
from .._model.calibration import calibrate
from .._model.links import Link
from .._model.model import Model
from .._model.terms import Stage, WeightedTerm
from .._model.training import NeighborIndex, TrainingRows
from .._numerics import Array
from . import bandwidth, references
from .cross_validation import cross_validate
from .design import Design
from .expansion import KernelExpansion
from .multilateration import located
from .problem import RidgeProblem, check_matrices, decoded
from .routes import as_in_the_paper
from .settings import Settings, TrainingSet
from .targets import CenteredTargets, Targets
from .tuning import Alphas


class KernelFit(NamedTuple):
    """The kernel expansion, and what was chosen on the way to it."""

    stage: Stage
    problem: RidgeProblem
    alphas: list[float]  # one, or one for each target
    neighbors: NeighborIndex
    noise: float  # in the units of their distance
    attributes: dict[str, Any]  # further fitted ones


class FitResult(NamedTuple):
    """A model, and what its estimator shows of the fit."""

    model: Model
    kernel: KernelFit
    sample: Sample
    oof: Array  # the scores of its rows
    for_every_row: "partial[FitResult] | None" = None  # fits again, if only some were held out


def fit_kernel(data: Data, settings: Settings, rng: np.random.Generator) -> FitResult:
    """Fit an MLM, RLS, k-means + RLS or Laplacian RLS on the distance or kernel that is given."""
    kernel = settings.kernel
    assert kernel is not None
    rows = TrainingSet.draw(data, settings, rng)
    features = UNCHANGED
    if not kernel.precomputed:
        features = encoding.encode(rows.pool, settings.kinds, settings.scaling)
    problem, attributes = set_up(rows, settings, features, kernel, rng)
    fitted = solve(rows, settings, problem, settings.alphas, attributes)
    return finish(rows, settings, fitted, fitted.stage, settings.link)


def set_up(
    rows: TrainingSet, settings: Settings, features: Features, kernel: Kernel,
    rng: np.random.Generator,
) -> tuple[RidgeProblem, dict[str, Any]]:  # fmt: skip
    """Choose the references, the targets' encoding and the kernel's width."""
    rule = settings.references
    pool = rows.pool
    basis = Basis(features, kernel, None)
    count = rows.n_references
    attributes: dict[str, Any] = {}
    can_be_exact = pool.is_full_data and rule.method != "given" and not settings.graph
    copies = 1 + settings.alphas.searched if can_be_exact and count == len(pool) else 4
    check_matrices(count, 8 if settings.graph else copies)
    if rule.size == "cv":
        results = cross_validate(_problem(rows, settings, basis, pool, can_be_exact), settings, rng)
        count = int(results["n_references"][results["mse"].argmin()])
        attributes["cv_results_"] = results

    references.check_count(rule, len(pool))
    exact = can_be_exact and count == len(pool)
    if exact:
        chosen = pool
    elif settings.graph:
        chosen = references.choose_for_graph(rule, count, basis, rows.data, pool, rows.sample, rng)
    else:
        chosen = references.choose(rule, count, basis, rows.data, pool, rng)
    problem = _problem(rows, settings, basis, chosen, exact)

    attributes |= problem.targets.attributes
    if settings.find_gamma and settings.graph:
        problem = problem.with_gamma(bandwidth.from_spacing(kernel, features(pool.X)))
    elif settings.find_gamma:
        problem = problem.with_gamma(bandwidth.search(problem, settings.alphas))
    return problem, attributes


def _problem(
    rows: TrainingSet, settings: Settings, basis: Basis, chosen: Sample, exact: bool
) -> RidgeProblem:
    """Set up the least-squares problem on these references."""
    sample = rows.sample
    is_regression = settings.link.is_regression
    mean, spread = moments(sample.Y, capped(sample.row_weights))
    unit = np.where((spread > 0) & bool(is_regression and settings.scaling), spread, 1.0)
    targets: Targets = CenteredTargets(mean * settings.intercept)
    if settings.outputs:
        targets = settings.outputs.targets(sample, None if exact else chosen.Y[chosen.first], unit)
    basis = basis.on_sample(chosen)
    design = Design.of(basis, chosen.X if basis.rows is None else basis.points, settings.intercept)
    # A kernel whose alpha is free is a Gaussian process, and on a few rows is judged as one.
    is_process = is_regression and not (settings.is_mlm or settings.graph or settings.alphas.values)
    independent = sample.groups is None and not sample.replicates
    by_likelihood = is_process and independent and 3 < len(sample) <= limits.LIKELIHOOD_ROWS
    return RidgeProblem(
        rows.data, sample, chosen, basis, design, targets, unit, exact, settings.count_mistakes,
        by_likelihood,
    )  # fmt: skip


def solve(
    rows: TrainingSet, settings: Settings, problem: RidgeProblem, alphas: Alphas,
    attributes: dict[str, Any],
) -> KernelFit:  # fmt: skip
    """Find the coefficients, and the out-of-fold predictions, at the best of `alphas`."""
    sample = problem.sample
    parts = _by_target(problem) if settings.alpha_per_target else [problem]
    solutions = [settings.solve(part, alphas) for part in parts]

    order = np.argsort(sample.first) if problem.exact else np.arange(len(problem.references))
    problem = problem.with_references(problem.references[order])  # the user's order, if all
    basis = problem.basis
    route = "graph" if settings.graph else "exact" if problem.exact else "nystroem"
    keeps_sums = not (problem.exact or basis.kernel.precomputed)  # or else it has all the rows
    terms = []
    oof = []
    for j, (part, solution) in enumerate(zip(parts, solutions, strict=True)):
        part = as_in_the_paper(part) if settings.is_mlm and not solution.alpha else part
        if not keeps_sums:  # nor the preconditioner, which is as large
            solution = solution._replace(design=None, sums=None)
        term = KernelExpansion(
            basis, solution.coef[order], solution.intercept, part.targets.center, route,
            float(solution.alpha), solution.design or part.design, solution.sums,
        )  # fmt: skip
        terms.append(WeightedTerm(located(term, part.targets), np.ones(len(part.unit)), j))
        oof.append(solution.plan.by_row(decoded(part.targets, solution.oof), sample))

    neighbors = NeighborIndex.of(basis, problem.references)
    if settings.references.method == "centers":  # centres are no rows, so some rows stand in
        neighbors = NeighborIndex.of(basis, rows.pool.last(limits.MOST_REFERENCES))
    attributes = attributes | (solutions[0].attributes or {})
    chosen = [float(solution.alpha) for solution in solutions]
    stage = Stage(tuple(terms), np.hstack(oof))
    return KernelFit(stage, problem, chosen, neighbors, min(chosen), attributes)


def _by_target(problem: RidgeProblem) -> list[RidgeProblem]:
    """Split a problem into one for each target, unless its columns are all of one target."""
    n_targets = problem.data.y.shape[1]
    if n_targets == 1:
        return [problem]
    return [
        replace(
            problem,
            data=data,
            sample=replace(problem.sample, Y=problem.sample.Y[:, [j]]),
            targets=CenteredTargets(problem.targets.center[[j]]),
            unit=problem.unit[[j]],
        )
        for j, data in enumerate(problem.data.by_target(n_targets))
    ]


def finish(
    rows: TrainingSet, settings: Settings, fitted: KernelFit, stage: Stage, link: Link
) -> FitResult:
    """Make a model of all its terms, and calibrate it."""
    sample = rows.sample
    pool = rows.pool
    basis = fitted.neighbors.basis
    kept = sample if fitted.problem.exact else pool.last(limits.CALIBRATION_ROWS)
    references = fitted.problem.references
    n_needed = max(len(found.points) if (found := t.term.references) else 0 for t in stage.terms)
    if settings.references.method == "centers":  # only a cluster of one row has it for its centre
        n_needed = int(np.sum(distinct(np.r_[pool.X, references.X])[1][len(pool) :] < len(pool)))
    needs_all = n_needed >= len(pool) or basis.kernel.precomputed
    if not n_needed or settings.references.method == "centers":
        references = pool.last(0)
    kept = kept.last(0) if basis.kernel.precomputed else kept
    training = TrainingRows(
        kept,
        kept,
        len(rows.data),
        ColumnRanges.of(pool, settings.kinds),
        fitted.neighbors,
        fitted.noise,
        recalibrate=sample.groups is None,
        n_fitted=len(rows.data),
        is_sampled=not sample.is_full_data,
        is_level=np.isin(settings.kinds, ("category", "code")),
        n_needed=n_needed,
        needs_all=needs_all,
        needed_neighbors=None if needs_all else NeighborIndex.of(basis, references),
    )
    if not needs_all:
        training = replace(training, background=training.disguised(pool))
    model = calibrate(Model(stage.terms, link, training), rows.data, sample, stage.oof)
    return FitResult(model, fitted, sample, stage.oof)
