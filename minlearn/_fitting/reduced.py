"""The reduced route: fewer references than rows, and K×K sums gathered block by block.

It solves the normal equations (ΦᵀWΦ + αΩ) c = ΦᵀWT. Their sums add over rows, so one function
serves arrays, memory maps, batches and Dask chunks. Leaving row i out divides its residual by
1 − hᵢ, where hᵢ = wᵢ φᵢᵀ(ΦᵀWΦ + αΩ)⁻¹φᵢ.

Normal equations square the condition number, so each solve estimates what rounding did to its
predictions. When that is too much, the sums are gathered again on the columns ΦL⁻ᵀ, with L the
first factor. Those are nearly orthonormal, which restores the accuracy of QR (this is the shifted
CholeskyQR of Fukaya and others) while the sums still add.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._numerics import Array, linalg
from .._numerics.memory import blocks
from . import Track
from .basis import Basis, Solution, alpha_unit, require_matrices
from .data import Sample, Table
from .targets import Coder

TRUSTED = 1e-8  # the largest estimated rounding error, relative to the predictions
_REDUNDANT = 1e-13  # a reference is dropped when the others explain all but this share of it


def _own_kernel(basis: Basis, Z: Array, kept: Array) -> Array:
    """Return the penalty among the `kept` references; a spline's is relative to the first."""
    K = basis.kernel.matrix(Z[kept], basis.points[kept])
    if basis.penalty == "spline":
        K -= K[:, :1].copy()
        K -= K[:1].copy()
    return K


@dataclass(frozen=True)
class Columns:
    """How rows become a block of Φ.

    With an intercept, the first entry of `kept` only makes room for the column of ones. A spline
    subtracts that reference from all the others, so that its coefficients sum to zero.
    """

    kept: Array  # the references in use, rising
    preconditioner: Array | None = None

    @classmethod
    def spanning(cls, basis: Basis, Z: Array) -> "Columns":
        """Use the references, whose scaled rows are Z, less those that the others span."""
        kept = np.arange(len(Z))
        if basis.penalty != "ridge":
            np.random.default_rng(0).shuffle(kept[1:])
            kept = np.sort(kept[linalg.spanning_rows(_own_kernel(basis, Z, kept), _REDUNDANT)])
        return cls(np.r_[0, kept] if basis.intercept or not len(kept) else kept)

    def block(self, basis: Basis, X: Array) -> Array:
        """Return the (n, columns) block of Φ."""
        Phi = basis.kernel.matrix(basis.scaler(X), basis.points[self.kept])
        if basis.penalty == "spline":
            Phi -= Phi[:, :1].copy()
        if basis.intercept:
            Phi[:, 0] = 1.0
        return Phi if self.preconditioner is None else linalg.whiten(self.preconditioner, Phi)

    def penalty(self, basis: Basis, Z: Array) -> Array:
        """Return Ω."""
        ridge = basis.penalty == "ridge"
        Omega = np.eye(len(self.kept)) if ridge else _own_kernel(basis, Z, self.kept)
        if basis.intercept:
            Omega[0] = Omega[:, 0] = 0.0
        return Omega if self.preconditioner is None else _congruent(self.preconditioner, Omega)

    def unpack(self, basis: Basis, solved: Array) -> tuple[Array, Array]:
        """Turn the columns' coefficients into those of the references, and the intercept."""
        if self.preconditioner is not None:
            solved = linalg.whiten(self.preconditioner, solved.T.copy(), transpose=True).T
        coef, first = np.zeros((len(basis.points), solved.shape[1])), int(basis.intercept)
        coef[self.kept[first:]] = solved[first:]
        if basis.penalty == "spline":
            coef[0] = -solved[1:].sum(axis=0)
        return coef, solved[0] * first


def _congruent(L: Array, Omega: Array) -> Array:
    """Return L⁻¹ΩL⁻ᵀ."""
    return linalg.whiten(L, linalg.whiten(L, Omega.copy()).T.copy())


@dataclass(frozen=True)
class Sums:
    """All that the reduced route needs to know of a set of rows."""

    gram: Array  # the lower triangle of ΦᵀWΦ
    products: Array  # TᵀWΦ, before the coder finishes it

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.gram + other.gram, self.products + other.products)


def _gather(basis: Basis, columns: Columns, coder: Coder, table: Table, track: Track) -> Sums:
    width = len(columns.kept)
    sums = Sums(np.zeros((width, width)), np.zeros((coder.n_sums, width)))
    runs = blocks(len(table), max(width, coder.width, table.X.shape[1]), at_least=min(width, 1024))
    for rows in track(runs, "Summing over rows"):
        X, Y, weights = table[rows].read()
        Phi, root = columns.block(basis, X), np.sqrt(weights)
        if np.any(weights != 1):
            Phi *= root[:, None]
        coder.add_products(Y, root, Phi, sums.products)
        linalg.add_gram(sums.gram, Phi.T)
    return sums


