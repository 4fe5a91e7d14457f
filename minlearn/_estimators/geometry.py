"""The two building blocks that are useful on their own."""

import numpy as np

from .._data import arrays
from .._data.data import map_rows
from .._data.parameters import METRIC, SOLVER, check_parameters
from .._numerics import Array
from .._numerics.distances import distance_matrix
from .._numerics.memory import check_memory, dense
from .._numerics.multilateration import locator
from .base import TableLike


def pairwise_distances(X: TableLike, Y: TableLike = None, *, metric: str = "euclidean") -> Array:
    """Measure the distance from each row of X to each row of Y, in O(nKd) time.

    Small distances keep their digits however far the rows lie from the origin, and equal rows
    are at exactly 0.

    Parameters
    ----------
    X : array-like of shape (n, d)
    Y : array-like of shape (K, d), optional
        X, by default.
    metric : {"euclidean", "manhattan", "chebyshev", "cosine"}, default="euclidean"
        √Σ(x − y)², Σ|x − y|, max|x − y|, or 1 − x·y / ‖x‖‖y‖. For the last, a row of zeros is
        at 1 from every row but its like.

    Returns
    -------
    ndarray of shape (n, K)

    Examples
    --------
    >>> from minlearn import pairwise_distances
    >>> pairwise_distances([[0, 0], [3, 4]])
    array([[0., 5.],
           [5., 0.]])
    """
    check_parameters({"metric": metric}, {"metric": METRIC})
    X = arrays.matrix(arrays.in_memory(X, "pairwise_distances"))
    Y = X if Y is None else arrays.matrix(arrays.in_memory(Y, "pairwise_distances"), "Y")
    n, d = X.shape
    k = Y.shape[0]
    if Y.shape[1] != d:
        raise ValueError(f"X has {d} features and Y has {Y.shape[1]}. They must have the same.")
    size = n * k + 2 * (n + k) * d
    check_memory(size, f"A {n:,} × {k:,} distance matrix", "Pass X in batches of rows.")
    return distance_matrix(dense(X), dense(Y), metric)


def multilaterate(anchors: TableLike, distances: TableLike, *, solver: str = "lm") -> Array:
    """Find the points that lie at given distances from known anchors, in O(KS) time for each.

    ``"lm"`` returns the global minimum of Σₖ (‖y − tₖ‖² − δₖ²)², by Levenberg-Marquardt. The
    search stays within the anchors' affine hull: for collinear anchors, on their line.

    Parameters
    ----------
    anchors : array-like of shape (K, S)
        The points t.
    distances : array-like of shape (n, K)
        The distances δ, which may be noisy.
    solver : {"lm", "linear", "nearest"}, default="lm"
        ``"linear"`` solves the equations less their mean, which are linear in y, by least
        squares. ``"nearest"`` returns the anchor at the least distance.

    Returns
    -------
    ndarray of shape (n, S)

    Examples
    --------
    >>> from minlearn import multilaterate
    >>> multilaterate([[0, 0], [6, 0], [0, 8]], [[5, 5, 5]]).round(6)
    array([[3., 4.]])
    """
    check_parameters({"solver": solver}, {"solver": SOLVER})
    anchors = dense(arrays.matrix(anchors, "anchors"))
    distances = arrays.matrix(distances, "distances")
    if distances.shape[1] != len(anchors):
        raise ValueError(
            f"distances has {distances.shape[1]} columns, but there are {len(anchors)} anchors. "
            "Pass a column for each anchor."
        )
    return map_rows(locator(anchors, np.ones(len(anchors)), solver), distances)
