"""Finding the values at which the target jumps, as it does at a rule such as "over 30".

Distances and tables are smooth, and would smear such a jump; so it gets a feature of its own. A
small regression tree proposes thresholds, each among the rows of its node. One is kept if two lines
that meet there fit clearly worse than two that need not: a test of regression discontinuity.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from .._data import encoding, limits
from .._data.features import ASINH, NUMBER, Features, moments, reciprocal
from .._data.folds import capped
from .._data.sample import Sample
from .._model.links import Link
from .._numerics import Array, linalg

_ENTRIES = 2**16  # of the rows; the tree then takes some 20 ms
_FEWEST_ROWS = 2400  # however wide they are
_DEPTH = 5
_LEAF_ROWS = 10
_MOST_LEVELS = 30  # of a category that may be split, by its levels' shrunken means
_SHRINKAGE = 20  # rows
_FEWEST_VALUES = 12  # between fewer, every step is a jump, and the tables have a knot for each
_NEAR_ROWS = 30  # on each side of a threshold, at least, through which the lines are drawn
_SPLIT_EVIDENCE = 15.0  # twice the log likelihood ratio
_JUMP_EVIDENCE = 18.0  # likewise
_LEAST_JUMP = 0.6  # of the target's deviation; a smaller one is mostly a bend that lines miss
_MOST_JUMPS = 8
_HEIGHT = 2.0  # of a step, in standard deviations of a number

NO_JUMPS = Features.of(np.arange(0))


def jump_features(sample: Sample, kinds: Array, link: Link) -> Features:
    """Return a feature for each threshold, which rises between the values on either side of it."""
    wide = len(kinds) > limits.WEIGHTED_COLUMNS or sample.Y.shape[1] > limits.FEW_CLASSES
    if wide or sample.groups is not None:  # what is peculiar to one group would pass for a jump
        return NO_JUMPS
    rows = sample.last(max(_ENTRIES // len(kinds), _FEWEST_ROWS))
    features = encoding.encode(rows, kinds, None, codes=True)
    Y = rows.mean(link.loss_response)
    weights = capped(rows.weights)
    mean, deviation = moments(Y, weights)
    V = features(rows.X).T.copy()
    Y = np.arcsinh((Y - mean) * reciprocal(deviation))
    for codes in V[: features.n_codes]:
        levels, level = np.unique(codes, return_inverse=True)
        means = np.bincount(level, Y[:, -1]) / (np.bincount(level) + _SHRINKAGE)
        codes[:] = means[level] * (len(levels) <= _MOST_LEVELS)
    order = np.argsort(V, axis=1, kind="stable")
    rising = np.take_along_axis(V, order, axis=1)
    n_values = 1 + np.count_nonzero(np.diff(rising), axis=1)
    graded = (features.kind == NUMBER) & np.isin(kinds[features.source], ("number", "time"))
    graded &= n_values >= _FEWEST_VALUES

    jumps: dict[tuple[int, float], tuple[float, float]] = {}
    for j, node, cut in _splits(rising, order, Y, weights, _DEPTH):
        x = V[j, node]
        evidence = _jump(x, Y[node], weights[node], cut) if graded[j] else 0.0
        if evidence > _JUMP_EVIDENCE:
            jumps.setdefault((j, x[cut - 1]), (x[cut], round(evidence, 3)))
    found = NO_JUMPS
    for j, low in sorted(jumps, key=lambda key: -jumps[key][1])[:_MOST_JUMPS]:
        high = jumps[j, low][0]
        weight = _HEIGHT / np.arcsinh(1)
        ramp = {"low": low, "high": high, "center": low, "gain": 1 / (high - low), "weight": weight}
        found += Features.of(features.source[[j]], ASINH, fill=features.fill[j], **ramp)
    return found


def _keys(jumps: Features) -> list[tuple[int, float, float]]:
    return list(zip(jumps.source, jumps.low, jumps.high, strict=True))


def is_among(jumps: Features, others: Features) -> Array:
    """Mark the jumps that are also among the others."""
    return np.array([key in _keys(others) for key in _keys(jumps)], dtype=bool)


def union(found: list[Features]) -> Features:
    """Return each of the folds' jumps once."""
    return reduce(lambda all_, new: all_ + new[~is_among(new, all_)], found)


def _splits(
    values: Array, order: Array, Y: Array, weights: Array, depth: int
) -> Iterator[tuple[int, Array, int]]:
    """Yield each split's feature, its node's rows in that order, and how many of them go left.

    For each feature, `order` has the node's rows as that sorts them, and `values` its own values.
    """
    n = order.shape[1]
    if n < 2 * _LEAF_ROWS:
        return
    node = order[0]
    own = weights[node]
    total = own.sum()
    centered = Y - np.average(Y[node], 0, own)
    cuts = slice(_LEAF_ROWS - 1, n - _LEAF_ROWS)  # the rows after which it may be cut
    sums = np.vstack([weights, weights * centered.T]).take(order, axis=1).cumsum(axis=2)[..., cuts]
    gains = np.einsum("sfi,sfi->fi", sums[1:], sums[1:])
    gains /= np.maximum(sums[0] * (1 - sums[0] / total), 1e-300)
    steps = values[:, 1:][:, cuts] - values[:, cuts]
    gains *= steps > 1e-9 * (values[:, -1:] - values[:, :1])  # by more than rounding
    j, last = divmod(int(np.argmax(gains >= gains.max() * (1 - 1e-9))), gains.shape[1])
    spread = np.sum(own * (linalg.squared_norms(centered[node]) + 1e-9))
    if n * gains[j, last] <= _SPLIT_EVIDENCE * spread:
        return
    n_left = last + _LEAF_ROWS
    yield j, order[j], n_left
    if depth == 1:
        return
    is_left = np.zeros(len(Y), dtype=bool)
    is_left[order[j, :n_left]] = True
    goes_left = is_left.take(order)
    for side in (goes_left, ~goes_left):
        kept = np.flatnonzero(side).reshape(len(order), -1)
        yield from _splits(values.take(kept), order.take(kept), Y, weights, depth - 1)


def _jump(x: Array, Y: Array, weights: Array, cut: int) -> float:
    """Return the evidence that Y jumps just before the index `cut` along the rising x."""
    reach = max(_NEAR_ROWS, min(cut, len(x) - cut) // 2)
    near = (x[max(cut - reach, 0)] <= x) & (x <= x[min(cut + reach, len(x)) - 1])
    u = (x - x[cut - 1] - (x[cut] - x[cut - 1]) / 2)[near]
    root = np.sqrt(weights[near])[:, None]
    u /= np.abs(u).max()
    A = np.c_[np.ones(len(u)), u, u.clip(0), u > 0, Y[near]] * root
    G = linalg.matmul(A.T, A)
    L = linalg.shifted_cholesky(linalg.add_to_diagonal(G[:4, :4].copy(), 1e-6 * G[0, 0]))
    parts = linalg.whiten(L, G[4:, :4].copy())  # what each column explains, beyond those before
    if np.abs(parts[:, 3]).max() < _LEAST_JUMP * L[3, 3]:
        return 0.0
    rss = G[4:, 4:].trace() - np.sum(parts**2)
    return len(u) * float(np.log1p(np.sum(parts[:, 3] ** 2) / max(rss, 1e-6 * G[0, 0])))
