"""Which route solves a problem, and at which ``alpha``."""

from dataclasses import replace

import numpy as np

from .._core import limits
from .._core.holdout import Holdout
from .._progress import showing_progress
from .exact import Exact
from .problem import Problem, Solution, require_matrices
from .reduced import TRUSTED, Reduced
from .tuning import Alphas, choose_alpha


def holdout_for(problem: Problem, searching: bool) -> Holdout:
    """Hold out all the rows that a search can afford, or else just enough to calibrate."""
    sample, n_references = problem.sample, len(problem.Z)
    if searching:
        affordable = np.clip(limits.SEARCH_WORK / n_references**2, *limits.SEARCH_ROWS)
        affordable = min(affordable, problem.most_held_out)
        return Holdout.of(sample, len(sample) if problem.exact else int(affordable))
    # Random references are the sample's first rows, and a small alpha pins the fit to them. So
    # hold out only the others, if those are enough for a quantile.
    others = len(sample) - n_references
    return Holdout.of(sample, min(others if others >= 30 else np.inf, limits.CALIBRATION_ROWS))


@showing_progress(False)
def solver_for(problem: Problem) -> Exact | Reduced:
    """Set up whichever route applies, to be solved at several values of ``alpha``."""
    if problem.exact and problem.basis.penalty != "ridge":
        return Exact.of(problem)
    return Reduced.of(problem)


def least_squares(problem: Problem, alphas: Alphas) -> Solution:
    """Solve at the best of `alphas`: exactly if possible, and otherwise by the reduced route."""
    if problem.exact and (solution := _exactly(problem, alphas)):
        return solution
    partial = not problem.sample.whole and len(problem.data) > len(problem.sample.rows)
    if partial and problem.data.groups is not None:
        return _judged_on_sample(problem, alphas)
    solver = Reduced.of(problem, penalized=alphas.searched or alphas.values != (0,))
    return solve_reduced(problem, solver, alphas, holdout_for(problem, alphas.searched))


def _judged_on_sample(problem: Problem, alphas: Alphas) -> Solution:
    """Validate a fit to the sample alone, since its groups have further rows outside it."""
    sample, labels = problem.sample, (problem.data.groups, problem.sample.groups)
    # A group counts once however many rows it has, so alpha grows with the groups' size.
    whole, part = (len(each) / len(np.unique(each)) for each in map(np.asarray, labels))
    smaller = replace(alphas, values=tuple(alpha * part / whole for alpha in alphas.values))
    small = least_squares(problem.on(sample, exact=False), smaller)
    listed = dict(zip(smaller.values, alphas.values, strict=True))
    alpha = listed.get(small.alpha, small.alpha * whole / part)
    solver = Reduced.of(problem, penalized=alpha > 0)
    one_row = Holdout.of(replace(sample, groups=None), 1)
    solved = solve_reduced(problem, solver, Alphas.given(alpha), one_row)
    return solved._replace(holdout=small.holdout, held_out=small.held_out)


def as_in_the_paper(problem: Problem) -> Problem:
    """Return the MLM's problem at ``alpha=0``, which stands for Eq. 3 and has no intercept."""
    return replace(problem, basis=replace(problem.basis, intercept=False, penalty="ridge"))


def paper_or_spline(problem: Problem, alphas: Alphas) -> Solution:
    """Solve for the MLM, by Eq. 3 or by a smoothing spline."""
    if 0 not in alphas.values:
        return least_squares(problem, alphas)
    paper = least_squares(as_in_the_paper(problem), replace(alphas, values=(0.0,)))
    if not (others := tuple(filter(None, alphas.values))):
        return paper
    spline = least_squares(problem, replace(alphas, values=others))
    return min(paper, spline, key=problem.loss)


def solve_reduced(problem: Problem, solver: Reduced, alphas: Alphas, holdout: Holdout) -> Solution:
    """Solve normal equations, and gather them again if rounding has spoiled the answer."""
    if alphas.searched:
        best = choose_alpha(solver, holdout, problem.loss, alphas).result
        assert best is not None
        # A freely chosen alpha is one of many that would do, and not worth a long second pass.
        lenient = not (alphas.values or alphas.least) and len(problem.data) > limits.FEWEST_SAMPLED
        if best.rounding <= (100 if lenient else 1) * TRUSTED:
            return best
        alphas = Alphas.given(best.alpha)
    solver, L, half = solver.accurate(alphas.values[0], problem.data)
    return solver.solve_with(alphas.values[0], L, half, holdout)


def _exactly(problem: Problem, alphas: Alphas) -> Solution | None:
    """Return None where the system is singular or has a ridge: the reduced route copes."""
    basis, sample, n = problem.basis, problem.sample, len(problem.Z)
    copies = 1 + alphas.searched + (sample.groups is not None)
    require_matrices(n, copies, problem.loss.targets.width)
    holdout = holdout_for(problem, alphas.searched)
    if basis.penalty == "ridge":
        if alphas.values != (0,) or basis.intercept:
            return None
        K = basis.kernel.matrix(problem.Z, basis.points, lower=True)
        return Exact(K, sample, problem.loss.targets.encode, False, True).interpolate(holdout)
    solver = Exact.of(problem, lower=not alphas.searched)
    if alphas.searched:
        return choose_alpha(solver, holdout, problem.loss, alphas).result
    return solver.solve(alphas.values[0], holdout, last=True)
