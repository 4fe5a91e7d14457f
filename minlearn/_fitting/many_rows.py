"""The default MLM past a few thousand rows: a small global fit, and corrections to it.

More references cost their square, and still lose the fine detail. So the global fit has few, and
its residuals are fitted by local solves, which are kept only if they help on held-out rows.
"""

from dataclasses import replace

import numpy as np

from .._core import limits
from .._core.data import map_rows
from .._core.holdout import Holdout, capped
from .._core.kernels import Learned
from .._core.model import Model
from .._core.sample import Kept, Sample
from .._core.terms import coordinates
from .._numerics import Array, splines, threads
from .._numerics.forest import Forest
from .._numerics.memory import require, spans
from .._progress import showing_progress
from .._solvers import local
from .._solvers.problem import Problem
from .._solvers.tuning import Alphas
from .likelihood import Block, Prior, Weights, maximize

_LEAST_GAIN = 0.002  # of the squared error; a correction that gains less is not worth its size
_PASSED_ON = 0.3  # of a row's influence on the global fit; test rows put it between 0.15 and 0.35
_ACTIVE = 0.04  # of the squared error; leaves whose answers are smaller pass on less, in proportion
_LEARNING_LEAVES = 6  # for the residuals' distance; twice as many for labels
# At each step of learning it, the least factor by which the leaves' predictions may be shrunk.
# Without that at first, the quickest gain is to call everything noise, and nothing more is found.
_LEAST_SHARES = 0.25, 0.25, 0.4, 0.6, 0.8, 1.0, 1.0, 1.0
# With fewer, the residuals look like noise to the learner, and the leaves keep the global distance.
_ROWS_PER_REFERENCE = 4


def global_alphas(problem: Problem, alphas: Alphas) -> Alphas:
    """Set the global fit's ``alpha``. It is searched for only if it must cover groups' effects."""
    assert alphas.start
    alpha = _unexplained(problem, alphas.start)
    return Alphas((alpha,)) if problem.sample.groups is None else alphas.around(alpha)


def _unexplained(problem: Problem, noise: float) -> float:
    """Return the noise plus the variance that the references miss, which to their fit is noise too.

    They miss nothing of themselves; and of another row, what they typically miss of each other.
    """
    Z, unit = problem.Z, float(capped(problem.sample.weights).mean())
    K = problem.basis.kernel.matrix(Z, Z, lower=True)
    spline = splines.solve(K, np.full(len(Z), noise / unit), np.zeros((len(Z), 1)))
    missed = 0.0 if spline is None else unit / float(np.median(spline.pivots)) - noise
    return noise + (1 - len(Z) / len(problem.sample)) * missed


def corrected(
    model: Model, held_out: Array, holdout: Holdout, problem: Problem, noise: float | None,
    seed: int,
) -> tuple[Model, Array]:  # fmt: skip
    """Fit the global stage's residuals, and correct its held-out scores to match.

    `noise` is the ``alpha`` that was learned with the global distance.
    """
    everything, response = Holdout.of(problem.sample), model.family.response
    kernel, unit, cases = problem.basis.kernel, problem.loss.unit, everything.cases
    assert isinstance(kernel, Learned) and noise
    size = 3 * kernel.weights.shape[1] + 4 * limits.TREES * len(unit)
    require(len(cases) * size, "Fitting locally", "Set n_references, to fit only globally.")
    Z = map_rows(problem.basis.features, cases.X)
    fitted = np.vstack(threads.each(lambda at: model.expansion(Z[at], Z[at]), spans(len(Z), 1024)))
    residuals, weights = cases.mean(response) - fitted, capped(cases.weights)
    rows = Sample.unmerged(Z, residuals, weights, everything.groups)
    held = everything.holding(holdout.first_rows)
    misses = np.nan_to_num(holdout.cases.mean(response) - held_out)

    def product(a: Array, b: Array) -> float:
        return float(np.einsum("i,ij,ij->", holdout.weights, a / unit, b / unit))

    alpha, n_leaves = noise, _LEARNING_LEAVES * (1 if model.family.regression else 2)
    if len(problem.sample) > _ROWS_PER_REFERENCE * len(problem.Z):
        kernel, alpha = _local_distance(replace(rows, Y=rows.Y / unit), kernel, n_leaves, seed)
    forest = Forest.grow(coordinates(Z, kernel), limits.TREES, limits.LEAF_ROWS, seed)
    leaves, change = local.leaves(rows, kernel, alpha, forest)
    step, before = change[held], product(misses, misses)
    # Each row influences the global fit, and the residuals around it show that, reversed. The
    # leaves pass some of it on, which a new row would not suffer; but little, if they do little.
    if rows.groups is None and before:
        activity = min(product(step, step) / before / _ACTIVE, 1.0)
        step += _PASSED_ON * activity * (misses - residuals[held])
    share = np.clip(product(misses, step) / (product(step, step) or 1.0), 0, 1)
    left = misses - share * step
    if product(left, left) >= (1 - _LEAST_GAIN) * before:
        return model, held_out
    leaves = replace(leaves, coef=share * leaves.coef, intercepts=share * leaves.intercepts)
    model = replace(model, corrections=(leaves,), kept=Kept(None, cases.place, cases.rows))
    return model, held_out + share * step


@showing_progress(False)
def _local_distance(
    rows: Sample, kernel: Learned, n_leaves: int, seed: int
) -> tuple[Learned, float]:
    """Learn a second distance, and its ``alpha``, on the residuals in a few leaves."""
    # What the global fit had no use for may still matter nearby, so w and b get a floor.
    columns = kernel.weights.copy()
    sizes = np.where(np.isfinite(columns[4]), 1.0, rows.X[-2000:].std(axis=0) + 1e-9)
    plain = columns[1] > 0  # as against rotated
    for weights, size in zip(columns, (sizes**2, sizes), strict=False):
        weights[plain] += 0.15 * max(np.sum(weights * size), 1) / plain.sum() / size[plain]
    E = coordinates(rows.X, Learned(columns, kernel.amplitudes))
    forest, unit = Forest.grow(E, 1, limits.LEAF_ROWS, seed + 1), rows.weights.mean()
    n_all = len(forest.edges) - 1
    first = np.unique(np.linspace(0, n_all - 1, n_leaves).astype(int))

    def blocks(step: int) -> list[Block]:
        """Each step takes other leaves, from all over the tree."""
        parts = (local.subset(rows, forest.rows(k)) for k in (first + step) % n_all)
        least = _LEAST_SHARES[step]
        return [Block(p.X, p.Y, p.weights / unit, p.groups, None, least) for p in parts]

    # Residuals vary over half the length, and have little of the additive or linear left. The
    # noise starts low: a rough term can stand in for it, and also recalls a row that comes again.
    scalars, n_steps = np.array([0.3, 0.3, 0.3, 0.01, 0.3, 0.3]), len(_LEAST_SHARES)
    center = Weights(columns * np.array([[4], [2], [0.3], [0.3], [1]]), scalars)
    prior = Prior(center, np.arange(len(sizes)), np.full(len(sizes), 0.7), 0.4)
    # Keep two digits, or rounding in the residuals would move rows from one leaf to another.
    parts = map(np.frexp, maximize(map(blocks, range(n_steps)), prior, n_steps)[0])
    at = Weights(*(np.ldexp(np.round(64 * fraction) / 64, power) for fraction, power in parts))
    return at.kernel(), at.alpha * unit
