"""One-dimensional searches, judged on held-out rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from .._data import limits
from .._data.folds import CVPlan
from .._numerics import threads
from .._progress import track
from .exact import ExactSolver
from .nystroem import NystroemSolver
from .problem import Solution

Result = TypeVar("Result")

_TIE = 1 - 1e-6  # a later candidate must beat this fraction of the best loss, not just rounding
_WORTH_A_STEP = 1e-3  # a smaller relative gain is lost in the noise of validation
_TINY = -4  # below this power of ten, the loss may level off and leave the choice to rounding


@dataclass(frozen=True)
class Alphas:
    """The values that ``alpha`` may take. With none listed, it may take any."""

    values: tuple[float, ...] = ()
    searched: bool = True  # False for one number, where a few held-out rows are enough
    start: float | None = None  # a good guess, when any value may be taken
    least: float = 0.0  # and a bound, below which rounding would choose

    @classmethod
    def given(cls, alpha: float) -> "Alphas":
        """Allow one value, with no search."""
        return cls((float(alpha),), searched=False)

    @property
    def is_choice(self) -> bool:
        """Whether there is more than one value to take."""
        return len(self.values) != 1

    def around(self, guess: float | None) -> "Alphas":
        """Start from a learned value, if there is one, and stay within reach of it."""
        return replace(self, start=guess, least=guess / 200) if guess else self


class Search(Generic[Result]):
    """Remembers the loss at each point tried, and the best one's result unless all have failed."""

    def __init__(self, attempt: Callable[[float], tuple[float, Result | None]]) -> None:
        self._attempt = attempt
        self.losses: dict[float, float] = {}
        self.best = math.nan
        self.result: Result | None = None

    @property
    def loss(self) -> float:
        """The least loss so far."""
        return self.losses.get(self.best, math.inf)

    def visit(self, *points: float) -> None:
        """Try some points: side by side, if the cores are set aside for that."""
        found = threads.parallel_map(self._attempt, points, threads.are_in_use())
        for x, (loss, result) in zip(points, found, strict=True):
            self.losses[x] = loss
            if self.result is None or loss < self.loss * _TIE:
                self.best = x
                self.result = result

    def descend(self, start: float, low: float) -> None:
        """Step down in halves from a good guess that errs high, for as long as that pays."""
        self.visit(start, start - 0.5)
        before = self.losses[start]
        while self.loss < before * (1 - 3 * _WORTH_A_STEP) and self.best - 0.5 >= low:
            before = self.loss
            self.visit(self.best - 0.5)

    def widen(self, step: float, low: float, high: float) -> None:
        """Step outwards while the best point is at an edge, then fit parabolas around it."""
        for direction, edge in ((1, max), (-1, min)):
            while self.best == edge(self.losses) and low <= self.best + direction * step <= high:
                before = self.loss
                self.visit(self.best + direction * step)
                if direction < 0 and self.loss > before * (1 - _WORTH_A_STEP):
                    break  # small values level off, and only get harder to solve
        misled = False
        for _ in range(2):
            points = sorted(self.losses)
            rank = points.index(self.best)
            if not 0 < rank < len(points) - 1:
                return
            a, b = (points[rank + side] - self.best for side in (-1, 1))
            rise_a, rise_b = (self.losses[points[rank + side]] - self.loss for side in (-1, 1))
            curve = (rise_b / b - rise_a / a) / (b - a)
            if not 0 < curve < math.inf:
                return
            move = min(max((a - rise_a / a / curve) / 2, a / 2), b / 2)
            if misled:  # the curve is lopsided, so try the wider side instead
                move = max(a, b, key=abs) / 4
            elif curve * move**2 <= _WORTH_A_STEP * self.loss or abs(move) < 0.01 * step:
                return
            tried = self.best + move
            self.visit(tried)
            misled = self.losses[tried] > 1.02 * self.loss


def choose_alpha(
    solver: ExactSolver | NystroemSolver,
    plan: CVPlan,
    loss: Callable[[Solution | None], float],
    alphas: Alphas,
) -> Search[Solution]:
    """Take the best of the listed values, or else search over powers of ten.

    Each power below `_TINY` must pay its way, so a level stretch there ends at its largest value.
    """

    def attempt(x: float) -> tuple[float, Solution | None]:
        solution = solver.solve(x if alphas.values else solver.unit * 10**x, plan)
        toll = 0.0 if alphas.values else _WORTH_A_STEP * max(_TINY - x, 0.0)
        return (1 + toll) * loss(solution), solution

    search = Search(attempt)
    if alphas.start and alphas.least and not alphas.values:
        search.descend(
            math.log10(alphas.start / solver.unit), math.log10(alphas.least / solver.unit)
        )
        if search.result is not None:
            return search
    center = min(math.log10(alphas.start / solver.unit), 1) if alphas.start else -1.5
    # Few rows have a false optimum at the constant model, so look further before trusting a slope.
    from_grid = len(plan) <= limits.GRID_ROWS and not alphas.start
    offsets = (0, 1, -2, -4, -7) if from_grid else (0, 1)
    for x in track(alphas.values or [center + offset for offset in offsets], "Choosing alpha"):
        search.visit(x)
    if not alphas.values and search.result is not None:
        search.widen(1.0, math.log10(alphas.least / solver.unit) if alphas.least else -10, 5)
    return search
