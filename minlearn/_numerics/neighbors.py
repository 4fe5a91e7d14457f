"""Nearest-neighbour graphs and their Laplacians, as scipy's sparse arrays."""

import numpy as np
from scipy import sparse

from . import Array, threads
from .distances import distance_matrix
from .memory import blocks, spans

_TREE_QUERIES = 512  # a job for one thread, short enough for Ctrl-C
_TREE_FEATURES = 10  # beyond this a k-d tree visits most rows anyway


def partitioned(values: Array, count: int) -> Array:
    """Order the values so that the `count` least come first, with ties as they were.

    ``np.argpartition`` would leave an order that differs between processors.
    """
    pivot = np.partition(values, count - 1)[count - 1]
    return np.argsort((values >= pivot).view(np.int8) + (values > pivot), kind="stable")


def least(D: Array, count: int) -> tuple[Array, Array]:
    """Return the indices and values of each row's `count` least entries: rising, then earliest."""
    pivots = np.partition(D, count - 1, axis=1)[:, count - 1 : count]
    rows, near = np.divmod(np.flatnonzero(pivots >= D), D.shape[1])
    near = near[np.lexsort((D[rows, near], rows))]
    near = near[np.searchsorted(rows, np.arange(len(D)))[:, None] + np.arange(count)]
    return near, np.take_along_axis(D, near, axis=1)


def nearest_neighbors(X: Array, count: int, gram: bool = False) -> tuple[Array, Array]:
    """Return the numbers of each row's `count` nearest other rows, and the rising distances.

    With `gram`, X is a kernel matrix, and distances are those of its feature space.
    """
    n = len(X)
    neighbors = np.empty((n, count + 1), dtype=np.intp)
    distances = np.empty((n, count + 1))
    if X.shape[1] <= _TREE_FEATURES and not gram:
        from scipy.spatial import KDTree

        # A tree cannot split equal rows, so it holds no more of each than can be neighbours.
        same = np.unique(X, axis=0, return_inverse=True)[1].ravel()
        order = np.argsort(same, kind="stable")
        held = np.sort(order[np.arange(n) - np.searchsorted(same[order], same[order]) <= count])
        tree = KDTree(X[held])
        index = np.arange(1, count + 2)

        def query(rows: slice) -> None:
            distances[rows], found = tree.query(X[rows], index)
            neighbors[rows] = held[found]

        threads.parallel_map(query, spans(n, _TREE_QUERIES))
    else:
        for rows in blocks(n, n, at_least=128):
            if gram:
                D = np.sqrt((X.diagonal()[rows, None] + X.diagonal() - 2 * X[rows]).clip(0))
            else:
                D = distance_matrix(X[rows], X)
            neighbors[rows], distances[rows] = least(D, count + 1)
    # Drop the row itself. Among many duplicates it may be absent; then drop the farthest.
    other = neighbors != np.arange(n)[:, None]
    other[other.all(axis=1), -1] = False
    return neighbors[other].reshape(n, count), distances[other].reshape(n, count)


def clusters_within(X: Array, radius: float, count: int) -> Array:
    """Number the clusters that join each row to as many as `count` others within the radius."""
    from scipy.sparse import csgraph
    from scipy.spatial import KDTree

    tree = KDTree(X)

    def links(part: slice) -> Array:
        lengths, near = tree.query(X[part], count + 1, distance_upper_bound=radius)
        rows, index = np.nonzero(np.isfinite(lengths))
        return np.array([part.start + rows, near[rows, index]])

    ends = np.hstack(threads.parallel_map(links, spans(len(X), _TREE_QUERIES)))
    graph = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends.astype(np.int32))), (len(X),) * 2)
    return csgraph.connected_components(graph, directed=False)[1]


def typical_distance(X: Array) -> float:
    """Return the root mean squared distance between two random rows."""
    return float(np.sqrt(2 * (X - X[0]).var(axis=0).sum()))


def adjacency(neighbors: Array, distances: Array, heat: bool) -> sparse.csr_array:
    """Join two rows when either is a neighbour of the other.

    An edge weighs 1, or with `heat` exp(−d² / 2σ²), where σ is the mean length of an edge.
    """
    n, count = neighbors.shape
    weights = np.ones(distances.shape)
    if heat and distances.any():
        # The floor keeps an outlier attached, which underflow would not.
        weights = np.exp(-np.minimum((distances / distances.mean()) ** 2 / 2, 200))
    W = sparse.csr_array((weights.ravel(), neighbors.flatten(), count * np.arange(n + 1)), (n, n))
    return W.maximum(W.T)


def laplacian(W: sparse.csr_array, normalize: bool) -> sparse.csr_array:
    """Return D − W, or D^(−1/2) (D − W) D^(−1/2), where D holds the degrees."""
    degrees = np.asarray(W.sum(axis=1)).ravel()
    L = sparse.dia_array((degrees, 0), W.shape) - W
    if normalize:
        scale = sparse.dia_array((np.where(degrees > 0, degrees, 1.0) ** -0.5, 0), W.shape)
        L = scale @ L @ scale
    return L.tocsr()


def unreached(W: sparse.csr_array, labeled: Array) -> Array:
    """Mark the rows from which no path leads to one of the `labeled` rows."""
    from scipy.sparse.csgraph import connected_components

    _, parts = connected_components(W, directed=False)
    return ~np.isin(parts, parts[labeled])
