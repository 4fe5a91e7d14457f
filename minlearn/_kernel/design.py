"""The columns Φ that are fitted, and the penalty Ω on their coefficients."""

from dataclasses import dataclass, field, replace

import numpy as np

from .._model.basis import Basis
from .._numerics import Array, linalg
from .._records import record

_REDUNDANT = 1e-13  # a reference is dropped when the others explain all but this fraction of it


@record("design", "intercept penalty kept preconditioner")
@dataclass(frozen=True)
class Design:
    """How rows become a block of the design matrix, and what ``alpha`` multiplies.

    The `penalty` ``"kernel"`` is cᵀKc; ``"spline"`` is cᵀKc with Σc = 0, which a negated distance
    needs; ``"ridge"`` is cᵀc, for when K is not definite at all.

    With an intercept, the first entry of `kept` only makes room for the column of ones. A spline
    subtracts that reference from all the others, so that its coefficients sum to zero.
    """

    intercept: bool
    penalty: str
    kept: Array = field(default_factory=lambda: np.arange(0))  # the references in use, rising
    preconditioner: Array | None = None

    @classmethod
    def of(cls, basis: Basis, Z: Array, intercept: bool) -> "Design":
        """Find the penalty that suits a kernel; test it on the references Z if that is unknown."""
        kernel = basis.kernel
        if kernel.is_distance and not intercept:
            return cls(intercept, "ridge")
        definite = kernel.definite
        if definite is None:
            K = kernel.matrix(Z, basis.points)
            corner = K[:200, :200]  # a function that is not symmetric shows it at once
            symmetric = np.abs(corner - corner.T).max() <= 1e-5 * np.abs(K[:200]).max()
            if kernel.is_distance:
                linalg.make_definite(K)
            slack = 1e-6 * np.sqrt(len(K)) * np.abs(K.diagonal()).max()  # for float32's rounding
            definite = symmetric and linalg.cholesky(linalg.add_to_diagonal(K, slack or 1e-300))
        if kernel.is_distance:
            return cls(intercept, "spline" if definite else "ridge")
        if not definite:
            raise ValueError(
                "The kernel matrix is indefinite or not symmetric, and RLS needs a symmetric "
                "positive semidefinite one. Use another kernel, or set the negative eigenvalues "
                "to zero. For dissimilarities, use the MLM with metric='precomputed'."
            )
        return cls(intercept, "kernel")

    def spanning(self, basis: Basis, Z: Array) -> "Design":
        """Use the references, whose features are Z, less those that the others span."""
        kept = np.arange(len(Z))
        if self.penalty != "ridge":
            np.random.default_rng(0).shuffle(kept[1:])
            kept = np.sort(kept[linalg.spanning_rows(self._gram(basis, Z, kept), _REDUNDANT)])
        kept = np.r_[0, kept] if self.intercept or not len(kept) else kept
        return replace(self, kept=kept, preconditioner=None)

    def _gram(self, basis: Basis, Z: Array, kept: Array) -> Array:
        """Return the kernel among the `kept` references; a spline's is relative to the first."""
        K = basis.kernel.matrix(Z[kept], basis.points[kept])
        if self.penalty == "spline":
            K -= K[:, :1].copy()
            K -= K[:1].copy()
        return K

    def block(self, basis: Basis, X: Array) -> Array:
        """Return the (n, columns) block of Φ."""
        Phi = basis.kernel.matrix(basis.features(X), basis.points[self.kept])
        if self.penalty == "spline":
            Phi -= Phi[:, :1].copy()
        if self.intercept:
            Phi[:, 0] = 1.0
        return Phi if self.preconditioner is None else linalg.whiten(self.preconditioner, Phi)

    def penalty_matrix(self, basis: Basis, Z: Array) -> Array:
        """Return Ω."""
        ridge = self.penalty == "ridge"
        Omega = np.eye(len(self.kept)) if ridge else self._gram(basis, Z, self.kept)
        if self.intercept:
            Omega[0] = Omega[:, 0] = 0.0
        return Omega if self.preconditioner is None else congruent(self.preconditioner, Omega)

    def unpack(self, n_references: int, solved: Array) -> tuple[Array, Array]:
        """Turn the columns' coefficients into those of the references, and the intercept."""
        if self.preconditioner is not None:
            solved = linalg.whiten(self.preconditioner, solved.T.copy(), transpose=True).T
        coef = np.zeros((n_references, solved.shape[1]))
        coef[self.kept[self.intercept :]] = solved[self.intercept :]
        if self.penalty == "spline":
            coef[0] = -solved[1:].sum(axis=0)
        return coef, solved[0] * self.intercept


def congruent(L: Array, Omega: Array) -> Array:
    """Return L⁻¹ΩL⁻ᵀ."""
    return linalg.whiten(L, linalg.whiten(L, Omega.copy()).T.copy())
