"""The family of functions that is fitted, and what a solve returns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._numerics import Array
from .._numerics.kernels import Kernel, anchor, is_semidefinite
from .._numerics.memory import require
from .scaler import Scaler


@dataclass(frozen=True)
class Basis:
    """f(x) = Σ cⱼ k(scaler(x), pointsⱼ), perhaps plus a free intercept.

    `penalty` says what ``alpha`` multiplies: ``"kernel"`` is cᵀKc; ``"spline"`` is cᵀKc with
    Σc = 0, which a negated distance needs; ``"ridge"`` is cᵀc, for when K is not definite at all.
    """

    scaler: Scaler
    kernel: Kernel
    points: Array  # the scaled references, or their column numbers in precomputed input
    intercept: bool
    penalty: str

    def apply(self, X: Array, coef: Array) -> Array:
        """Return Σ cⱼ k(scaler(x), pointsⱼ) for each row of X and column of coefficients."""
        return self.kernel.apply(self.scaler(X), self.points, coef)


class Solution(NamedTuple):
    """Coefficients for one ``alpha``, in the coder's columns."""

    alpha: float
    coef: Array  # (K, columns)
    intercept: Array  # (columns,)
    held_out: Array  # leave-one-out values of the sample's last rows; NaN where undefined
    error: float = 0.0  # the reduced route's estimate of its relative rounding error


def penalty_for(kernel: Kernel, intercept: bool, Z: Array, points: Array) -> str:
    """Find the penalty that suits a kernel, testing it on the references Z where it is unknown."""
    if kernel.is_distance and (kernel.name == "chebyshev" or not intercept):
        return "ridge"
    if kernel.precomputed or callable(kernel.name) or (kernel.name == "poly" and kernel.coef0 < 0):
        K = kernel.matrix(Z, points)
        if kernel.is_distance:
            anchor(K)
            return "spline" if is_semidefinite(K) else "ridge"
        symmetric = np.abs(K[:200, :200] - K[:200, :200].T).max() <= 1e-5 * np.abs(K[:200]).max()
        if not (symmetric and is_semidefinite(K)):
            raise ValueError(
                "The kernel matrix is indefinite or not symmetric, and RLS needs a symmetric "
                "positive semidefinite one. Use another kernel, or set the negative eigenvalues "
                "to zero. For dissimilarities, use the MLM with metric='precomputed'."
            )
    return "spline" if kernel.is_distance else "kernel"


def alpha_unit(K: Array, penalty: str, weights: Array) -> float:
    """Return the size of ``alpha`` that rivals the kernel, so that searches ignore units."""
    size = K.diagonal().mean() if penalty == "kernel" else abs(K.mean())
    return float((size**2 if penalty == "ridge" else size) * weights.mean()) or 1.0


def require_matrices(n_references: int, copies: float, width: int = 0) -> None:
    """Refuse a fit whose K×K matrices, and K×`width` targets, would not fit in memory."""
    require(
        n_references * (copies * n_references + 5 * width) + width**2,
        f"Fitting with {n_references:,} references",
        "Lower n_references (n_clusters in k-means + RLS); memory grows with its square.",
    )
