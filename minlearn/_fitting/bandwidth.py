"""Choosing a kernel's ``gamma``."""

from dataclasses import replace

import numpy as np

from .._core import Track, limits
from .._core.features import moments
from .._core.holdout import capped
from .._core.kernels import Kernel, Radial
from .._numerics import Array, neighbors
from .._numerics.distances import SQUARES
from .._solvers.problem import Problem
from .._solvers.routes import holdout_for, solver_for
from .._solvers.tuning import Alphas, Choice, Search, choose_alpha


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


def search(problem: Problem, alphas: Alphas, track: Track) -> float:
    """Search in factors of 4 around the typical width, judging each at its own best ``alpha``."""
    sample, n_references, loss = problem.sample, len(problem.Z), problem.loss
    if problem.exact or n_references > limits.MOST_CLUSTERS:
        small = problem.on(sample.last(limits.GAMMA_ROWS))
    else:  # as many rows as cost what that exact solve would
        affordable = int(limits.GAMMA_ROWS**3 / 3 / n_references**2)
        small = problem.on(sample.last(max(2 * n_references, affordable)), exact=False)
    basis, holdout = problem.basis, holdout_for(small, searching=True)
    typical = _typical(basis.kernel, basis.features(sample.X), capped(sample.weights))

    def attempt(x: float) -> tuple[float, Choice]:
        best = None if loss.mistakes else widths.result and widths.result.solution
        solver = solver_for(small.with_gamma(typical * 4**x))
        choice = choose_alpha(solver, holdout, loss, replace(alphas, start=best and best.alpha))
        return choice.loss, choice

    widths: Search[Choice] = Search(attempt)
    for x in track((0, 1, -1, 2, 3), "Choosing gamma"):
        widths.visit(x)
    if max(widths.losses.values()) < 1.2 * widths.loss:  # no slope to follow: look for fine detail
        for x in (4, 5, 6):
            widths.visit(x)
    widths.widen(1.0, -6, 10)
    return typical * 4**widths.best


def from_spacing(kernel: Kernel, Z: Array) -> float:
    """Choose a width without labels, for when they are too few to tell.

    The kernel must bend within the reach of the graph, and still span the gaps between rows. So
    its length is the geometric mean of the distance between random rows, and between neighbours.
    """
    Z = Z[: limits.GRAPH_SEARCH_ROWS]
    typical = _typical(kernel, Z, np.ones(len(Z)))
    near = neighbors.nearest_neighbors(Z, min(10, len(Z) - 1))[1]
    if not isinstance(kernel, Radial) or not near.any():
        return typical
    narrowing = np.sqrt(2 * (Z - Z[0]).var(axis=0).sum()) / near.mean()
    return typical * max(narrowing, 1) ** (kernel.power / 2)
