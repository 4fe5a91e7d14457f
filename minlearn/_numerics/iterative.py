"""Large kernel systems by conjugate gradients.

The preconditioner is a low-rank sketch FFᵀ of the kernel matrix, from a randomly pivoted Cholesky
factorisation (Chen, Epperly, Tropp and Webber). Smooth kernels then need a dozen steps of O(N²),
against the direct solve's N³/3.
"""

import numpy as np

from . import Array, linalg

_RANK = 1000
_PIVOTS_PER_ROUND = 128
_TOLERANCE = 1e-10


def _sketch(K: Array, negligible: float, rng: np.random.Generator) -> Array:
    """Return Fᵀ with FFᵀ ≈ K, drawing columns in proportion to what is still unexplained."""
    n = len(K)
    Ft, rank = np.empty((min(_RANK, n // 8) + _PIVOTS_PER_ROUND, n)), 0
    unexplained = K.diagonal().clip(0)
    while rank + _PIVOTS_PER_ROUND <= len(Ft) and unexplained.sum() > negligible:
        picks = np.unique(rng.choice(n, _PIVOTS_PER_ROUND, p=unexplained / unexplained.sum()))
        rest = np.where(np.arange(n)[:, None] >= picks, K.take(picks, axis=1), K[picks].T)
        linalg.matmul(Ft[:rank].T, Ft[:rank, picks], add_to=rest, scale=-1.0)
        kept, L = linalg.pivoted_cholesky(rest[picks], 1e-6 * unexplained[picks].max())
        if not len(kept):
            break
        new = linalg.whiten(L, rest.take(kept, axis=1))
        Ft[rank : rank + len(kept)] = new.T
        rank += len(kept)
        unexplained = (unexplained - linalg.squared_norms(new)).clip(0)
    return Ft[:rank]


def conjugate_gradients(K: Array, ridge: Array, B: Array, max_steps: int) -> Array | None:
    """Return (K + diag(ridge))⁻¹B from K's lower triangle, or None if it did not converge."""
    Ft = _sketch(K, float(ridge.min()), np.random.default_rng(0))
    Ft /= np.sqrt(ridge)
    core = linalg.add_gram(np.eye(len(Ft)), Ft) if len(Ft) else np.eye(0)
    if not linalg.cholesky(core):
        return None
    Ft /= np.sqrt(ridge)

    def precondition(R: Array) -> Array:  # Woodbury's identity
        inner = linalg.solve(core, linalg.matmul(Ft, R.T))
        return linalg.matmul(inner.T, Ft, add_to=R / ridge, scale=-1.0)

    def multiply(V: Array) -> Array:
        return linalg.symmetric_product(K, V) + ridge * V

    # Each right-hand side is a row, and leaves the loop when it has converged.
    residual = np.array(B.T, order="C")
    solution, direction = np.zeros_like(residual), np.zeros_like(residual)
    goal, previous = _TOLERANCE**2 * linalg.squared_norms(residual), np.ones(len(residual))
    for _ in range(max_steps):
        live = np.flatnonzero(linalg.squared_norms(residual) > goal)
        if not len(live):  # the running residual drifts, so confirm it
            true = linalg.squared_norms(B.T - multiply(solution))
            return solution.T if np.all(true <= 100 * goal) else None
        smoothed = precondition(residual[live])
        energy = (residual[live] * smoothed).sum(axis=1)
        direction[live] = smoothed + (energy / previous[live])[:, None] * direction[live]
        previous[live] = energy
        image = multiply(direction[live])
        curvature = (direction[live] * image).sum(axis=1)
        if not (np.all(curvature > 0) and np.all(energy > 0)):
            return None
        solution[live] += (energy / curvature)[:, None] * direction[live]
        residual[live] -= (energy / curvature)[:, None] * image
    return None
