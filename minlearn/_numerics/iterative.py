"""Large kernel systems by conjugate gradients.

The preconditioner is P = FFᵀ + D: the Nyström sketch of the kernel on its first rows, and the rest
of its diagonal (Snelson and Ghahramani, 2006). A smooth kernel then needs a dozen or two steps of
O(N²), against the direct solve's N³/3.
"""

import numpy as np

from . import Array, linalg

_RANK = 1000
_ROWS_PER_STEP = 100  # with N over this many steps in all, the direct solve would be nearly done
_FEWEST_STEPS = 20  # that a right-hand side is likely to need
_ROUGH = 1.5  # D over the ridge; past this, steps are many, and the diagonal is off by over 3%
_LEAST_RIDGE = 1e-9  # of the trace; with less, rounding could pass for convergence
_TOLERANCE = 1e-10


def solve(K: Array, ridge: Array, B: Array) -> tuple[Array, Array] | None:
    """Return G⁻¹B for G = K + diag(ridge), and about G⁻¹'s diagonal; None if that would be slow.

    K's rows must come in random order. Only its lower triangle is read.
    """
    n_steps = len(K) // _ROWS_PER_STEP // B.shape[1]
    if n_steps < _FEWEST_STEPS or ridge.min() <= _LEAST_RIDGE * K.trace():
        return None
    rank = min(_RANK, len(K) // 8)
    F = K[:, :rank].copy()
    F = linalg.whiten(linalg.shifted_cholesky(linalg.mirror(F[:rank])), F)
    D = ridge + (K.diagonal() - linalg.squared_norms(F)).clip(0)
    if np.average(D / ridge, weights=1 / ridge) > _ROUGH:
        return None
    F /= np.sqrt(D)[:, None]
    U = linalg.whiten(linalg.shifted_cholesky(linalg.add_gram(np.eye(rank), F.T)), F)
    U /= np.sqrt(D)[:, None]  # P⁻¹ = D⁻¹ − UUᵀ, by Woodbury's identity

    solved, units = np.zeros(B.shape[::-1]), np.abs(B).max(axis=0).clip(1e-300)
    for x, b in zip(solved, (B / units).T, strict=True):
        residual, direction, before = b.copy(), 0 * b, 1.0
        for _ in range(n_steps):
            if np.abs(residual).max() <= _TOLERANCE:
                break
            z = residual / D - linalg.matmul(linalg.matmul(residual[None], U), U.T)[0]
            energy = np.sum(residual * z)
            direction, before = z + energy / before * direction, energy
            image = linalg.symmetric_product(K, direction) + ridge * direction
            length = energy / np.sum(direction * image)
            x += length * direction
            residual -= length * image
        else:
            return None
    # A row's neighbours explain between none and all of what the sketch has left of it.
    return solved.T * units, (1 / D - linalg.squared_norms(U)) * np.sqrt(D / ridge)
