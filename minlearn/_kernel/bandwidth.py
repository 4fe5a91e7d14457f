"""Choosing a kernel's ``gamma``."""

from dataclasses import replace

import numpy as np

from .._data import limits
from .._data.features import moments
from .._data.folds import capped
from .._model.basis import Kernel
from .._numerics import Array, neighbors
from .._numerics.distances import SQUARES
from .._progress import showing_progress, track
from .exact import ExactSolver
from .nystroem import NystroemSolver
from .problem import RidgeProblem, Solution
from .routes import plan_for
from .tuning import Alphas, Search, choose_alpha

_ROWS = 1500  # the search solves dozens of times


def _typical(kernel: Kernel, Z: Array, weights: Array) -> float:
    """Return the ``gamma`` at which the kernel's argument is about 1 for two random rows."""
    mean, deviation = moments(Z, weights)
    if kernel.norm is None:
        size = np.sum(deviation**2 + mean**2)
    elif kernel.norm == SQUARES:
        size = (2 * np.sum(deviation**2)) ** (kernel.power / 2)
    else:
        size = np.sum(deviation) ** kernel.power
    return 1 / float(size) if size > 1e-300 else 1.0


def search(problem: RidgeProblem, alphas: Alphas) -> float:
    """Search in factors of 4 around the typical width, judging each at its own best ``alpha``."""
    sample = problem.sample
    n_references = len(problem.references)
    if problem.exact or n_references > limits.MOST_CLUSTERS:
        small = problem.on(sample.last(_ROWS))
    else:  # as many rows as cost what that exact solve would
        affordable = int(_ROWS**3 / 3 / n_references**2)
        small = problem.on(sample.last(max(2 * n_references, affordable)), exact=False)
    plan = plan_for(small, searching=True)
    basis = problem.basis
    typical = _typical(basis.kernel, basis.features(sample.X), capped(sample.weights))

    @showing_progress(False)
    def attempt(x: float) -> tuple[float, Solution | None]:
        # Small problems are cheap, and have false optima, so each width starts afresh.
        best = None if len(small.sample) <= limits.GRID_ROWS else widths.result
        guided = replace(alphas, start=best and best.alpha)
        trial = small.with_gamma(typical * 4**x)
        solver = (ExactSolver if small.exact else NystroemSolver).of(trial)
        found = choose_alpha(solver, plan, problem.score, guided)
        return found.loss, found.result

    widths: Search[Solution] = Search(attempt)
    for x in track((0, 1, -1, 2, 3), "Choosing gamma"):
        widths.visit(x)
    if max(widths.losses.values()) < 1.2 * widths.loss:  # no slope to follow: look for fine detail
        for x in (4, 5, 6):
            widths.visit(x)
    widths.widen(1.0, -6, 10)
    return typical * 4**widths.best


def from_spacing(kernel: Kernel, Z: Array) -> float:
    """Choose a width without labels, for when they are too few to tell.

    The kernel must bend within the reach of the graph, and still span the space between rows. So
    its length is the geometric mean of the distance between random rows, and between neighbours.
    """
    Z = Z[: limits.GRAPH_SEARCH_ROWS]
    typical = _typical(kernel, Z, np.ones(len(Z)))
    near = neighbors.nearest_neighbors(Z, min(10, max(len(Z) // 4, 1), len(Z) - 1))[1]
    narrowing = neighbors.typical_distance(Z) / near.mean() if near.any() else 1
    return typical * max(narrowing, 1) ** (kernel.power / 2)
