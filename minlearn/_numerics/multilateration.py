"""Finding a point from its distances δ to K anchors t (Eq. 6 of Souza Junior et al., 2013).

With the anchors centred and w = δ² − ‖t‖², the mean of (‖y − t‖² − δ²)² is, up to a constant,

    F(y) = (‖y‖² − m)² + 2 yᵀCy + 4 yᵀg,    m = mean(w),  g = mean(w t),  C = 2 mean(t tᵀ).

So one pass over δ leaves S + 1 numbers, and in C's eigenbasis each step costs O(S). A stationary
point solves (μ + C) y = −g with μ = ‖y‖² − m, and it is the global minimum when μ + C is
semidefinite. Levenberg-Marquardt runs first; when its answer fails that test, bisection on μ
finds the point that passes.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import prange

from . import Array, linalg
from .dispatch import compiled, driver, run

_ROWS = 64


@compiled
def _levenberg_marquardt(m: float, g: Array, C: Array, y: Array, step: Array) -> bool:
    """Descend from the centroid, into y; say whether it reached the global minimum."""
    for s in range(len(g)):
        y[s] = 0.0
    damping = max(m, 0.0)
    mu = -m
    for _ in range(40):
        # The damped Hessian is diagonal plus 2yyᵀ, which Sherman-Morrison inverts.
        shift = max(mu + damping, -0.9999 * C[-1])
        along = 0.0
        weight = 0.5
        for s in range(len(g)):
            step[s] = ((mu + C[s]) * y[s] + g[s]) / (shift + C[s])
            along += y[s] * step[s]
            weight += y[s] * y[s] / (shift + C[s])
        size = growth = change = 0.0
        for s in range(len(g)):
            step[s] = along / weight * y[s] / (shift + C[s]) - step[s]
            size += step[s] * step[s]
            gain = step[s] * (2 * y[s] + step[s])
            growth += gain
            change += 2 * C[s] * gain + 4 * step[s] * g[s]
        settled = size <= 1e-20 * (mu + m + C[-1])
        if settled or change + growth * (2 * mu + growth) < 0:
            squared = 0.0
            for s in range(len(g)):
                y[s] += step[s]
                squared += y[s] * y[s]
            mu = squared - m
            if settled:
                return damping <= C[-1] and mu > -0.999 * C[-1]
            damping *= 0.1
        else:
            damping = 10 * damping + C[-1]
    return False


@compiled
def _bisect(m: float, g: Array, C: Array, y: Array) -> None:
    """Solve ‖y(μ)‖² = m + μ for μ > −min C, where the left side falls and the right one rises."""
    least = C[-1]
    low = 1e-140  # bounds on μ + min C
    high = 1.0 + abs(m) + least
    for s in range(len(g)):
        high += abs(g[s])
    surplus = 0.0
    for turn in range(65):
        middle = math.sqrt(low * high) if turn < 64 else high
        surplus = m + (middle - least)
        for s in range(len(g)):
            y[s] = -g[s] / (middle + (C[s] - least))
            surplus -= y[s] * y[s]
        if surplus < 0:
            low = middle
        else:
            high = middle
    if low == 1e-140:  # g has no part along the flattest axis: the two minima mirror each other
        y[-1] = math.sqrt(y[-1] * y[-1] + max(surplus, 0.0))


@compiled
def _locate(
    start: int, stop: int, distances: Array, unit: float, moments: Array, offsets: Array,
    C: Array, linear: bool, out: Array,
) -> None:  # fmt: skip
    sums = np.empty(len(moments))
    step = np.empty(len(C))
    for i in range(start, stop):
        delta = distances[i]
        y = out[i]
        for s in range(len(moments)):
            total = 0.0
            for k in range(len(delta)):
                total += moments[s, k] * (delta[k] * unit) ** 2
            sums[s] = total - offsets[s]
        m = sums[0]
        g = sums[1:]
        if linear:
            for s in range(len(C)):
                y[s] = -g[s] / C[s]
        elif not _levenberg_marquardt(m, g, C, y, step):
            _bisect(m, g, C, y)


@driver
def _locate_all(start: int, stop: int, *rest: Any) -> None:
    for block in prange((stop - start + _ROWS - 1) // _ROWS):
        i = start + block * _ROWS
        _locate(i, min(i + _ROWS, stop), *rest)


def locator(anchors: Array, weights: Array, solver: str) -> Callable[[Array], Array]:
    """Prepare the map from (n, K) distances to (n, S) points, for weighted (K, S) anchors."""
    if solver == "nearest":
        return lambda distances: anchors[distances.argmin(axis=1)]
    weights = weights / weights.sum()
    offset = anchors - anchors[0]
    center = (weights[:, None] * offset).sum(axis=0)
    size = float(np.abs(offset - center).max())
    if size == 0:
        return lambda distances: np.tile(anchors[0], (len(distances), 1))
    centered = (offset - center) / size

    # Stay inside the anchors' affine hull: the side of it that a point lies on cannot be told.
    spread, axes = linalg.principal_axes(centered * np.sqrt(weights)[:, None])
    rounding = 100 * linalg.EPS * np.abs(anchors).max() / size
    rank = max(1, int(np.sum(spread > 1e-9 * spread[0] + rounding)))
    t = linalg.matmul(centered, axes[:rank].T)

    moments = np.vstack([weights, weights * t.T])
    offsets = (moments * linalg.squared_norms(t)).sum(axis=1)
    inputs = (1 / size, moments, offsets, 2 * spread[:rank] ** 2, solver == "linear")

    def locate(distances: Array) -> Array:
        y = np.empty((len(distances), rank))
        run(_locate, _locate_all, len(y), moments.size + 500, (distances, *inputs), (y,))
        return anchors[0] + (center + linalg.matmul(y, axes[:rank], scale=size))

    return locate
