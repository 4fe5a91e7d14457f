"""A model between its solve and its calibration."""

from dataclasses import replace
from typing import NamedTuple

from .._core.kernels import Expansion
from .._core.model import Correction, encoder
from .._numerics import Array
from .._solvers.problem import Problem, Solution
from .._solvers.routes import Solved


class Draft(NamedTuple):
    """A solved problem. Each refinement returns a new draft, with new held-out scores."""

    problem: Problem
    solution: Solution
    scores: Array  # of the solution's held-out cases
    corrections: tuple[Correction, ...] = ()

    @classmethod
    def of(cls, problem: Problem, solved: Solved) -> "Draft":
        """Start from a solve."""
        scores = problem.loss.targets.decode_known(solved.solution.held_out)
        return cls(replace(problem, basis=solved.basis), solved.solution, scores)

    def scorer(self) -> Expansion:
        """Prepare the map from features to the least-squares scores, uncorrected."""
        targets, (_, coef, intercept, *_) = self.problem.loss.targets, self.solution
        encode = encoder(self.problem.basis, coef[:, : targets.width], intercept[: targets.width])
        return lambda Z: targets.decode(encode(Z))
