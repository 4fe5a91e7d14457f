"""For two classes, a second fit on the same basis, of the log odds.

Least squares cannot tell a risk of 1% from one of 0.01%. A few reweighted solves of the logistic
loss can, and the link then blends the two by how they do on held-out rows.
"""

from dataclasses import replace

import numpy as np

from .._core import Track, limits, untracked
from .._core.data import map_rows
from .._core.families import Gaussian, Logistic, Scores
from .._core.holdout import Holdout
from .._core.model import Model
from .._core.targets import Centered
from .._solvers.problem import Loss, Problem
from .._solvers.routes import least_squares
from .._solvers.tuning import Alphas
from .calibration import HeldOut
from .plan import Plan

# Log odds span about five times what scores do, which divides alpha by 25. The weights of the
# reweighted solves are inverse variances, which multiplies it by about 10.
_ALPHA_RATIO = 0.4
_LEAST_CHANCE = 2e-3  # at the start


def with_log_odds(
    model: Model, scores: Scores, holdout: Holdout, problem: Problem, plan: Plan, track: Track
) -> tuple[Model, Scores]:
    """Take Newton's steps from the probabilities of the least-squares fit."""
    sample, family = problem.sample, model.family
    assert isinstance(family, Logistic)
    held = HeldOut.of(holdout, scores, sample)
    if held.Y.sum(axis=0).min() < limits.FEWEST_FOR_ODDS:
        return model, scores
    chances = map_rows(held.linked(model, 1.0).predict, sample.X, 512).clip(_LEAST_CHANCE)
    odds = np.log(chances[:, 1:] / chances[:, :1])
    loss = Loss(Centered(Gaussian(), np.zeros(1)), np.ones(1))
    steps = 1 if plan.local else 3  # on many rows, the start is close already
    for left in track(range(steps)[::-1], "Fitting the log odds"):
        Y, curvature = family.working(sample.Y, odds[sample.place])
        working = replace(sample, Y=Y, row_weights=sample.row_weights * curvature)
        newton = replace(problem, data=working.data(), sample=working, loss=loss)
        # Only the last step needs all the rows held out.
        alphas = Alphas((_ALPHA_RATIO * model.expansion.alpha,), searched=not left)
        term = newton.term(step := least_squares(newton, alphas, untracked))
        if left:
            odds = map_rows(term.encoded, model.basis.features(sample.X))
    return replace(model, linked=(term,)), Scores(scores.plain, step.held_out)
