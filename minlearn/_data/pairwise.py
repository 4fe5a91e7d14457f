"""Input that relates rows to rows: precomputed distances and kernels, and graphs."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from . import arrays, lazy

_ROUNDING = 1e-5  # relative; enough for values that were computed in float32


def _check_symmetric(M: Any, name: str, size: float) -> None:
    step = M.shape[0] if issparse(M) else 256
    for start in range(0, M.shape[0], step):
        rows = slice(start, start + step)
        asymmetry = abs(M[rows].astype(np.float64) - M[:, rows].T)
        if asymmetry.max() > _ROUNDING * size:
            i, j = np.unravel_index(asymmetry.argmax(), asymmetry.shape)
            raise ValueError(
                f"{name} is not symmetric: the entries at ({start + i}, {j}) and "
                f"({j}, {start + i}) differ. Average it with its transpose."
            )


def check_precomputed(X: Any, distances: bool) -> None:
    """Check the N×N matrix given to `fit`."""
    name = f"The precomputed {'distance' if distances else 'kernel'} matrix"
    arrays.in_memory(X, "Precomputed input")
    if X.shape[0] != X.shape[1]:
        raise ValueError(
            f"{name} must be square at fit, with a row and a column for each training row, but "
            f"its shape is {X.shape}."
        )
    size = max(float(X.max()), -float(X.min()))
    diagonal = np.abs(X.diagonal(), dtype=float).max()
    _check_symmetric(X, name, size)
    if distances:
        check_distances(X, name)
    if distances and diagonal > 1e-3 * size:  # the root of a rounded square
        raise ValueError(
            f"{name} has a diagonal that is not zero, so it looks like a kernel. Pass distances, "
            "or use RLS with kernel='precomputed'."
        )
    if not distances and size and diagonal <= 1e-3 * size:
        raise ValueError(
            f"{name} has a zero diagonal, so it is indefinite, and looks like a distance matrix. "
            "Pass a kernel, or use the MLM with metric='precomputed'."
        )


def check_distances(D: Any, name: str) -> None:
    """Refuse distances that are negative by more than rounding."""
    if not lazy.is_lazy(D) and float(D.min()) < -_ROUNDING * max(float(D.max()), 0.0):
        raise ValueError(f"Negative values in data: {name} must hold distances of at least 0.")


def adjacency(graph: Any, n_rows: int) -> Any:
    """Return the user's graph as a symmetric CSR matrix; an edge given one way runs both ways."""
    W = arrays.in_memory(arrays.matrix(graph, "graph"), "The graph")
    if W.shape != (n_rows, n_rows):
        raise ValueError(
            f"graph has shape {W.shape}, but it must be square, with a row and a column for each "
            f"of the {n_rows} rows of X."
        )
    W = csr_array(W, dtype=np.float64, copy=True)
    if W.min() < 0:
        i, j = np.unravel_index(W.argmin(), W.shape)
        raise ValueError(
            f"graph has the negative weight {W.min():g} at row {i}, column {j}. Edge weights are "
            "similarities of at least 0; pass the adjacency matrix, not its Laplacian."
        )
    W = W.maximum(W.T)
    W.eliminate_zeros()
    return W
