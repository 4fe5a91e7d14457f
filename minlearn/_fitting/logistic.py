"""For two classes, a second fit on the same basis, of the log odds.

Least squares cannot tell a risk of 1% from one of 0.01%. A few reweighted solves of the logistic
loss can, and the link then blends the two by how they do on held-out rows.
"""

from dataclasses import replace

import numpy as np

from .._core import Track, limits, untracked
from .._core.data import map_rows
from .._core.link import Link
from .._core.model import encoder
from .._core.targets import Centered
from .._solvers.problem import Loss
from .._solvers.routes import least_squares
from .._solvers.tuning import Alphas
from .calibration import HeldOut
from .draft import Draft

# Log odds span about five times what scores do, which divides alpha by 25. The weights of the
# reweighted solves are inverse variances, which multiplies it by about 10.
_ALPHA_RATIO = 0.4
_LEAST_CURVATURE = 1e-3  # keeps the working target of a confident mistake within bounds


def with_log_odds(draft: Draft, track: Track) -> Draft:
    """Take Newton's steps from the probabilities of the least-squares fit."""
    problem, solution = draft.problem, draft.solution
    sample, basis = problem.sample, problem.basis
    held = HeldOut.of(solution.holdout, draft.scores, sample)
    if held.Y.sum(axis=0).min() < limits.FEWEST_FOR_ODDS:
        return draft
    link, Z = Link.fit(held.scores, held.Y, held.weights), map_rows(basis.features, sample.X)
    chances = link(map_rows(draft.scorer(), Z, len(basis.ramps))).clip(2 * _LEAST_CURVATURE)
    odds, loss = np.log(chances[:, 1:] / chances[:, :1]), Loss(Centered(np.zeros(1)), np.ones(1))
    steps = 1 if basis.is_global_stage else 3  # on many rows, the start is close already
    for left in track(range(steps)[::-1], "Fitting the log odds"):
        at_rows = odds[sample.place].clip(-30, 30)
        chance = 1 / (1 + np.exp(-at_rows))
        curvature = (chance * (1 - chance)).clip(_LEAST_CURVATURE)
        Y = at_rows + (sample.Y[:, 1:] - chance) / curvature
        working = replace(sample, Y=Y, row_weights=sample.row_weights * curvature[:, 0])
        newton = replace(problem, data=working.data(), sample=working, loss=loss)
        # Only the last step needs all the rows held out.
        alphas = Alphas((_ALPHA_RATIO * solution.alpha,), searched=not left)
        step = least_squares(newton, alphas, untracked).solution
        if left:
            odds = map_rows(encoder(basis, step.coef, step.intercept), Z, len(basis.ramps))
    coef, intercept = np.c_[solution.coef, step.coef], np.r_[solution.intercept, step.intercept]
    scores = np.c_[draft.scores, step.held_out]
    return Draft(problem, solution._replace(coef=coef, intercept=intercept), scores)
