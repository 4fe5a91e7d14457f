"""A supervised fit from start to end: sample, scale, choose references, tune, solve, calibrate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._numerics import Array, linalg
from .._numerics.kernels import Kernel
from . import Track, references, scaling
from .basis import Basis, penalty_for, require_matrices
from .cross_validation import MakeCoder, cross_validate
from .data import Sample, Table, map_rows
from .model import Model
from .problem import Problem, Solved
from .references import Clusters
from .scaler import Scaler, moments
from .streaming import History
from .targets import Centered
from .tuning import Loss, System, choose_gamma, typical_gamma

MOST_REFERENCES = 4000  # when their number is automatic
_LARGEST_SAMPLE = 250_000
_GAMMA_ROWS = 1500  # the width is chosen on at most so many references


@dataclass(frozen=True)
class Recipe:
    """An estimator's parameters, in the core's terms."""

    task: str  # "regression", "classification" or "multilabel"
    kernel: Kernel
    alpha: float | Sequence[float] | None  # None: search
    scaling: str | None
    n_references: str | int | float = "auto"
    references: str | Array | Clusters = "auto"
    intercept: bool = True
    find_gamma: bool = False
    make_coder: MakeCoder | None = None  # the MLM's; its ``alpha=0`` is the paper's model
    count_mistakes: bool = False

    @property
    def alphas(self) -> Sequence[float] | None:
        """`alpha` as a list to search, or None."""
        return [self.alpha] if isinstance(self.alpha, float) else self.alpha


class Fit(NamedTuple):
    """A model, and what was learned on the way to it."""

    model: Model
    references: Array  # in the user's units
    history: History | None
    loo: Array | None = None  # (N, S)
    transduction: Array | None = None  # (N, S)
    extras: dict[str, Any] | None = None  # further fitted attributes


def fit(table: Table, recipe: Recipe, rng: np.random.Generator, track: Track) -> Fit:
    """Fit a model to a table."""
    seed = int(rng.integers(2**32))
    sample, wanted = draw(table, recipe, rng, MOST_REFERENCES)
    scaler, optimism = scaling.choose(
        recipe.scaling, recipe.kernel, sample, recipe.task, seed, track
    )

    extras = {}
    if recipe.n_references == "cv" and isinstance(recipe.references, str):
        method = recipe.references
        everything = pose(table, sample, recipe, scaler, _all_rows(sample), track)
        alpha = recipe.alpha if isinstance(recipe.alpha, float) else None
        if alpha is None:
            alpha = _solve(everything, recipe)[1].solution.alpha
        assert recipe.make_coder is not None
        everything = _paper(everything) if alpha == 0 else everything
        results = extras["cv_results_"] = cross_validate(
            everything, alpha, method, recipe.make_coder, rng
        )
        wanted = int(results["n_references"][results["mse"].argmin()])

    chosen = pick(table, sample, recipe, scaler, wanted, rng)
    problem = pose(table, sample, recipe, scaler, chosen, track)
    if recipe.find_gamma:
        problem = with_gamma(problem, _find_gamma(problem, recipe.alphas))
    automatic = recipe.n_references == "auto" and str(recipe.references) == "auto"
    if automatic and recipe.task == "classification" and len(sample) > 1.5 * wanted:
        chosen = _near_boundaries(problem, wanted, rng)
        recipe = replace(recipe, kernel=problem.basis.kernel)
        problem = pose(table, sample, recipe, scaler, chosen, track)
    problem, solved = _solve(problem, recipe)
    return conclude(problem, solved, recipe, chosen, optimism)._replace(extras=extras)


def draw(table: Table, recipe: Recipe, rng: np.random.Generator, cap: int) -> tuple[Sample, int]:
    """Draw a sample with rows to spare, and count the references; refuse at once if too many."""
    if isinstance(recipe.references, np.ndarray):
        require_matrices(len(recipe.references), 4)
        return Sample.draw(table, rng, at_least=2000), len(recipe.references)
    wanted = references.count(recipe.n_references, len(table), cap)
    sample = Sample.draw(table, rng, at_least=min(max(2 * wanted, 2000), _LARGEST_SAMPLE))
    if sample.whole:
        wanted = references.count(recipe.n_references, len(sample), cap)
    elif len(sample) < _LARGEST_SAMPLE / 2:  # mostly duplicates, so the table has few more
        wanted = min(wanted, len(sample))
    exact = wanted >= len(sample) and (sample.whole or wanted == len(table))
    require_matrices(wanted, (1 if isinstance(recipe.alpha, float) else 2) if exact else 4)
    return sample, min(wanted, len(sample))


class Chosen(NamedTuple):
    """The references, in the user's units."""

    X: Array
    rows: Array | None = None  # their row numbers, unless they are centres
    Y: Array | None = None  # their targets; None when they are all the rows
    exact: bool = False


def _rows(sample: Sample, places: Array) -> Chosen:
    first = sample.first[places]
    return Chosen(sample.X[places], sample.rows[first], sample.Y[first])


def _all_rows(sample: Sample) -> Chosen:
    return Chosen(sample.X, sample.rows[sample.first], exact=sample.whole)


