"""An estimator's parameters, in the terms that a fit needs."""

from collections.abc import Callable
from dataclasses import dataclass

from .._core import Track
from .._core.kernels import Kernel
from .._solvers.problem import Problem
from .._solvers.routes import Solved, least_squares
from .._solvers.tuning import Alphas
from .references import OutputRule, ReferenceRule


@dataclass(frozen=True)
class Settings:
    """What to fit. The four models differ only in these."""

    task: str  # "regression", "classification" or "multilabel"
    kernel: Kernel
    alphas: Alphas
    scaling: str | None
    references: ReferenceRule
    outputs: OutputRule | None = None  # output references; None fits the targets themselves
    solve: Callable[[Problem, Alphas, Track], Solved] = least_squares
    intercept: bool = True
    find_gamma: bool = False
    count_mistakes: bool = False
    use_unlabeled: bool = False  # rows of zero weight also shape the features and the references
