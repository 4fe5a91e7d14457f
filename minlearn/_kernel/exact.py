"""The exact route, on which every distinct row is a reference: (K + λI) c = Y.

With weights W and λ = alpha it solves G c + b = T, where G = K + αW⁻¹, and Σc = 0 if there is an
intercept b. Let P be G⁻¹, less vvᵀ / Σv with v = G⁻¹1 for the intercept. Leaving out row i leaves
the residual cᵢ / Pᵢᵢ (Rifkin and Lippert, 2007), and leaving out a group g leaves (P_gg)⁻¹c_g.
"""

from collections.abc import Callable

import numpy as np

from .._data.folds import CVPlan, capped
from .._data.sample import Sample
from .._numerics import Array, linalg
from .problem import RidgeProblem, Solution


class ExactSolver:
    """The system on a sample's kernel matrix K, which it takes over; the lower triangle will do."""

    def __init__(
        self,
        K: Array,
        sample: Sample,
        encode: Callable[[Array], Array] = np.asarray,
        intercept: bool = True,
        spline: bool = False,
    ) -> None:
        self.K = K
        self.encode = encode
        self.intercept = intercept
        self.T = sample.mean(encode)
        self.weights = sample.weights
        size = abs(K.mean()) if spline else K.diagonal().mean()
        self.unit = float(size * capped(self.weights).mean()) or 1.0
        self._shift = linalg.make_definite(K) if spline else np.zeros(len(K))
        self._sides = np.c_[self.T, np.ones(len(K))] if intercept else self.T

    @classmethod
    def of(cls, problem: RidgeProblem, lower: bool = False) -> "ExactSolver":
        """Set up an exact problem. A search for ``alpha`` needs more than the `lower` triangle."""
        K = problem.basis.kernel.matrix(problem.Z, problem.basis.points, lower=True)
        K = K if lower else linalg.mirror(K)
        spline = problem.design.penalty == "spline"
        return cls(K, problem.sample, problem.targets.encode, problem.design.intercept, spline)

    def solve(self, alpha: float, plan: CVPlan, last: bool = False) -> Solution | None:
        """Solve for one ``alpha``, in K's own memory if it is the `last`; None if singular."""
        G = self.K if last else self.K.copy()
        if not linalg.cholesky(linalg.add_to_diagonal(G, alpha / self.weights)):
            return None
        solved = linalg.solve(G, self._sides)
        log_determinant = 2 * np.log(G.diagonal()).sum()
        coef, v = np.hsplit(solved, [self.T.shape[1]])
        intercept = np.zeros(coef.shape[1])
        total = v.sum()
        if self.intercept:
            intercept = coef.sum(axis=0) / total
            coef = coef - v * intercept
            intercept -= np.einsum("i,ij->j", self._shift, coef)
        oof = self._left_out(alpha, coef, plan, _inverse(G, plan), v, v / total)
        contrasts = log_determinant + np.log(total) if total > 0 else None
        return Solution(alpha, coef, intercept, plan, oof, contrasts)

    def interpolate(self, plan: CVPlan) -> Solution | None:
        """Solve Eq. 3 of the MLM paper, Δ = DB, for a square D; None where that fails.

        −D is indefinite, but it is K + UVᵀ with K definite and U, V of two columns (Woodbury).
        """
        U = np.c_[self._shift, np.ones(len(self.K))]
        L = self.K
        if len(L) < 2 or not linalg.cholesky(L):
            return None
        solved = linalg.solve(L, np.c_[self.T, U])
        V = U[:, ::-1]
        coef = solved[:, :-2]
        KU = solved[:, -2:]
        (a, b), (c, d) = np.eye(2) + linalg.matmul(V.T, KU)
        if abs(a * d - b * c) <= 1e-10 * (abs(a * d) + abs(b * c)):
            return None
        correction = linalg.matmul(KU, np.array([[d, -b], [-c, a]]) / (a * d - b * c))
        coef = coef - linalg.matmul(correction, linalg.matmul(V.T, coef))
        oof = self._left_out(0.0, coef, plan, _inverse(L, plan), correction, KU[:, ::-1])
        return Solution(0.0, coef, np.zeros(coef.shape[1]), plan, oof)

    def _left_out(
        self, alpha: float, coef: Array, plan: CVPlan, inverse: Array, A: Array, B: Array
    ) -> Array:
        """Predict each unit without its group, where P = G⁻¹ − ABᵀ and `inverse` describes G⁻¹.

        A unit with targets t may take only the weight U from a distinct row's W. Its residual e
        then solves ((W − U) / α + P U / W) e = c + W (t − T) / α, which is P e = c when U = W.
        """
        at = plan.index
        truth = plan.units.mean(self.encode)
        W = self.weights[at]
        ridge = alpha or 1e-12 * self.unit
        fractions = plan.removed / W
        stays = (W - plan.removed) / ridge
        sides = coef[at]
        some = np.flatnonzero(stays)
        sides[some] += W[some, None] / ridge * (truth[some] - self.T[at[some]])
        if plan.groups is None:
            pivots = stays + (inverse - np.sum(A[at] * B[at], axis=1)) * fractions
            lone = np.abs(pivots) <= 1e-13 * inverse * fractions  # no other row is left
            return truth - sides / np.where(lone, np.nan, pivots)[:, None]
        for units in plan.batches():
            V = inverse[at[units]]
            a = A[at[units]]
            b = B[at[units]]
            M = (V @ V.swapaxes(1, 2) - a @ b.swapaxes(1, 2)) * fractions[units][:, None]
            np.einsum("gii->gi", M)[...] += stays[units]
            truth[units] -= linalg.solve_each(M, sides[units])
        return truth


def _inverse(L: Array, plan: CVPlan) -> Array:
    """Return the units' diagonal entries of (LLᵀ)⁻¹; or, for groups, a root V of all of it.

    L is overwritten. The last entries need only its trailing block.
    """
    if plan.groups is not None:
        return linalg.invert(L).T.copy()
    first = plan.index.min(initial=len(L))
    return linalg.squared_norms(linalg.invert(L[first:, first:]).T)[plan.index - first]
