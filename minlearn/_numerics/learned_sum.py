"""The learned distance, a sum of five terms, and its gradient in all of its weights.

With Δ = min(|x − z|, cap) in each column, r = √(Σ w Δ²) and ℓ = Σ b Δ:

    δ = a₁ (1 − (1 + r) e⁻ʳ) + a₂ (1 − e⁻ʳ) + a₃ (1 − e^−ℓ) + Σ c Δ + Σ d Δ²

The terms are smooth, rough, tree-like, additive and linear. The cap makes two codes of a category
equal or a constant apart. `weights` holds the rows w, b, c, d and cap.
"""

import math
from typing import Any

import numpy as np
from numba import prange

from . import Array
from .dispatch import compiled, driver, frozen, in_place, inner, run
from .distances import decay, tiled

_ROWS = 32  # per thread and turn; they share a tile while it is in cache
_WIDE = 1000  # features; with more, a tile stays in the cache only if it has few references


def tiles_of(Z: Array, size: int = 256) -> Array:
    """Lay out references for `fill`."""
    return tiled(Z, 64 if Z.shape[1] > _WIDE else size)


@inner
def _measure(x: Array, tile: Array, width: int, weights: Array, n_full: int, sums: Array) -> None:
    """Sum r², ℓ and the last two terms from the row x to a tile, into the rows of `sums`."""
    squares = sums[0]
    lengths = sums[1]
    rest = sums[2]
    for j in range(width):
        squares[j] = lengths[j] = rest[j] = 0.0
    for f in range(0, n_full, 2):  # two columns a pass; an odd one is paired with a cap of 0
        g = f + (f + 1 < n_full)
        u = x[f]
        w = weights[0, f]
        b = weights[1, f]
        c = weights[2, f]
        d = weights[3, f]
        U = x[g]
        W = weights[0, g]
        B = weights[1, g]
        C = weights[2, g]
        D = weights[3, g]
        cap = weights[4, f]
        CAP = weights[4, g] if g > f else 0.0
        for j in range(width):
            p = abs(u - tile[f, j])
            q = abs(U - tile[g, j])
            p = p if p < cap else cap
            q = q if q < CAP else CAP
            squares[j] += w * (p * p) + W * (q * q)
            lengths[j] += b * p + B * q
            rest[j] += (c + d * p) * p + (C + D * q) * q
    for f in range(n_full, len(x)):
        u = x[f]
        w = weights[0, f]
        for j in range(width):
            squares[j] += w * (u - tile[f, j]) ** 2


@compiled
def _fill(
    start: int, stop: int, X: Array, tiles: Array, weights: Array, amplitudes: Array, lower: bool,
    out: Array,
) -> None:  # fmt: skip
    """Write −δ to ``out[0]``; and r, e^−ℓ and e⁻ʳ to the other planes, if there are any."""
    size = tiles.shape[2]
    n_full = X.shape[1]
    while n_full and weights[1, n_full - 1] + weights[2, n_full - 1] + weights[3, n_full - 1] == 0:
        if weights[4, n_full - 1] < np.inf:
            break
        n_full -= 1  # the last columns may be numbers that only r uses, which are cheaper
    sums = np.empty((3, size))
    a1 = amplitudes[0]
    a2 = amplitudes[1]
    a3 = amplitudes[2]
    r = sums[0]
    flat = sums[1]
    rest = sums[2]
    for block in range(start, stop, _ROWS):
        for t in range(len(tiles)):
            for i in range(block, min(block + _ROWS, stop)):
                width = min(size, (i + 1 if lower else out.shape[2]) - t * size)
                _measure(X[i], tiles[t], width, weights, n_full, sums)
                for j in range(width):
                    r[j] = math.sqrt(r[j])
                    flat[j] = decay(flat[j])
                target = out[0, i, t * size :]
                for j in range(width):
                    near = decay(r[j])
                    value = a1 * ((1 + r[j]) * near - 1) + a2 * (near - 1) + a3 * (flat[j] - 1)
                    target[j] = value - rest[j]
                    rest[j] = near
                for plane in range(1, len(out)):
                    target = out[plane, i, t * size :]
                    for j in range(width):
                        target[j] = sums[plane - 1, j]