def gather(basis: Basis, columns: Columns, coder: Coder, table: Table, track: Track) -> Sums:
    """Sum over all the rows of a table, wherever they are."""
    return table.total(partial(_gather, basis, columns, coder), track)


@dataclass(frozen=True)
class Reduced:
    """The normal equations, and the `held` rows to leave out in turn."""

    basis: Basis
    columns: Columns
    coder: Coder
    sums: Sums
    penalty: Array | None  # Ω, which ``alpha=0`` does not need
    held: Sample

    @property
    def unit(self) -> float:
        """The size of ``alpha`` that rivals the kernel."""
        assert self.penalty is not None
        if self.basis.penalty == "ridge":
            return float(self.sums.gram.diagonal()[-1]) / len(self.held) or 1.0
        return alpha_unit(self.penalty, "kernel", self.held.weights)

    def _matrix(self, alpha: float) -> Array:
        if self.penalty is None:
            return self.sums.gram.copy()
        G = alpha * self.penalty
        G += self.sums.gram
        return G

    def factor(self, alpha: float) -> tuple[Array, Array, float]:
        """Return the Cholesky factor L, the rows TᵀWΦL⁻ᵀ, and the relative rounding error."""
        L = self._matrix(alpha)
        size, shifted = np.sqrt(L.diagonal().clip(0)), False
        if self.columns.preconditioner is None:
            if shifted := not linalg.cholesky(L):
                L = linalg.shifted_cholesky(self._matrix(alpha))
        elif not linalg.cholesky(L) or L.diagonal().min() < 1e-6 * size.max():
            # Truly singular. Penalising the null space gives the pseudo-inverse's answer.
            values, vectors = linalg.eigh(L := self._matrix(alpha))
            null = vectors[:, values <= 1e-13 * max(values[-1], 1.0)]
            L = linalg.shifted_cholesky(linalg.add_gram(L, null, max(values[-1], 1.0)))
        half = linalg.whiten(L, self.coder.finish(self.sums.products).copy())

        # Each sum is off by about eps × its size, which moves the predictions by ‖L⁻¹(ΔG c)‖.
        some = half[:: len(half) // 16 + 1]
        coef = linalg.whiten(L, some.copy(), transpose=True)
        noise = np.random.default_rng(0).choice([-1.0, 1.0], (4, len(L))) * size
        energies = [linalg.squared_norms(a).sum() for a in (linalg.whiten(L, noise), coef * size)]
        signal = 4 * linalg.squared_norms(some).sum() or 1.0
        error = linalg.EPS * np.sqrt(energies[0] * (energies[1] / signal))
        return L, half, np.inf if shifted else float(error)

    def solve_with(self, alpha: float, L: Array, half: Array) -> Solution:
        """Finish a solve from its `factor`, overwriting `half`."""
        solved = linalg.whiten(L, half, transpose=True).T
        values, weights = self.held.mean(self.coder.encode), self.held.weights
        for rows in blocks(len(self.held), len(L), at_least=512):
            Phi = self.columns.block(self.basis, self.held.X[rows])
            residuals = values[rows] - linalg.matmul(Phi, solved)
            rest = 1 - weights[rows] * linalg.squared_norms(linalg.whiten(L, Phi))
            values[rows] -= residuals / np.where(rest > 1e-11, rest, np.nan)[:, None]
        return Solution(alpha, *self.columns.unpack(self.basis, solved), values)

    def solve(self, alpha: float) -> Solution:
        """Solve for one ``alpha``."""
        L, half, error = self.factor(alpha)
        return self.solve_with(alpha, L, half)._replace(error=error)

    def preconditioned(self, L: Array, table: Table, track: Track) -> "Reduced":
        """Gather the sums again, on the columns that the factor L makes nearly orthonormal."""
        require_matrices(len(L), 5, self.coder.width)
        before = self.columns.preconditioner
        both = L if before is None else linalg.matmul(np.tril(before), np.tril(L))
        columns = replace(self.columns, preconditioner=both)
        sums = gather(self.basis, columns, self.coder, table, track)
        penalty = None if self.penalty is None else _congruent(L, self.penalty)
        return replace(self, columns=columns, sums=sums, penalty=penalty)

    def accurate(self, alpha: float, table: Table, track: Track) -> tuple["Reduced", Array, Array]:
        """Return a system that rounding does not spoil at this ``alpha``, and its `factor`."""
        L, half, error = self.factor(alpha)
        if error <= TRUSTED:
            return self, L, half
        better = self.preconditioned(L, table, track)
        return better, *better.factor(alpha)[:2]
