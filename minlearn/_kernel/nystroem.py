"""The Nyström route: fewer references than rows, and K×K sums gathered block by block.

It solves the normal equations (ΦᵀWΦ + αΩ) c = ΦᵀWT; at α = 0 that is Eq. 3 of the MLM paper,
B = (DᵀD)⁻¹DᵀΔ. The sums add over rows, so one function serves arrays, memory maps, batches and
Dask chunks. With H = Φ(ΦᵀWΦ + αΩ)⁻¹ΦᵀW, leaving out a group g turns its residuals r into
(I − H_gg)⁻¹r; for one row, r / (1 − leverage).

Normal equations square the condition number, so each solve estimates what rounding did to its
predictions. When that is too much, the sums are gathered again on the columns ΦL⁻ᵀ, with L the
first factor. Those are nearly orthonormal, which restores the accuracy of QR (this is the shifted
CholeskyQR of Fukaya and others) while the sums still add.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._data.data import Data
from .._data.folds import CVPlan, capped
from .._model.basis import Basis
from .._numerics import Array, linalg, threads
from .._numerics.memory import blocks, spans
from .._progress import track
from .design import Design, congruent
from .problem import RidgeProblem, Solution, check_matrices
from .targets import Targets

TRUSTED = 1e-8  # the largest estimated rounding error, relative to the predictions
_STEP_ROWS = 2**15  # between reports of progress, when they are shared among the cores
_SMALL_SUMS = 1200  # references, up to which each core can afford sums of its own


def _side_by_side(basis: Basis) -> bool:
    """Say whether each core takes its own rows."""
    return basis.kernel.is_costly and len(basis.points) <= _SMALL_SUMS


def _gather(basis: Basis, design: Design, targets: Targets, data: Data) -> Array:
    width = len(design.kept)
    height = width + len(targets.center)

    def summed(part: Data, runs: Iterable[slice]) -> Array:
        sums = np.zeros((height, width))
        for rows in runs:
            X, Y, weights = part[rows].read()
            Phi = design.block(basis, X)
            T = targets.encode(Y)
            if np.any(weights != 1):
                root = np.sqrt(weights)[:, None]
                Phi *= root
                T *= root
            linalg.add_gram(sums[:width], Phi.T)
            linalg.matmul(T.T, Phi, add_to=sums[width:])
        return sums

    if not _side_by_side(basis):
        runs = blocks(len(data), max(width, height - width, data.X.shape[1]), min(width, 1024))
        return summed(data, track(runs, "Summing over rows"))
    total = summed(data, [])
    for step in track(spans(len(data), _STEP_ROWS), "Summing over rows"):
        runs = spans(step.stop - step.start, 512)
        jobs = [runs[i::4] for i in range(4)]
        total = sum(threads.parallel_map(partial(summed, data[step]), jobs), total)
    return total


def gather(basis: Basis, design: Design, targets: Targets, data: Data) -> Array:
    """Sum over all the rows, wherever they are: the lower triangle of ΦᵀWΦ, and below it TᵀWΦ."""
    return data.total(partial(_gather, basis, design, targets))


@dataclass(frozen=True)
class NystroemSolver:
    """The normal equations, with their penalty."""

    basis: Basis
    design: Design
    targets: Targets
    sums: Array
    penalty: Array | None = None  # Ω, which ``alpha=0`` does not need
    unit: float = 1.0  # the size of ``alpha`` that rivals the kernel

    @classmethod
    def of(cls, problem: RidgeProblem, penalized: bool = True) -> "NystroemSolver":
        """Gather a problem's sums."""
        basis = problem.basis
        check_matrices(len(problem.Z), 4, len(problem.targets.center))
        design = problem.design.spanning(basis, problem.Z)
        sums = gather(basis, design, problem.targets, problem.data)
        if not penalized:
            return cls(basis, design, problem.targets, sums)
        penalty = design.penalty_matrix(basis, problem.Z)
        if design.penalty == "ridge":
            unit = sums.diagonal()[-1] / len(problem.sample)
        else:
            unit = penalty.diagonal().mean() * capped(problem.sample.weights).mean()
        return cls(basis, design, problem.targets, sums, penalty, float(unit) or 1.0)

    def _matrix(self, alpha: float) -> Array:
        gram = self.sums[: len(self.design.kept)]
        if self.penalty is None:
            return gram.copy()
        G = alpha * self.penalty
        G += gram
        return G

    def factor(self, alpha: float) -> tuple[Array, Array, float]:
        """Return the Cholesky factor L, the rows TᵀWΦL⁻ᵀ, and the relative rounding error."""
        L = self._matrix(alpha)
        size = np.sqrt(L.diagonal().clip(0))
        definite = linalg.cholesky(L)
        shifted = not definite and self.design.preconditioner is None
        if shifted:
            L = linalg.shifted_cholesky(self._matrix(alpha))
        elif self.design.preconditioner is not None and (
            not definite or L.diagonal().min() < 1e-6 * size.max()
        ):  # truly singular; penalising the null space gives the pseudo-inverse's answer
            G = self._matrix(alpha)
            values, vectors = linalg.eigh(G)
            largest = max(values[-1], 1.0)
            null = vectors[:, values <= 1e-13 * largest]
            L = linalg.shifted_cholesky(linalg.add_gram(G, null, largest))
        half = linalg.whiten(L, self.sums[len(L) :].copy())

        # Each sum is off by about eps × its size, which moves the predictions by ‖L⁻¹(ΔG c)‖.
        some = half[:: len(half) // 16 + 1]
        coef = linalg.whiten(L, some.copy(), transpose=True)
        noise = linalg.whiten(L, np.random.default_rng(0).choice([-1.0, 1.0], (4, len(L))) * size)
        gain = np.sum((coef * size) ** 2) / (4 * np.sum(some**2) or 1.0)
        error = linalg.EPS * np.sqrt(np.sum(noise**2) * gain)
        return L, half, np.inf if shifted else float(error)

    def solve_with(
        self, alpha: float, plan: CVPlan, L: Array, half: Array, rounding: float = 0.0
    ) -> Solution:
        """Finish a solve from its `factor`, overwriting `half`."""
        solved = linalg.whiten(L, half, transpose=True).T
        oof = plan.units.mean(self.targets.encode)
        whiten = linalg.whitener(L, len(plan))

        def leave_out(units: Array) -> None:
            Phi = self.design.block(self.basis, plan.units.X[units.ravel()])
            residuals = oof[units] - linalg.matmul(Phi, solved).reshape(*units.shape, -1)
            V = whiten(Phi).reshape(*units.shape, -1)
            oof[units] -= _left_out(V, plan.removed[units], residuals)

        threads.parallel_map(leave_out, plan.batches(), _side_by_side(self.basis))
        coef, intercept = self.design.unpack(len(self.basis.points), solved)
        return Solution(alpha, coef, intercept, plan, oof, None, rounding, self.design, self.sums)

    def solve(self, alpha: float, plan: CVPlan) -> Solution:
        """Solve for one ``alpha``."""
        return self.solve_with(alpha, plan, *self.factor(alpha))

    def accurate(self, alpha: float, data: Data) -> tuple["NystroemSolver", Array, Array]:
        """Return a system that rounding does not spoil at this ``alpha``, and its `factor`."""
        L, half, rounding = self.factor(alpha)
        if rounding <= TRUSTED:
            return self, L, half
        check_matrices(len(L), 5, len(half))
        before = self.design.preconditioner
        both = L if before is None else linalg.matmul(np.tril(before), np.tril(L))
        design = replace(self.design, preconditioner=both)
        sums = gather(self.basis, design, self.targets, data)
        penalty = None if self.penalty is None else congruent(L, self.penalty)
        better = replace(self, design=design, sums=sums, penalty=penalty)
        return better, *better.factor(alpha)[:2]


def _left_out(V: Array, weights: Array, residuals: Array) -> Array:
    """Return (I − VVᵀW)⁻¹r for a stack of groups, whose whitened rows V are (groups, size, K)."""
    _, size, width = V.shape
    if size == 1:
        rest = 1 - weights * linalg.squared_norms(V[:, 0])[:, None]
        return residuals / np.where(rest > 1e-11, rest, np.nan)[:, None]  # else the row is alone
    VW = (V * weights[:, :, None]).swapaxes(1, 2)
    if size <= width:
        return linalg.solve_each(np.eye(size) - V @ VW, residuals)
    return residuals + V @ linalg.solve_each(np.eye(width) - VW @ V, VW @ residuals)  # Woodbury
