"""The similarity k(x, z) between a row and a reference.

Distances count as kernels here, with their sign turned: −‖x − z‖ is *conditionally* positive
definite, that is, definite on coefficients that sum to zero. So one core serves MLM and RLS.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from . import Array, distances, linalg
from .distances import ABSOLUTES, EXPONENTIAL, LARGEST, MATERN32, MATERN52, ROOT, SCALED, SQUARES
from .memory import blocks

# name: (norm, profile, the factor that stands in for gamma, or None)
_RADIAL = {
    "rbf": (SQUARES, EXPONENTIAL, None),
    "laplacian": (ABSOLUTES, EXPONENTIAL, None),
    "matern32": (SQUARES, MATERN32, None),
    "matern52": (SQUARES, MATERN52, None),
    "euclidean": (SQUARES, ROOT, 1.0),
    "manhattan": (ABSOLUTES, SCALED, 1.0),
    "chebyshev": (LARGEST, SCALED, 1.0),
    "cosine": (SQUARES, SCALED, 0.5),  # between unit vectors
}
METRICS = ("euclidean", "manhattan", "chebyshev", "cosine")


def _directions(X: Array) -> Array:
    """Scale rows to unit length. Zero rows get an axis of their own, at distance 1 from others."""
    largest = np.abs(X).max(axis=1, keepdims=True)
    rows = np.hstack([X / np.where(largest > 0, largest, 1), largest == 0])
    return rows / np.sqrt(linalg.squared_norms(rows))[:, None]


def distance_matrix(X: Array, Z: Array, metric: str = "euclidean") -> Array:
    """Return the (n, K) distances under one of `METRICS`."""
    return distances.fill(*Kernel(metric).loop_arguments(X, Z, sign=1.0))


@dataclass(frozen=True)
class Kernel:
    """A kernel with its parameters.

    `name` is a kernel's name, a callable, or one of `METRICS` for that distance negated. For
    ``"precomputed"`` and ``"precomputed_distance"`` a row already holds its values against every
    training row, and the references Z are column numbers.
    """

    name: str | Callable[[Array, Array], Array]
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0

    @property
    def precomputed(self) -> bool:
        """Whether rows are values already."""
        return self.name in ("precomputed", "precomputed_distance")

    @property
    def is_distance(self) -> bool:
        """Whether this is a negated distance."""
        return self.name in (*METRICS, "precomputed_distance")

    @property
    def has_width(self) -> bool:
        """Whether `gamma` means anything."""
        return self.name == "poly" or (self._radial and not self.is_distance)

    @property
    def isotropic(self) -> bool:
        """Whether it is a function of the Euclidean distance, and so ignores rotations."""
        return self._radial and self._form[0] == SQUARES and self.name != "cosine"

    @property
    def shift_invariant(self) -> bool:
        """Whether it depends on x − z alone."""
        return self._radial and self.name != "cosine"

    @property
    def _radial(self) -> bool:
        return isinstance(self.name, str) and self.name in _RADIAL

    @property
    def _form(self) -> tuple[int, int, float | None]:
        return _RADIAL[str(self.name)]

    def loop_arguments(
        self, X: Array, Z: Array, sign: float = -1.0
    ) -> tuple[Array, Array, distances.Form]:
        """Describe a radial kernel to the compiled loop."""
        norm, profile, factor = self._form
        if self.name == "cosine":
            X, Z = _directions(X), _directions(Z)
        gamma = float(self.gamma) if factor is None else sign * factor
        return X, Z, distances.Form(norm, profile, gamma)

    def matrix(self, X: Array, Z: Array, lower: bool = False) -> Array:
        """Return a new (n, K) array of k(x, z); `lower` may leave the upper triangle out."""
        if self._radial:
            return distances.fill(*self.loop_arguments(X, Z), lower, before_blas=True)
        out = np.empty((len(X), len(Z)))
        for rows in blocks(len(X), len(Z)):
            out[rows] = self._block(X[rows], Z)
        return out

    def _block(self, X: Array, Z: Array) -> Array:
        if self.precomputed:
            return -X[:, Z] if self.is_distance else X[:, Z]
        if callable(self.name):  # on copies, in case it writes to its arguments
            values = np.asarray(self.name(X.copy(), Z.copy()), dtype=np.float64)
            if values.shape != (len(X), len(Z)):
                raise ValueError(
                    f"The kernel returned shape {values.shape} for blocks of {len(X)} and "
                    f"{len(Z)} rows. It must return one value for each pair of rows."
                )
        else:
            values = linalg.matmul(X, Z.T)
            if self.name == "poly":
                with np.errstate(over="ignore"):
                    values = (self.gamma * values + self.coef0) ** self.degree
        if not np.isfinite(values).all():
            raise ValueError("The kernel gave NaN or inf. Scale X, or change the kernel.")
        return values

    def apply(self, X: Array, Z: Array, coef: Array) -> Array:
        """Return ``matrix(X, Z) @ coef`` without building that matrix."""
        if self._radial:
            return distances.apply(*self.loop_arguments(X, Z), coef)
        if self.name == "linear":
            return linalg.matmul(X, linalg.matmul(Z.T, coef))
        out = np.zeros((len(X), coef.shape[1]))
        for rows in blocks(len(X), len(Z)):
            linalg.matmul(self._block(X[rows], Z), coef, add_to=out[rows])
        return out


def zero_tolerance(differences: Array) -> float:
    """Return the size below which a difference is rounding, and so has no direction."""
    return 1e-9 * float(np.abs(differences).mean())


def anchor(K: Array) -> Array:
    """Make a conditionally definite K definite by subtracting s1ᵀ + 1sᵀ, in place; return s.

    The result is k(x, z) − k(x, z₀) − k(z₀, z) + k(z₀, z₀) + a constant, with z₀ the first row.
    On coefficients that sum to zero it differs from k only by what an intercept absorbs.
    """
    constant = np.abs(K[:, 0] - K[0, 0]).mean() or 1.0
    shift, ones = K[:, 0] - (K[0, 0] + constant) / 2, np.ones(len(K))
    linalg.matmul(np.c_[shift, ones], np.c_[ones, shift].T, add_to=K, scale=-1.0)
    return shift


def is_semidefinite(K: Array) -> bool:
    """Test K, which is overwritten, allowing for values that were rounded to float32."""
    slack = 1e-6 * np.sqrt(len(K)) * np.abs(K.diagonal()).max()
    return linalg.cholesky(linalg.add_to_diagonal(K, slack or 1e-300))
