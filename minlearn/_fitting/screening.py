"""Finding the columns of a wide table that clearly matter."""

import numpy as np

from .._core.features import reciprocal
from .._numerics import Array, linalg
from .._numerics.memory import dense

_MOST = 100  # columns; each costs a pass over the table


def significant(U: Array, Y: Array) -> Array:
    """Select columns forwards, while one or its square explains more of Y than chance would."""
    n, d = U.shape
    V, Y, chosen = dense(np.c_[U, (U - U.mean(axis=0)) ** 2]), dense(Y - Y.mean(axis=0)), []
    V -= V.mean(axis=0)
    least = 1e-6 * linalg.squared_norms(V.T)  # what is left of a column that the others span
    chance = 2 * np.log(2 * d * Y.shape[1]) + 2  # the largest of so many χ², with room to spare
    for used in range(min(_MOST, n // 4)):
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
