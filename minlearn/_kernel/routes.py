"""Which route solves a problem, and at which ``alpha``."""

from dataclasses import replace

import numpy as np

from .._data import limits
from .._data.folds import CVPlan
from .design import Design
from .exact import ExactSolver
from .nystroem import TRUSTED, NystroemSolver
from .problem import RidgeProblem, Solution, check_matrices
from .tuning import Alphas, choose_alpha

_SEARCH_WORK = 3e10  # the multiply-adds that held-out rows may cost for each alpha: about a second


def plan_for(problem: RidgeProblem, searching: bool) -> CVPlan:
    """Hold out all the rows that a search can afford, or else just enough to calibrate."""
    sample = problem.sample
    n_references = len(problem.references)
    if searching and problem.exact:
        return CVPlan.of(sample, problem.most_held_out)
    if searching:
        affordable = max(_SEARCH_WORK // n_references**2, limits.FEWEST_SAMPLED)
        return CVPlan.of(sample, min(affordable, limits.MOST_SEARCH_ROWS, problem.most_held_out))
    # Random references are the sample's first rows, and a small alpha pins the fit to them. So
    # hold out only the others, if those are enough for a quantile.
    others = len(sample) - n_references
    return CVPlan.of(sample, min(others if others >= 30 else np.inf, limits.CALIBRATION_ROWS))


def least_squares(problem: RidgeProblem, alphas: Alphas) -> Solution:
    """Solve at the best of `alphas`: exactly if possible, and otherwise by the Nyström route."""
    solution = _exactly(problem, alphas) if problem.exact else None
    if solution:
        return solution
    sample = problem.sample
    is_part = not sample.is_full_data and len(problem.data) > len(sample.rows)
    if is_part and problem.data.groups is not None:
        return _judged_on_sample(problem, alphas)
    solver = NystroemSolver.of(problem, penalized=alphas.searched or alphas.values != (0,))
    return solve_nystroem(problem, solver, alphas, plan_for(problem, alphas.searched))


def as_in_the_paper(problem: RidgeProblem) -> RidgeProblem:
    """Return the MLM's problem at ``alpha=0``, which stands for Eq. 3 and has no intercept."""
    return replace(problem, design=Design(False, "ridge"))


def paper_or_spline(problem: RidgeProblem, alphas: Alphas) -> Solution:
    """Solve for the MLM, by Eq. 3 or by a smoothing spline."""
    options = []
    if 0 in alphas.values:
        options.append(least_squares(as_in_the_paper(problem), replace(alphas, values=(0.0,))))
    others = tuple(filter(None, alphas.values))
    if others or not options:
        options.append(least_squares(problem, replace(alphas, values=others)))
    return options[0] if len(options) == 1 else min(options, key=problem.score)


def solve_nystroem(
    problem: RidgeProblem, solver: NystroemSolver, alphas: Alphas, plan: CVPlan
) -> Solution:
    """Solve normal equations, and gather them again if rounding has spoiled the answer."""
    if alphas.is_choice:
        best = choose_alpha(solver, plan, problem.score, alphas).result
        assert best is not None
        # A freely chosen alpha is one of many that would do, and not worth a long second pass.
        lenient = not (alphas.values or alphas.least) and len(problem.data) > limits.FEWEST_SAMPLED
        if best.rounding <= (100 if lenient else 1) * TRUSTED:
            return best
        alphas = Alphas.given(best.alpha)
    solver, L, half = solver.accurate(alphas.values[0], problem.data)
    return solver.solve_with(alphas.values[0], plan, L, half)


def _exactly(problem: RidgeProblem, alphas: Alphas) -> Solution | None:
    """Return None where the system is singular or has a ridge: the Nyström route copes."""
    copies = 1 + alphas.searched + (problem.sample.groups is not None)
    check_matrices(len(problem.references), copies, len(problem.targets.center))
    plan = plan_for(problem, alphas.searched)
    if problem.design.penalty == "ridge":
        if alphas.values != (0,) or problem.design.intercept:
            return None
        as_spline = replace(problem, design=Design(False, "spline"))
        return ExactSolver.of(as_spline, lower=True).interpolate(plan)
    solver = ExactSolver.of(problem, lower=not alphas.is_choice)
    if alphas.is_choice:
        return choose_alpha(solver, plan, problem.score, alphas).result
    return solver.solve(alphas.values[0], plan, last=True)


def _judged_on_sample(problem: RidgeProblem, alphas: Alphas) -> Solution:
    """Validate a fit to the sample alone, since its groups have further rows outside it."""
    sample = problem.sample
    # A group counts once however many rows it has, so alpha grows with the groups' size.
    labels = map(np.asarray, (problem.data.groups, sample.groups))
    in_data, in_sample = (len(each) / len(np.unique(each)) for each in labels)
    growth = in_data / in_sample
    listed = {alpha / growth: alpha for alpha in alphas.values}
    small = least_squares(problem.on(sample, exact=False), replace(alphas, values=tuple(listed)))
    alpha = listed.get(small.alpha, small.alpha * growth)
    solver = NystroemSolver.of(problem, penalized=alpha > 0)
    one_row = CVPlan.of(replace(sample, groups=None), 1)
    solved = solve_nystroem(problem, solver, Alphas.given(alpha), one_row)
    return solved._replace(plan=small.plan, oof=small.oof)
