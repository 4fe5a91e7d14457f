"""The reduced route: fewer references than rows, and K×K sums gathered block by block.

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
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from .._core import limits
from .._core.basis import Basis
from .._core.data import Data
from .._core.holdout import Holdout, capped
from .._core.kernels import Learned
from .._core.targets import OutputDistances, Targets
from .._numerics import Array, linalg, threads
from .._numerics.memory import blocks, spans
from .._progress import track
from .problem import Problem, Solution, require_matrices

TRUSTED = 1e-8  # the largest estimated rounding error, relative to the predictions
_STEP_ROWS = 2**15  # between reports of progress, when they are shared among the cores
_FEW = 64  # output references; for so many, the plain product is the quicker
_REDUNDANT = 1e-13  # a reference is dropped when the others explain all but this share of it


def _side_by_side(basis: Basis) -> bool:
    """Say whether each core takes its own rows: the sums are small, and Φ is dear to compute."""
    return isinstance(basis.kernel, Learned) and len(basis.points) <= limits.EXACT_ROWS // 2


def _own_kernel(basis: Basis, Z: Array, kept: Array) -> Array:
    """Return the penalty among the `kept` references; a spline's is relative to the first."""
    K = basis.kernel.matrix(Z[kept], basis.points[kept])
    if basis.penalty == "spline":
        K -= K[:, :1].copy()
        K -= K[:1].copy()
    return K


@dataclass(frozen=True)
class Design:
    """How rows become a block of the design matrix Φ.

    With an intercept, the first entry of `kept` only makes room for the column of ones. A spline
    subtracts that reference from all the others, so that its coefficients sum to zero.
    """

    kept: Array  # the references in use, rising
    preconditioner: Array | None = None

    @classmethod
    def spanning(cls, basis: Basis, Z: Array) -> "Design":
        """Use the references, whose scaled rows are Z, less those that the others span."""
        kept = np.arange(len(Z))
        if basis.penalty != "ridge":
            np.random.default_rng(0).shuffle(kept[1:])
            kept = np.sort(kept[linalg.spanning_rows(_own_kernel(basis, Z, kept), _REDUNDANT)])
        return cls(np.r_[0, kept] if basis.intercept or not len(kept) else kept)

    def block(self, basis: Basis, X: Array) -> Array:
        """Return the (n, columns) block of Φ."""
        Z = basis.features(X)
        Phi = basis.kernel.matrix(Z, basis.points[self.kept])
        if basis.penalty == "spline":
            Phi -= Phi[:, :1].copy()
        if basis.intercept:
            Phi[:, 0] = 1.0
        if len(basis.ramps):
            Phi = np.hstack([Phi, basis.ramps(Z)])
        return Phi if self.preconditioner is None else linalg.whiten(self.preconditioner, Phi)

    def penalty(self, basis: Basis, Z: Array) -> Array:
        """Return Ω."""
        ridge = basis.penalty == "ridge"
        Omega = np.eye(len(self.kept)) if ridge else _own_kernel(basis, Z, self.kept)
        if basis.intercept:
            Omega[0] = Omega[:, 0] = 0.0
        if len(basis.ramps):
            Omega = block_diag(Omega, np.diag(1 / basis.ramp_variances))
        return Omega if self.preconditioner is None else _congruent(self.preconditioner, Omega)

    def unpack(self, basis: Basis, solved: Array) -> tuple[Array, Array]:
        """Turn the columns' coefficients into those of the references, and the intercept."""
        if self.preconditioner is not None:
            solved = linalg.whiten(self.preconditioner, solved.T.copy(), transpose=True).T
        coef, first = np.zeros((len(basis.points), solved.shape[1])), 1 if basis.intercept else 0
        solved, of_ramps = np.split(solved, [len(self.kept)])
        coef[self.kept[first:]] = solved[first:]
        if basis.penalty == "spline":
            coef[0] = -solved[1:].sum(axis=0)
        intercept = solved[0] if basis.intercept else np.zeros(solved.shape[1])
        return np.vstack([coef, of_ramps]), intercept