def pick(
    table: Table,
    sample: Sample,
    recipe: Recipe,
    scaler: Scaler,
    wanted: int,
    rng: np.random.Generator,
) -> Chosen:
    """Choose the references."""
    method = recipe.references
    if isinstance(method, Clusters):
        return Chosen(method.centers(scaler(sample.X), sample, rng))
    if isinstance(method, np.ndarray):
        if method.max() >= len(table):
            raise ValueError(
                f"references holds row number {method.max()}, but X has only {len(table)} rows."
            )
        rising, order = np.unique(method, return_inverse=True)
        X, Y, _ = table[rising].read()
        return Chosen(X[order], method.copy(), Y[order])
    if wanted == len(sample) and sample.whole:
        return _all_rows(sample)
    picks = references.choose(method, wanted, recipe.kernel, scaler(sample.X), sample, rng)
    return _rows(sample, picks)


def _near_boundaries(problem: Problem, wanted: int, rng: np.random.Generator) -> Chosen:
    """Draw references in proportion to a small model's errors, since classes change only there."""
    sample, coder = problem.loss.sample, problem.loss.coder
    pilot = problem.on(sample.last(wanted // 2))  # these rows later judge alpha, so none is drawn
    solution, rest = pilot.solve(None).solution, sample[: len(sample) - wanted // 2]
    guess = coder.decode(pilot.basis.apply(rest.X, solution.coef) + solution.intercept)
    errors = rest.weights * linalg.squared_norms(guess - rest.mean())
    return _rows(rest, np.argsort(rng.exponential(size=len(rest)) / (errors + 1e-300))[:wanted])


def pose(
    table: Table, sample: Sample, recipe: Recipe, scaler: Scaler, chosen: Chosen, track: Track
) -> Problem:
    """Set up the least-squares problem on these references."""
    mean, spread = moments(sample.Y, sample.row_weights)
    unit = np.ones(len(mean))
    if recipe.task == "regression" and recipe.scaling is not None:
        unit = np.where(spread > 0, spread, 1.0)
    if recipe.make_coder is None:
        coder: Any = Centered(mean * recipe.intercept)
    else:
        coder = recipe.make_coder(sample, chosen.Y, unit)
    classes = recipe.task == "classification"
    loss = Loss(sample, coder, unit, classes, classes and recipe.count_mistakes)
    blank = Basis(scaler, recipe.kernel, np.empty(0), recipe.intercept, "ridge")
    problem = Problem(blank, np.empty(0), table, loss, chosen.exact, track)
    problem = problem.with_references(chosen.X, chosen.rows)
    if recipe.make_coder is not None and recipe.alpha == 0:
        return _paper(problem)
    penalty = penalty_for(recipe.kernel, recipe.intercept, problem.Z, problem.basis.points)
    return replace(problem, basis=replace(problem.basis, penalty=penalty))


def _paper(problem: Problem) -> Problem:
    """Return Eq. 3 of the MLM paper, which has no intercept and no constraint."""
    return replace(problem, basis=replace(problem.basis, intercept=False, penalty="ridge"))


def with_gamma(problem: Problem, gamma: float) -> Problem:
    """Return the problem at another width."""
    kernel = replace(problem.basis.kernel, gamma=gamma)
    return replace(problem, basis=replace(problem.basis, kernel=kernel))


def _find_gamma(problem: Problem, alphas: Sequence[float] | None) -> float:
    """Choose the width, on fewer rows if the whole problem is too dear to solve dozens of times."""
    sample, n_references = problem.loss.sample, len(problem.Z)
    if problem.exact or n_references > references.MOST_CLUSTERS:
        small = problem.on(sample.last(_GAMMA_ROWS))
    else:
        small = problem.on(sample.last(max(2 * n_references, int(1e9 / n_references**2))), False)

    def system_for(gamma: float) -> System:
        return with_gamma(small, gamma).search_system()

    typical = typical_gamma(problem.basis.kernel, problem.basis.scaler(sample.X), sample.weights)
    return choose_gamma(system_for, typical, small.loss, alphas, problem.track)


def _solve(problem: Problem, recipe: Recipe) -> tuple[Problem, Solved]:
    alphas = recipe.alpha
    if recipe.make_coder is None or not isinstance(alphas, Sequence) or 0 not in alphas:
        return problem, problem.solve(alphas)
    options = [(_paper(problem), [0.0]), (problem, [alpha for alpha in alphas if alpha])]
    results = [(option, option.solve(values)) for option, values in options if values]
    return min(results, key=lambda result: problem.loss(result[1].solution))


def conclude(
    problem: Problem, solved: Solved, recipe: Recipe, chosen: Chosen, optimism: float
) -> Fit:
    """Calibrate a solution, and package it."""
    basis, sample, coder = problem.basis, problem.loss.sample, problem.loss.coder
    solution, held, system = solved
    history = None
    if not basis.kernel.precomputed:
        history = History.start(
            sample, len(problem.table), None if chosen.exact else system, optimism
        )
    shown = chosen.rows if basis.kernel.precomputed else chosen.X
    assert shown is not None
    if chosen.exact:  # undo the shuffle, so that the references stand in the user's order
        order = np.argsort(sample.first)
        basis, shown = replace(basis, points=basis.points[order]), shown[order]
        solution = solution._replace(coef=solution.coef[order])
    model = Model.calibrated(basis, coder, solution, held, recipe.task, optimism)

    loo = None
    complete = sample.whole and len(held) == len(sample) and np.isfinite(solution.held_out).all()
    if complete and not isinstance(recipe.alpha, float):
        loo = np.empty((len(problem.table), sample.Y.shape[1]))
        loo[sample.rows] = coder.decode(solution.held_out)[sample.twin]
        if len(unweighted := np.setdiff1d(np.arange(len(loo)), sample.rows)):
            loo[unweighted] = map_rows(model.predict, problem.table[unweighted].X)
    return Fit(model, shown, history, loo)
