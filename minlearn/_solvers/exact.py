"""The exact route, on which every distinct row is a reference: (K + λI) c = Y.

With weights W and λ = alpha it solves G c + b = T, where G = K + αW⁻¹, and Σc = 0 if there is an
intercept b. Let P be G⁻¹, less vvᵀ / Σv with v = G⁻¹1 for the intercept. Leaving out row i leaves
the residual cᵢ / Pᵢᵢ (Rifkin and Lippert, 2007), and leaving out a group g leaves (P_gg)⁻¹c_g.
"""

from collections.abc import Callable

import numpy as np

from .._core import limits
from .._core.holdout import Holdout, capped
from .._core.sample import Sample
from .._numerics import Array, iterative, linalg
from .problem import Problem, Solution


class Exact:
    """The system on a sample's kernel matrix K, which it takes over; the lower triangle will do."""

    def __init__(
        self,
        K: Array,
        sample: Sample,
        encode: Callable[[Array], Array] = np.asarray,
        intercept: bool = True,
        spline: bool = False,
    ) -> None:
        self.K, self.encode, self.intercept = K, encode, intercept
        self.T, self.weights = sample.mean(encode), sample.weights
        size = abs(K.mean()) if spline else K.diagonal().mean()
        self.unit = float(size * capped(self.weights).mean()) or 1.0
        self._shift = linalg.make_definite(K) if spline else np.zeros(len(K))
        self._sides = np.c_[self.T, np.ones(len(K))] if intercept else self.T

    @classmethod
    def of(cls, problem: Problem, lower: bool = False) -> "Exact":
        """Set up an exact problem."""
        basis, encode = problem.basis, problem.loss.targets.encode
        K = basis.kernel.matrix(problem.Z, basis.points, lower)
        return cls(K, problem.sample, encode, basis.intercept, basis.penalty == "spline")

    def solve(self, alpha: float, holdout: Holdout, last: bool = False) -> Solution | None:
        """Solve for one ``alpha``, in K's own memory if it is the `last`; None if singular."""
        G, ridge = self.K if last else self.K.copy(), alpha / self.weights
        large = last and len(G) > limits.ITERATIVE_ROWS and holdout.groups is None
        if large and (found := iterative.solve(G, ridge, self._sides)):
            solved, inverse, log_determinant = found[0], found[1][holdout.places], np.nan
        elif linalg.cholesky(linalg.add_to_diagonal(G, ridge)):
            solved, log_determinant = linalg.solve(G, self._sides), 2 * np.log(G.diagonal()).sum()
            inverse = _inverse(G, holdout)
        else:
            return None
        coef, v = np.hsplit(solved, [self.T.shape[1]])
        intercept, total = np.zeros(coef.shape[1]), v.sum()
        if self.intercept:
            intercept = coef.sum(axis=0) / total
            coef = coef - v * intercept
            intercept -= np.einsum("i,ij->j", self._shift, coef)
        held_out = self._left_out(alpha, coef, holdout, inverse, v, v / total)
        contrasts = log_determinant + np.log(total) if total > 0 else None
        return Solution(alpha, coef, intercept, holdout, held_out, log_determinant=contrasts)

    def interpolate(self, holdout: Holdout) -> Solution | None:
        """Solve Eq. 3 of the MLM paper, Δ = DB, for a square D; None where that fails.

        −D is indefinite, but it is K + UVᵀ with K definite and U, V of two columns (Woodbury).
        """
        U, L = np.c_[self._shift, np.ones(len(self.K))], self.K
        if len(L) < 2 or not linalg.cholesky(L):
            return None
        solved, V = linalg.solve(L, np.c_[self.T, U]), U[:, ::-1]
        coef, KU = solved[:, :-2], solved[:, -2:]
        (a, b), (c, d) = np.eye(2) + linalg.matmul(V.T, KU)
        if abs(a * d - b * c) <= 1e-10 * (abs(a * d) + abs(b * c)):
            return None
        correction = linalg.matmul(KU, np.array([[d, -b], [-c, a]]) / (a * d - b * c))
        coef = coef - linalg.matmul(correction, linalg.matmul(V.T, coef))
        held_out = self._left_out(0.0, coef, holdout, _inverse(L, holdout), correction, KU[:, ::-1])
        return Solution(0.0, coef, np.zeros(coef.shape[1]), holdout, held_out)

    def _left_out(
        self, alpha: float, coef: Array, holdout: Holdout, inverse: Array, A: Array, B: Array
    ) -> Array:
        """Predict each case without its group, where P = G⁻¹ − ABᵀ and `inverse` describes G⁻¹.

        A case with targets t may take only the weight U from a distinct row's W. Its residual e
        then solves ((W − U) / α + P U / W) e = c + W (t − T) / α, which is P e = c when U = W.
        """
        at, truth = holdout.places, holdout.cases.mean(self.encode)
        W, ridge = self.weights[at], alpha or 1e-12 * self.unit
        shares, stays, sides = holdout.removed / W, (W - holdout.removed) / ridge, coef[at]
        some = np.flatnonzero(stays)
        sides[some] += W[some, None] / ridge * (truth[some] - self.T[at[some]])
        if holdout.groups is None:
            pivots = stays + (inverse - np.sum(A[at] * B[at], axis=1)) * shares
            lone = np.abs(pivots) <= 1e-13 * inverse * shares  # no other row is left
            return truth - sides / np.where(lone, np.nan, pivots)[:, None]
        for cases in holdout.batches():
            V, a, b = inverse[at[cases]], A[at[cases]], B[at[cases]]
            M = (V @ V.swapaxes(1, 2) - a @ b.swapaxes(1, 2)) * shares[cases][:, None]
            np.einsum("gii->gi", M)[...] += stays[cases]
            truth[cases] -= linalg.solve_each(M, sides[cases])
        return truth


def _inverse(L: Array, holdout: Holdout) -> Array:
    """Return the cases' diagonal entries of (LLᵀ)⁻¹; or, for groups, a root V of all of it.

    L is overwritten. The last entries need only its trailing block.
    """
    if holdout.groups is not None:
        return linalg.invert(L).T.copy()
    first = holdout.places.min(initial=len(L))
    return linalg.squared_norms(linalg.invert(L[first:, first:]).T)[holdout.places - first]