def _congruent(L: Array, Omega: Array) -> Array:
    """Return L⁻¹ΩL⁻ᵀ."""
    return linalg.whiten(L, linalg.whiten(L, Omega.copy()).T.copy())


@dataclass(frozen=True)
class Equations:
    """All that the reduced route needs to know of a set of rows."""

    design: Design
    gram: Array  # the lower triangle of ΦᵀWΦ
    products: Array  # TᵀWΦ

    def __add__(self, other: "Equations") -> "Equations":
        return replace(self, gram=self.gram + other.gram, products=self.products + other.products)

    def from_knots(self, targets: Any) -> "Equations":
        """Finish the products, if they were summed at the knots; formats 1 and 2 hold them so."""
        if len(self.products) == targets.width:
            return self
        T = targets.measure(targets.knots[:, None])
        return replace(self, products=linalg.matmul(T.T, self.products))


def _shares(y: Array, knots: Array, weights: Array) -> sparse.csc_array:
    """Share each row's weight between the knots around its y, as a (knots, n) matrix."""
    left = (np.searchsorted(knots, y) - 1).clip(0, len(knots) - 2)
    right = weights * (y - knots[left]) / np.diff(knots)[left]
    entries = np.c_[weights - right, right].ravel(), np.c_[left, left + 1].ravel()
    return sparse.csc_array((*entries, 2 * np.arange(len(y) + 1)), (len(knots), len(y)))


def _gather(basis: Basis, design: Design, targets: Targets, data: Data) -> Equations:
    width, knots = len(design.kept) + len(basis.ramps), np.empty(0)
    if isinstance(targets, OutputDistances) and targets.scale.size == 1 and targets.width > _FEW:
        knots = targets.knots  # a row is then summed into two of them, at O(K) in place of O(KM)

    def summed(part: Data, runs: Iterable[slice]) -> Equations:
        gram, products = np.zeros((width, width)), np.zeros((len(knots) or targets.width, width))
        for rows in runs:
            X, Y, weights = part[rows].read()
            Phi, root = design.block(basis, X), np.sqrt(weights)
            if np.any(weights != 1):
                Phi *= root[:, None]
            if len(knots):
                products += _shares(targets.family.response(Y)[:, 0], knots, root) @ Phi
            else:
                linalg.matmul((targets.encode(Y) * root[:, None]).T, Phi, add_to=products)
            linalg.add_gram(gram, Phi.T)
        return Equations(design, gram, products)

    if not _side_by_side(basis):
        runs = blocks(len(data), max(width, targets.width, data.X.shape[1]), min(width, 1024))
        return summed(data, track(runs, "Summing over rows"))
    total = summed(data, [])
    for step in track(spans(len(data), _STEP_ROWS), "Summing over rows"):
        rows = data[step]
        runs = spans(len(rows), 512)
        total = sum(threads.each(partial(summed, rows), [runs[i::4] for i in range(4)]), total)
    return total


def gather(basis: Basis, design: Design, targets: Targets, data: Data) -> Equations:
    """Sum over all the rows, wherever they are."""
    return data.total(partial(_gather, basis, design, targets)).from_knots(targets)


