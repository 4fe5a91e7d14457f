"""Choosing ``alpha`` and ``gamma`` by leave-one-out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from .._numerics import Array, linalg
from .._numerics.kernels import Kernel
from . import Track, untracked
from .basis import Solution
from .data import Sample
from .scaler import moments
from .targets import Coder

Result = TypeVar("Result")

_TIE = 1 - 1e-6  # a later candidate must beat this share of the best loss, so rounding never picks
_WORTH_A_STEP = 1e-3


class System(Protocol):
    """Either route."""

    @property
    def unit(self) -> float:
        """The size of ``alpha`` that rivals the kernel."""

    def solve(self, alpha: float) -> Solution | None:
        """Solve for one ``alpha``."""


@dataclass(frozen=True)
class Loss:
    """Scores leave-one-out values against the last rows of a sample."""

    sample: Sample
    coder: Coder
    unit: Array  # each target's spread
    classes: bool = False
    mistakes: bool = False  # count wrong classes, and use the squared error only to break ties

    def rows(self, held_out: Array) -> tuple[Array, Array]:
        """Return the loss and the weight of each row."""
        held = self.sample.last(len(held_out))
        truth, guess = held.mean(), self.coder.decode(held_out)
        losses = linalg.squared_norms((guess - truth) / self.unit)
        if self.mistakes:
            wrong = 1 - truth[np.arange(len(truth)), guess.argmax(axis=1)]
            losses = wrong * len(truth) + losses
        return losses, held.weights

    def __call__(self, solution: Solution | None) -> float:
        """Return the mean loss, which is infinite for a solve that failed."""
        if solution is None or not np.isfinite(solution.held_out).all():
            return math.inf
        losses, weights = self.rows(solution.held_out)
        return float(np.average(losses, weights=weights))


class Search(Generic[Result]):
    """Remembers the loss at each point tried, and the result at the best one."""

    def __init__(self, attempt: Callable[[float], tuple[float, Result]]) -> None:
        self._attempt = attempt
        self.losses: dict[float, float] = {}
        self.best = math.nan
        self.result: Result | None = None

    @property
    def loss(self) -> float:
        """The least loss so far."""
        return self.losses.get(self.best, math.inf)

    def visit(self, x: float) -> None:
        """Try one point."""
        self.losses[x], result = self._attempt(x)
        if self.result is None or self.losses[x] < self.loss * _TIE:
            self.best, self.result = x, result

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
            place = points.index(self.best)
            if not 0 < place < len(points) - 1:
                return
            a, b = (points[place + side] - self.best for side in (-1, 1))
            rise_a, rise_b = (self.losses[points[place + side]] - self.loss for side in (-1, 1))
            curve = (rise_b / b - rise_a / a) / (b - a)
            if not 0 < curve < math.inf:
                return
            move = min(max((a - rise_a / a / curve) / 2, a / 2), b / 2)
            if misled:  # the curve is lopsided, so try the wider gap instead
                move = max(a, b, key=abs) / 4
            elif curve * move**2 <= _WORTH_A_STEP * self.loss or abs(move) < 0.01 * step:
                return
            self.visit(tried := self.best + move)
            misled = self.losses[tried] > 1.02 * self.loss


class Choice(NamedTuple):
    """The best solution that a search found; None if every solve failed."""

    loss: float
    solution: Solution | None


def choose_alpha(
    system: System,
    loss: Loss,
    alphas: Sequence[float] | None = None,
    track: Track = untracked,
    start: float | None = None,
) -> Choice:
    """Take the best of `alphas`, or search all sizes from `start` outwards when they are None."""
    unit = system.unit if alphas is None else 1.0

    def attempt(x: float) -> tuple[float, Solution | None]:
        solution = system.solve(unit * 10**x if alphas is None else x)
        return loss(solution), solution

    search = Search(attempt)
    center = min(math.log10(start / unit), 0) if start and alphas is None else -1.5
    # A count of mistakes is rugged, so that search looks further before it trusts a slope.
    offsets = (0, 1, -1, -2, -3, -4, -5) if loss.mistakes and start is None else (0, 1)
    for x in track(alphas or [center + offset for offset in offsets], "Choosing alpha"):
        search.visit(x)
    if alphas is None and search.result is not None:
        search.widen(1.0, -10, 5)
    return Choice(search.loss, search.result)


def typical_gamma(kernel: Kernel, Z: Array, weights: Array) -> float:
    """Return the ``gamma`` at which the kernel's argument is about 1 for two random rows."""
    mean, deviation = moments(Z, weights)
    size = 2 * np.sum(deviation**2)
    if kernel.name == "poly":
        size = np.sum(deviation**2 + mean**2)
    elif kernel.name == "laplacian":
        size = np.sum(deviation)
    elif kernel.name != "rbf":
        size = np.sqrt(size)
    return 1 / float(size) if size > 1e-300 else 1.0


def choose_gamma(
    system_for: Callable[[float], System],
    typical: float,
    loss: Loss,
    alphas: Sequence[float] | None,
    track: Track,
) -> float:
    """Search around the `typical` width, judging each at its own best ``alpha``."""

    def attempt(x: float) -> tuple[float, Choice]:
        best = None if loss.mistakes else search.result and search.result.solution
        start = best.alpha if best else None
        choice = choose_alpha(system_for(typical * 4**x), loss, alphas, start=start)
        return choice.loss, choice

    search: Search[Choice] = Search(attempt)
    for x in track((0, 1, -1, 2, 3), "Choosing gamma"):
        search.visit(x)
    if max(search.losses.values()) < 1.2 * search.loss:  # no slope to follow: look for fine detail
        for x in (4, 5, 6):
            search.visit(x)
    search.widen(1.0, -6, 10)
    return typical * 4**search.best


def clearly_better(challenger: Array, holder: Array, weights: Array, errors: float) -> bool:
    """Compare two models' losses on the same rows: is the gain above so many standard errors?"""
    shares, gains = weights / weights.sum(), holder - challenger
    gain = np.sum(shares * gains)
    noise = np.sqrt(np.sum((shares * (gains - gain)) ** 2))
    return bool(gain > errors * noise + (1 - _TIE) * np.sum(shares * holder))