@driver
def _fill_all(start: int, stop: int, *rest: Any) -> None:
    for block in prange((stop - start + _ROWS - 1) // _ROWS):
        i = start + block * _ROWS
        _fill(i, min(i + _ROWS, stop), *rest)


def fill(
    X: Array, tiles: Array, weights: Array, amplitudes: Array, lower: bool, out: Array
) -> Array:
    """Fill `out`, of shape (1 or 4, n, K), and return its first plane: −δ to the references."""
    inputs = (X, tiles, weights, amplitudes, lower)
    cost = out.shape[2] * (3 * X.shape[1] + 20)
    run(_fill, _fill_all, len(X), cost, inputs, (out,), before_blas=True)
    return out[0]


@compiled
def _fill_runs(
    edges: Array, X: Array, tiles: Array, weights: Array, amplitudes: Array, lower: bool, out: Array
) -> None:
    for k in range(len(tiles)):
        _fill(edges[k], edges[k + 1], X, tiles[k : k + 1], weights, amplitudes, lower, out)


def fill_runs(X: Array, edges: Array, Z: Array, weights: Array, amplitudes: Array) -> Array:
    """Return −δ from each run of X's rows, between two `edges`, to its own references in Z."""
    out = np.empty((1, len(X), Z.shape[1]))
    _fill_runs(*map(frozen, (edges, X, Z.swapaxes(1, 2), weights, amplitudes)), False, out)
    return out[0]


@in_place
def _gradient(
    Zt: Array, caps: Array, amplitudes: Array, M: Array, planes: Array, radial: Array, tree: Array,
    by_weight: Array, by_amplitude: Array,
) -> None:  # fmt: skip
    a1 = amplitudes[0]
    a2 = amplitudes[1]
    a3 = amplitudes[2]
    for i in range(len(M)):
        s1 = s2 = s3 = 0.0
        for j in range(i):
            m = M[i, j]
            r = planes[1, i, j]
            flat = planes[2, i, j]
            near = planes[3, i, j]
            # Where r is rounding, so is every Δ² that this multiplies: the floor keeps it at 0.
            radial[j] = m * near * (a1 + a2 / (r + 1e-12)) / 2
            tree[j] = m * a3 * flat
            s1 = s1 + m * (1 - (1 + r) * near)
            s2 = s2 + m * (1 - near)
            s3 = s3 + m * (1 - flat)
        by_amplitude[0] += s1
        by_amplitude[1] += s2
        by_amplitude[2] += s3
        for f in range(len(Zt)):
            x = Zt[f, i]
            cap = caps[f]
            w = b = c = d = 0.0
            for j in range(i):
                p = abs(x - Zt[f, j])
                p = p if p < cap else cap
                w = w + radial[j] * (p * p)
                b = b + tree[j] * p
                c = c + M[i, j] * p
                d = d + M[i, j] * (p * p)
            by_weight[0, f] += w
            by_weight[1, f] += b
            by_weight[2, f] += c
            by_weight[3, f] += d


def among(Z: Array, weights: Array, amplitudes: Array) -> Array:
    """Return the lower triangles of −δ among a few hundred rows, and of what `gradient` needs."""
    planes = np.empty((4, len(Z), len(Z)))
    planes[0] = 0.0
    fill(Z, tiles_of(Z, len(Z)), weights, amplitudes, True, planes)
    return planes


def gradient(
    Z: Array, weights: Array, amplitudes: Array, M: Array, planes: Array
) -> tuple[Array, Array]:
    """Return the gradient of Σ_{j<i} Mᵢⱼ δᵢⱼ in w, b, c, d and in a, given `among` for Z."""
    out = np.zeros((4, Z.shape[1])), np.zeros(3)
    _gradient(*map(frozen, (Z.T, weights[4], amplitudes, M, planes)), *np.empty((2, len(M))), *out)
    return out