@dataclass(frozen=True)
class Reduced:
    """The normal equations, with their penalty."""

    basis: Basis
    targets: Targets
    equations: Equations
    penalty: Array | None  # Ω, which ``alpha=0`` does not need
    unit: float = 1.0  # the size of ``alpha`` that rivals the kernel

    @classmethod
    def of(cls, problem: Problem, penalized: bool = True) -> "Reduced":
        """Gather a problem's sums."""
        basis, targets = problem.basis, problem.loss.targets
        require_matrices(len(problem.Z), 4, targets.width)
        design = Design.spanning(basis, problem.Z)
        sums = gather(basis, design, targets, problem.data)
        if not penalized:
            return cls(basis, targets, sums, None)
        penalty = design.penalty(basis, problem.Z)
        if basis.penalty == "ridge":
            unit = sums.gram[-1, -1] / len(problem.sample)
        else:
            size = penalty.diagonal()[: len(design.kept)].mean()
            unit = size * capped(problem.sample.weights).mean()
        return cls(basis, targets, sums, penalty, float(unit) or 1.0)

    def _matrix(self, alpha: float) -> Array:
        if self.penalty is None:
            return self.equations.gram.copy()
        G = alpha * self.penalty
        G += self.equations.gram
        return G

    def factor(self, alpha: float) -> tuple[Array, Array, float]:
        """Return the Cholesky factor L, the rows TᵀWΦL⁻ᵀ, and the relative rounding error."""
        L = self._matrix(alpha)
        size, shifted = np.sqrt(L.diagonal().clip(0)), False
        if self.equations.design.preconditioner is None:
            if shifted := not linalg.cholesky(L):
                L = linalg.shifted_cholesky(self._matrix(alpha))
        elif not linalg.cholesky(L) or L.diagonal().min() < 1e-6 * size.max():
            # Truly singular. Penalising the null space gives the pseudo-inverse's answer.
            values, vectors = linalg.eigh(L := self._matrix(alpha))
            null = vectors[:, values <= 1e-13 * max(values[-1], 1.0)]
            L = linalg.shifted_cholesky(linalg.add_gram(L, null, max(values[-1], 1.0)))
        half = linalg.whiten(L, self.equations.products.copy())

        # Each sum is off by about eps × its size, which moves the predictions by ‖L⁻¹(ΔG c)‖.
        some = half[:: len(half) // 16 + 1]
        coef = linalg.whiten(L, some.copy(), transpose=True)
        noise = np.random.default_rng(0).choice([-1.0, 1.0], (4, len(L))) * size
        energies = [linalg.squared_norms(a).sum() for a in (linalg.whiten(L, noise), coef * size)]
        signal = 4 * linalg.squared_norms(some).sum() or 1.0
        error = linalg.EPS * np.sqrt(energies[0] * (energies[1] / signal))
        return L, half, np.inf if shifted else float(error)

    def solve_with(self, alpha: float, L: Array, half: Array, holdout: Holdout) -> Solution:
        """Finish a solve from its `factor`, overwriting `half`."""
        design, solved = self.equations.design, linalg.whiten(L, half, transpose=True).T
        values, whiten = holdout.cases.mean(self.targets.encode), linalg.whitener(L, len(holdout))

        def leave_out(cases: Array) -> None:
            Phi = design.block(self.basis, holdout.cases.X[cases.ravel()])
            residuals = values[cases] - linalg.matmul(Phi, solved).reshape(*cases.shape, -1)
            V = whiten(Phi).reshape(*cases.shape, -1)
            values[cases] -= _left_out(V, holdout.removed[cases], residuals)

        threads.each(leave_out, holdout.batches(), worthwhile=_side_by_side(self.basis))
        coef, intercept = design.unpack(self.basis, solved)
        return Solution(alpha, coef, intercept, holdout, values, equations=self.equations)

    def solve(self, alpha: float, holdout: Holdout) -> Solution:
        """Solve for one ``alpha``."""
        L, half, rounding = self.factor(alpha)
        return self.solve_with(alpha, L, half, holdout)._replace(rounding=rounding)

    def accurate(self, alpha: float, data: Data) -> tuple["Reduced", Array, Array]:
        """Return a system that rounding does not spoil at this ``alpha``, and its `factor`."""
        L, half, rounding = self.factor(alpha)
        if rounding <= TRUSTED:
            return self, L, half
        require_matrices(len(L), 5, self.targets.width)
        before = self.equations.design.preconditioner
        both = L if before is None else linalg.matmul(np.tril(before), np.tril(L))
        design = replace(self.equations.design, preconditioner=both)
        sums = gather(self.basis, design, self.targets, data)
        penalty = None if self.penalty is None else _congruent(L, self.penalty)
        better = replace(self, equations=sums, penalty=penalty)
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
