"""asinh copies of the numbers that have a long tail, for a learned distance to choose among."""

from dataclasses import replace

import numpy as np

from ..._data.features import ASINH, NUMBER, Features, reciprocal
from ..._numerics import Array

_MOST_COPIED = 100  # features; past so many, copies could double the cost
_LEAST_GAIN = 0.02  # in correlation with the ranks; a transform that gains less is only a copy
_LONG_TAIL = 5  # a column's range, over that of the middle nine tenths of its rows


def with_asinh_copies(features: Features, X: Array) -> Features:
    """Add an asinh copy of each number that has a long tail.

    Each takes the origin and steepness that bring it closest to its own ranks. Among many features
    only the longest tails get one, and it takes the number's place.
    """
    crowded = len(features.source) > _MOST_COPIED
    index = np.flatnonzero((features.kind == NUMBER) & (features.gain > 0))
    if crowded:
        low, lower, upper, high = np.quantile(features(X)[:, index], [0, 0.05, 0.95, 1], axis=0)
        index = index[(upper > lower) & (high - low > _LONG_TAIL * (upper - lower))]
    if not len(index):
        return features
    numbers = features[index]
    U = numbers(X)
    ranks = np.column_stack([_ranks(column) for column in U.T])
    ranks *= reciprocal(len(U) * ranks.std(axis=0))

    def correlation(W: Array) -> Array:
        return np.einsum("ij,ij->j", W, ranks) * reciprocal(W.std(axis=0))

    best = correlation(U) + _LEAST_GAIN
    origins, steepnesses, spreads = np.zeros((3, U.shape[1]))
    for origin in (np.zeros(U.shape[1]), U.min(axis=0), U.max(axis=0)):  # the median, or an end
        for steepness in (1, 3, 10, 30, 100):
            W = np.arcsinh((U - origin) * steepness)
            scores = correlation(W)
            at = scores > best + 1e-3  # a sharper bend must gain more than rounding
            best[at] = scores[at]
            spreads[at] = W[:, at].std(axis=0)
            origins[at] = origin[at]
            steepnesses[at] = steepness
    copies = replace(numbers, gain=numbers.gain * steepnesses, parameter=origins * steepnesses)
    copies = replace(copies, kind=np.full(len(best), ASINH), weight=reciprocal(spreads))
    if crowded:
        features = features[np.delete(np.arange(len(features.source)), index[steepnesses > 0])]
    return features + copies[np.flatnonzero(steepnesses)]


def _ranks(values: Array) -> Array:
    """Return ranks about 0, with ties alike. scipy.stats would take a second to import."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (2.0 * np.cumsum(counts) - counts - len(values))[level]
