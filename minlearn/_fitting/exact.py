"""The exact route: every distinct row is a reference.

With weights W it solves G c + b = T, where G = K + αW⁻¹, and Σc = 0 if there is an intercept b.
Leaving row i out changes its prediction to Tᵢ − cᵢ / Pᵢᵢ, where P is G⁻¹, less vvᵀ / Σv with
v = G⁻¹1 for the intercept (Rifkin and Lippert, 2007).
"""

import numpy as np

from .._numerics import Array, linalg
from .._numerics.iterative import conjugate_gradients
from .._numerics.kernels import anchor
from .basis import Solution, alpha_unit

_ITERATE_ABOVE = 4000  # rows


class Exact:
    """The system on a kernel matrix K, which it takes over; K's lower triangle is enough."""

    def __init__(self, K: Array, T: Array, weights: Array, intercept: bool, penalty: str) -> None:
        self.K, self.T, self.weights, self.intercept = K, T, weights, intercept
        self.unit = alpha_unit(K, penalty, weights)
        self._shift = anchor(K) if penalty == "spline" else None
        self._sides = np.c_[T, np.ones(len(T))] if intercept else T
        self._spectrum: tuple[Array, Array] | None = None

    def diagonalize(self) -> None:
        """Pay for about eight solves, after which each ``alpha`` costs only O(N²)."""
        root = np.sqrt(self.weights)
        values, vectors = linalg.eigh(self.K * root * root[:, None])
        self._spectrum = values, vectors * root[:, None]

    def solve(self, alpha: float, n_held: int | None = None) -> Solution | None:
        """Solve, leaving out each of the last `n_held` rows in turn (all, by default).

        Returns None when the system is singular.
        """
        n_held = len(self.K) if n_held is None else n_held
        if self._spectrum is None:
            return self._by_cholesky(self.K.copy(), alpha, n_held)
        values, Q = self._spectrum
        if values[0] + alpha <= len(Q) * linalg.EPS * values[-1]:
            return None
        inverse, held = 1 / (values + alpha), Q[len(Q) - n_held :]
        solved = linalg.matmul(Q, linalg.matmul(Q.T, self._sides) * inverse[:, None])
        return self._finish(alpha, solved, np.einsum("ij,ij,j->i", held, held, inverse))

    def solve_once(self, alpha: float, n_held: int) -> Solution | None:
        """Solve in K's own memory. An iterative solve leaves no row out."""
        n, n_sides = self._sides.shape
        # As many steps as cost about two thirds of the direct solve.
        max_steps = int(n / (60 * min(n_sides, 3 + n_sides / 7)))
        if n > _ITERATE_ABOVE and alpha > 0 and max_steps >= 15:
            solved = conjugate_gradients(self.K, alpha / self.weights, self._sides, max_steps)
            if solved is not None:
                return self._finish(alpha, solved, np.empty(0))
        return self._by_cholesky(self.K, alpha, n_held)

    def _by_cholesky(self, G: Array, alpha: float, n_held: int) -> Solution | None:
        if not linalg.cholesky(linalg.add_to_diagonal(G, alpha / self.weights)):
            return None
        return self._finish(alpha, linalg.solve(G, self._sides), linalg.inverse_diagonal(G, n_held))

    def _finish(self, alpha: float, solved: Array, diagonal: Array) -> Solution:
        coef, intercept = solved, np.zeros(self.T.shape[1])
        if self.intercept:
            v = solved[:, -1]
            intercept = solved[:, :-1].sum(axis=0) / v.sum()
            coef = solved[:, :-1] - np.outer(v, intercept)
            corrected = diagonal - v[len(v) - len(diagonal) :] ** 2 / v.sum()
            diagonal = np.where(corrected > 1e-13 * diagonal, corrected, np.nan)  # a lone row
        if self._shift is not None:
            intercept = intercept - np.einsum("i,ij->j", self._shift, coef)
        return Solution(alpha, coef, intercept, _left_out(self.T, coef, diagonal))


def _left_out(T: Array, coef: Array, diagonal: Array) -> Array:
    held = slice(len(T) - len(diagonal), None)
    return T[held] - coef[held] / np.where(diagonal != 0, diagonal, np.nan)[:, None]


def interpolate(K: Array, T: Array, n_held: int) -> Solution | None:
    """Solve K c = T for negated distances K, as the MLM paper does; None where that fails.

    K is indefinite, but it is G + UVᵀ with G definite and U, V of two columns (Woodbury).
    """
    U = np.c_[anchor(K), np.ones(len(K))]
    if len(K) < 2 or not linalg.cholesky(K):
        return None
    solved, V = linalg.solve(K, np.c_[T, U]), U[:, ::-1]
    coef, GU = solved[:, :-2], solved[:, -2:]
    (a, b), (c, d) = np.eye(2) + linalg.matmul(V.T, GU)
    if abs(a * d - b * c) <= 1e-10 * (abs(a * d) + abs(b * c)):
        return None
    correction = linalg.matmul(GU, np.array([[d, -b], [-c, a]]) / (a * d - b * c))
    coef = coef - linalg.matmul(correction, linalg.matmul(V.T, coef))
    lost = np.sum(correction * GU[:, ::-1], axis=1)[len(K) - n_held :]
    held_out = _left_out(T, coef, linalg.inverse_diagonal(K, n_held) - lost)
    return Solution(0.0, coef, np.zeros(T.shape[1]), held_out)
