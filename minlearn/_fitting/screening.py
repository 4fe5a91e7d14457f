"""Narrowing a wide table, to the columns that clearly matter and components of them all."""

import numpy as np

from .._core.features import reciprocal
from .._numerics import Array, linalg
from .._numerics.memory import dense

MOST_COLUMNS = 100  # that get weights of their own; each costs a pass over the pairs
_COMPONENTS = 48  # stand for the others, which in images and spectra are nearly of low rank


def significant(U: Array, Y: Array) -> Array:
    """Select columns forwards, while one or its square explains more of Y than chance would."""
    n, d = U.shape
    V, Y, chosen = dense(np.c_[U, (U - U.mean(axis=0)) ** 2]), dense(Y - Y.mean(axis=0)), []
    V -= V.mean(axis=0)
    least = 1e-6 * linalg.squared_norms(V.T)  # what is left of a column that the others span
    chance = 2 * np.log(2 * d * Y.shape[1]) + 2  # the largest of so many χ², with room to spare
    for used in range(min(MOST_COLUMNS, n // 4)):
        sizes, unexplained = linalg.squared_norms(V.T), linalg.squared_norms(Y.T)
        shares = linalg.matmul(V.T, Y) ** 2 * reciprocal(unexplained + 1e-9 * n)
        shares = shares.max(axis=1) * reciprocal(np.where(sizes > least, sizes, 0.0))
        best = int(np.argmax(shares >= shares.max() * (1 - 1e-9)))  # ties ignore rounding
        if (n - used) * shares[best] < chance:
            break
        chosen.append(best % d)
        axis = V[:, best : best + 1] / np.sqrt(sizes[best])
        for A in (V, Y):
            linalg.matmul(axis, linalg.matmul(axis.T, A), add_to=A, scale=-1.0)
    return np.unique(np.array(chosen, dtype=np.intp))


def components(U: Array, variance: float) -> Array:
    """Return the map to U's leading principal components, scaled to this total variance."""
    U = U - U.mean(axis=0)
    tall = len(U) > U.shape[1]
    values, vectors = linalg.eigh(linalg.matmul(*((U.T, U) if tall else (U, U.T))))
    kept = np.flatnonzero(values > 1e-9 * values[-1])[-_COMPONENTS:]
    axes = (
        vectors[:, kept] if tall else linalg.matmul(U.T, vectors[:, kept] / np.sqrt(values[kept]))
    )
    return axes * np.sqrt(variance * len(U) / values[kept].sum())
