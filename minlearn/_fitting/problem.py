"""One penalised least-squares problem, and the choice of a route to solve it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._numerics import Array
from . import Track, untracked
from .basis import Basis, Solution, require_matrices
from .data import Sample, Table
from .exact import Exact, interpolate
from .model import CALIBRATION_ROWS
from .reduced import TRUSTED, Columns, Reduced, gather
from .tuning import Loss, choose_alpha

_SMALL_FIT = 2000  # rows that stand in, for calibration, after an iterative solve


class Solved(NamedTuple):
    """A solution, the rows that it left out, and the reduced system if that was the route."""

    solution: Solution
    held: Sample
    system: Reduced | None = None


@dataclass(frozen=True)
class Problem:
    """Fit the coded targets of `table` in `basis`.

    `Z` holds the scaled reference rows. With `exact` they are the sample's distinct rows in
    order, and the sample is the whole table.
    """

    basis: Basis
    Z: Array
    table: Table
    loss: Loss
    exact: bool
    track: Track = untracked

    def exact_system(self, lower: bool = False) -> Exact:
        """Set up the exact route."""
        basis, sample = self.basis, self.loss.sample
        K = basis.kernel.matrix(self.Z, basis.points, lower)
        T = sample.mean(self.loss.coder.encode)
        return Exact(K, T, sample.weights, basis.intercept, basis.penalty)

    def reduced_system(self, held: Sample, penalized: bool = True) -> Reduced:
        """Set up the reduced route."""
        basis, coder = self.basis, self.loss.coder
        require_matrices(len(self.Z), 4, coder.width)
        columns = Columns.spanning(basis, self.Z)
        sums = gather(basis, columns, coder, self.table, self.track)
        penalty = columns.penalty(basis, self.Z) if penalized else None
        return Reduced(basis, columns, coder, sums, penalty, held)

    def search_system(self) -> Exact | Reduced:
        """Set up whichever route applies, to be solved at several values of ``alpha``."""
        if self.exact and self.basis.penalty != "ridge":
            return self.exact_system()
        return self.reduced_system(self.held(searching=True))

    def held(self, searching: bool) -> Sample:
        """Return the rows for the reduced route to leave out: a search gets all it can afford."""
        sample, n_references = self.loss.sample, len(self.Z)
        if searching:
            return sample.last(int(np.clip(3e10 / n_references**2, 2000, 20_000)))
        # Random references are the sample's first rows, and a small alpha pins the fit to them.
        others = len(sample) - n_references
        return sample.last(others if 30 <= others < CALIBRATION_ROWS else CALIBRATION_ROWS)

    def solve(self, alpha: float | Sequence[float] | None) -> Solved:
        """Solve at `alpha`, at the best of a list, or at the best of all when it is None."""
        if self.exact and (solved := self._solve_exactly(alpha)):
            return solved
        held = self.held(searching=not isinstance(alpha, float))
        return self.solve_reduced(self.reduced_system(held, penalized=alpha != 0), alpha)

    def solve_reduced(self, system: Reduced, alpha: float | Sequence[float] | None) -> Solved:
        """Do as `solve` does, on a system that is already gathered."""
        if isinstance(alpha, float):
            system, L, half = system.accurate(alpha, self.table, self.track)
            return Solved(system.solve_with(alpha, L, half), system.held, system)
        solution = choose_alpha(system, self.loss, alpha, self.track).solution
        assert solution is not None
        if solution.error > (100 if alpha is None else 1) * TRUSTED:  # any alpha near it would do
            return self.solve_reduced(system, solution.alpha)
        return Solved(solution, system.held, system)

    def _solve_exactly(self, alpha: float | Sequence[float] | None) -> Solved | None:
        """Return None where the system is singular or has a ridge: the reduced route copes."""
        sample, n, width = self.loss.sample, len(self.Z), self.loss.coder.width
        searching = not isinstance(alpha, float)
        n_held = n if searching else min(n, CALIBRATION_ROWS)
        require_matrices(n, 1 + searching, width)
        if self.basis.penalty == "ridge":
            if alpha not in (0, [0]) or self.basis.intercept:
                return None
            K = self.basis.kernel.matrix(self.Z, self.basis.points, lower=True)
            solution = interpolate(K, sample.mean(self.loss.coder.encode), n_held)
        elif isinstance(alpha, float):
            solution = self.exact_system(lower=True).solve_once(alpha, n_held)
        else:
            system = self.exact_system()
            if alpha is not None and len(alpha) > 8 and n <= 2200:  # beyond, Ctrl-C would wait
                system.diagonalize()
            solution = choose_alpha(system, self.loss, alpha, self.track).solution
        if solution is None:
            return None
        if not len(solution.held_out):  # a smaller fit's errors are a little wider, which is safe
            small = self.on(sample.last(_SMALL_FIT)).solve(solution.alpha)
            return Solved(solution._replace(held_out=small.solution.held_out), small.held)
        return Solved(solution, sample.last(n_held))

    def on(self, sample: Sample, exact: bool = True) -> "Problem":
        """Return this problem on fewer rows, with those as its references if `exact`."""
        loss = replace(self.loss, sample=sample)
        smaller = replace(self, table=sample.table(), loss=loss, exact=exact, track=untracked)
        return smaller.with_references(sample.X, sample.rows[sample.first]) if exact else smaller

    def with_references(self, references: Array, rows: Array | None) -> "Problem":
        """Return this problem with other references, which are these `rows` of the table."""
        Z = self.basis.scaler(references)
        points = rows if self.basis.kernel.precomputed else Z
        assert points is not None
        return replace(self, basis=replace(self.basis, points=points), Z=Z)
