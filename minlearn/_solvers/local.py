"""Exact solves in the leaves of a forest, on what a global fit has left.

Leaves are independent, so the cost is linear in the rows, and what a row is predicted when its
group is left out stays in closed form. The rows here are a `Sample` of features and residuals.
"""

import numpy as np

from .._core.holdout import Holdout
from .._core.kernels import Learned
from .._core.sample import Sample
from .._core.terms import Leaves
from .._numerics import Array, splines, threads
from .._numerics.forest import Forest, closeness
from .._numerics.memory import spans
from .._progress import track
from .exact import Exact

_LEAVES_A_STEP = 128  # between reports of progress
_UNSOLVED = 1e-300  # the weight of a leaf that has no answer


def subset(rows: Sample, at: Array) -> Sample:
    """Return these of the unmerged rows, at a cost that does not grow with the others."""
    groups = None if rows.groups is None else rows.groups[at]
    return Sample.unmerged(rows.X.take(at, axis=0), rows.Y[at], rows.row_weights[at], groups)


def _spline(K: Array, rows: Sample, at: Array, alpha: float) -> tuple[Array, Array, Array] | None:
    """Return one leaf's coefficients, intercept and held-out answers."""
    if rows.groups is None:
        spline = splines.solve(K, alpha / rows.row_weights[at], Y := rows.Y[at])
        return spline and (spline.coef, spline.intercept, Y - spline.coef / spline.pivots)
    part = subset(rows, at)
    holdout = Holdout(part, part.place, part.weights, part.groups)
    solution = Exact(K, part, spline=True).solve(alpha, holdout, last=True)
    return solution and (solution.coef, solution.intercept, solution.held_out)


def leaves(rows: Sample, kernel: Learned, alpha: float, forest: Forest) -> tuple[Leaves, Array]:
    """Solve each leaf. Return them, and each row's answer without its group."""
    n_leaves, width, members = len(forest.edges) - 1, rows.Y.shape[1], forest.members
    coef, intercepts = np.zeros((len(members), width)), np.zeros((n_leaves, width))
    held_out, weights = np.zeros_like(coef), np.full(len(coef), _UNSOLVED)
    nugget = 0.1 * alpha / float(np.median(rows.weights))  # keeps a coincident row's weight finite
    all_groups = rows.place if rows.groups is None else rows.groups

    def solve(leaf: int) -> None:
        """A leaf that cannot be solved keeps its zeros, which leaves the global fit as it is."""
        at, span = forest.rows(leaf), slice(*forest.edges[leaf : leaf + 2])
        Z, groups = rows.X.take(at, axis=0), all_groups[at]
        if groups.min() == groups.max():
            return
        K = kernel.matrix(Z, Z, lower=True)
        surrounded = closeness(K, nugget, groups)
        fitted = _spline(K, rows, at, alpha)
        if fitted is not None and np.isfinite(fitted[-1]).all():
            (coef[span], intercepts[leaf], held_out[span]), weights[span] = fitted, surrounded

    for step in track(spans(n_leaves, _LEAVES_A_STEP), "Solving the leaves"):
        threads.each(solve, range(step.start, step.stop))
    sums = np.column_stack([np.bincount(members, weights * answers) for answers in held_out.T])
    blended = sums / np.bincount(members, weights)[:, None]
    return Leaves(kernel, forest, rows.X, coef, intercepts, nugget), blended
