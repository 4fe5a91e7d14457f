"""Choosing a kernel's ``gamma``."""

from dataclasses import replace

import numpy as np

from .._core import limits
from .._core.features import moments
from .._core.holdout import capped
from .._core.kernels import Kernel, Radial
from .._numerics import Array, linalg, neighbors, splines
from .._numerics.distances import SQUARES, distance_matrix
from .._progress import showing_progress, track
from .._solvers.problem import Problem, Solution
from .._solvers.routes import holdout_for, solver_for
from .._solvers.tuning import Alphas, Search, choose_alpha
from .plan import Plan

_MOST_STRETCHED = 10  # features; more are left to the learned scaling and its prior


def _typical(kernel: Kernel, Z: Array, weights: Array) -> float:
    """Return the ``gamma`` at which the kernel's argument is about 1 for two random rows."""
    mean, deviation = moments(Z, weights)
    if not isinstance(kernel, Radial):
        size = np.sum(deviation**2 + mean**2)
    elif kernel.norm == SQUARES:
        size = (2 * np.sum(deviation**2)) ** (kernel.power / 2)
    else:
        size = np.sum(deviation) ** kernel.power
    return 1 / float(size) if size > 1e-300 else 1.0


def choose(problem: Problem, plan: Plan) -> tuple[Problem, float]:
    """Return the problem at the best width, and how many weights that has set besides."""
    kernel, features, settings = problem.basis.kernel, problem.basis.features, plan.settings
    if plan.route == "graph":
        return problem.with_gamma(_from_spacing(kernel, features(plan.pool.X))), 0
    gamma, solution = _search(problem, settings.alphas)
    problem, (n, d) = problem.with_gamma(gamma), problem.Z.shape
    free = plan.scaling in ("robust", "learned") and kernel.norm == SQUARES
    few = problem.exact and plan.by_likelihood and 1 < d <= min(n / 3, _MOST_STRETCHED)
    if not (solution and free and few):
        return problem, 0
    weight = features.weight * _stretches(problem, solution.alpha)
    basis = replace(problem.basis, features=replace(features, weight=weight, scaling="learned"))
    return replace(problem, basis=basis).with_references(problem.sample, np.arange(n)), d / 2


def _stretches(problem: Problem, alpha: float) -> Array:
    """Give each feature a width of its own, by the likelihood under this very kernel.

    The learned distance is rough, and misjudges how slowly a smooth function changes along a
    feature. On a few rows without noise, as in a surrogate model, that is what matters most.
    """
    from scipy.optimize import minimize

    kernel, Z, sample, unit = problem.basis.kernel, problem.Z, problem.sample, problem.loss.unit
    assert isinstance(kernel, Radial)
    T, weights = sample.mean(problem.loss.targets.encode) / unit, capped(sample.weights)
    squares, n = (Z[:, None] - Z) ** 2, len(Z)

    def cost(x: Array) -> tuple[float, Array]:
        stretches, spread = np.exp(x[1:]), x[1:] - x[1:].mean()
        V, ridge = Z * stretches, np.exp(x[0]) * weights.mean() / weights
        P = kernel.matrix(V, V)
        if (spline := splines.solve(P, ridge, T, keep_inverse=True)) is None:
            return 1e10, x
        coef, _, _, log_determinant = spline
        misfits = np.abs(np.sum(coef * T, axis=0)) + 1e-12
        M = linalg.mirror(P) - (n - 1) * linalg.matmul(coef / misfits, coef.T) / len(misfits)
        r = distance_matrix(V, V)
        slopes = np.einsum("ij,ijf->f", M * kernel.slope(r) / (r + 1e-300), squares) * stretches**2
        value = (n - 1) * np.log(misfits).mean() + log_determinant
        return value + np.sum(spread**2), np.r_[np.sum(M.diagonal() * ridge), slopes + 2 * spread]

    start = np.r_[np.log(alpha / weights.mean()).clip(-16, 4), np.zeros(Z.shape[1])]
    bounds = [(-18, 5)] + [(-3, 3)] * Z.shape[1]  # below e⁻¹⁸, rounding would steer
    return np.exp(minimize(cost, start, jac=True, bounds=bounds, tol=1e-6).x[1:])


def _search(problem: Problem, alphas: Alphas) -> tuple[float, Solution | None]:
    """Search in factors of 4 around the typical width, judging each at its own best ``alpha``."""
    sample, n_references, loss = problem.sample, len(problem.Z), problem.loss
    if problem.exact or n_references > limits.MOST_CLUSTERS:
        small = problem.on(sample.last(limits.GAMMA_ROWS))
    else:  # as many rows as cost what that exact solve would
        affordable = int(limits.GAMMA_ROWS**3 / 3 / n_references**2)
        small = problem.on(sample.last(max(2 * n_references, affordable)), exact=False)
    basis, holdout = problem.basis, holdout_for(small, searching=True)
    typical = _typical(basis.kernel, basis.features(sample.X), capped(sample.weights))

    @showing_progress(False)
    def attempt(x: float) -> tuple[float, Solution | None]:
        # Small problems are cheap, and have false optima, so each width starts afresh.
        afresh = len(small.sample) <= limits.GRID_ROWS
        best = None if afresh else widths.result
        solver = solver_for(small.with_gamma(typical * 4**x))
        choice = choose_alpha(solver, holdout, loss, replace(alphas, start=best and best.alpha))
        return choice.loss, choice.result

    widths: Search[Solution] = Search(attempt)
    for x in track((0, 1, -1, 2, 3), "Choosing gamma"):
        widths.visit(x)
    if max(widths.losses.values()) < 1.2 * widths.loss:  # no slope to follow: look for fine detail
        for x in (4, 5, 6):
            widths.visit(x)
    widths.widen(1.0, -6, 10)
    return typical * 4**widths.best, widths.result


def _from_spacing(kernel: Kernel, Z: Array) -> float:
    """Choose a width without labels, for when they are too few to tell.

    The kernel must bend within the reach of the graph, and still span the gaps between rows. So
    its length is the geometric mean of the distance between random rows, and between neighbours.
    """
    Z = Z[: limits.GRAPH_SEARCH_ROWS]
    typical = _typical(kernel, Z, np.ones(len(Z)))
    near = neighbors.nearest_neighbors(Z, min(10, max(len(Z) // 4, 1), len(Z) - 1))[1]
    if not isinstance(kernel, Radial) or not near.any():
        return typical
    narrowing = neighbors.typical_distance(Z) / near.mean()
    return typical * max(narrowing, 1) ** (kernel.power / 2)
