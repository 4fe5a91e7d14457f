"""Farthest-first selection, which spreads input or output references evenly."""

import numpy as np

from .._core.kernels import EUCLIDEAN, Kernel
from .._numerics import Array


def maximin(kernel: Kernel, X: Array, count: int, columns: Array | None = None) -> Array:
    """Start at the first row, and keep adding the row farthest from those picked.

    Distance is the kernel's own if it is one, and otherwise Euclidean. Precomputed distances need
    the `columns` that belong to the rows of X.
    """
    measure = kernel if kernel.is_distance else EUCLIDEAN
    points = columns if measure.precomputed and columns is not None else X
    gaps, picks = np.full(len(X), np.inf), [0]
    while len(picks) < min(count, len(X)):
        gaps = np.minimum(gaps, -measure.matrix(X, points[picks[-1:]])[:, 0])
        gaps[picks[-1]] = -np.inf
        picks.append(int(np.argmax(gaps >= gaps.max() * (1 - 1e-9))))  # ties ignore rounding
    return np.array(picks)
