"""Distances from rows to references, and functions of them, in one compiled loop.

The loop takes four rows against a tile of references. It subtracts before it squares, so offsets
such as timestamps cost no digits, and the references lie transposed so that it vectorises. While
the tile is in cache a *shape* turns each distance into a kernel value, which is then either
stored (`fill`) or multiplied into coefficients and forgotten (`apply`).

With many features a matrix product is faster, and gives the squared Euclidean distances instead.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import prange

from . import Array, linalg
from .dispatch import as_written, compiled, driver, frozen, inner, run
from .memory import blocks

# How coordinate differences combine.
SQUARES, ABSOLUTES, LARGEST = range(3)
# What is made of the result s, with g for gamma: gs, g√s, exp(−gs), and Matérn functions of g√s.
SCALED, ROOT, EXPONENTIAL, MATERN32, MATERN52 = range(5)

_TILE = 256  # references; four rows of their values stay in the first-level cache
_ROWS = 32  # per thread and turn
_MANY_FEATURES = 64  # from here on, BLAS's product beats the loop
_FUSED_TARGETS = 32  # and above this, it is the faster way to multiply by the coefficients
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it rounds to n, and leaves n + 1023 in the lowest bits


class Profile(NamedTuple):
    """A radial kernel. A new one needs a row in `KERNELS`, and a branch in `_profile`."""

    norm: int
    shape: int
    power: int  # gamma's unit is 1 / length to this power


KERNELS = {
    "rbf": Profile(SQUARES, EXPONENTIAL, 2),
    "laplacian": Profile(ABSOLUTES, EXPONENTIAL, 1),
    "matern32": Profile(SQUARES, MATERN32, 1),
    "matern52": Profile(SQUARES, MATERN52, 1),
}


# `learned_sum` calls this too, and numba's cache of that file will not see an edit here.
@as_written
def decay(x: float) -> float:
    """Return exp(−x) for x ≥ 0, as 2ⁿ × exp(r). Unlike the C library's, this form vectorises."""
    t = x if x < 231.0 else 231.0
    rounded = t * -1.4426950408889634 + _ROUNDER
    r = (_ROUNDER - rounded) * 0.6931471805599453 - t  # |r| ≤ ln 2 / 2, where 13 terms are exact
    s = r * r
    q = s * s  # Estrin's scheme cuts the Taylor series into short chains, which run side by side
    low = 1 + r + s * (1 / 2 + r * (1 / 6))
    middle = 1 / 24 + r * (1 / 120) + s * (1 / 720 + r * (1 / 5040))
    high = 1 / 3628800 + r * (1 / 39916800) + s * (1 / 479001600)
    series = low + q * (middle + q * (1 / 40320 + r * (1 / 362880) + s * high))
    two_to_n = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
    # Values under 1e-100 become 0: their products would be subnormal, which stalls BLAS.
    return series * two_to_n if x < 230.0 else 0.0


@inner
def _profile(values: Array, width: int, shape: int, gamma: float) -> None:
    if shape == SCALED:
        for j in range(width):
            values[j] *= gamma
    elif shape == ROOT:
        for j in range(width):
            values[j] = gamma * math.sqrt(values[j])
    elif shape == EXPONENTIAL:
        for j in range(width):
            values[j] = decay(gamma * values[j])
    else:
        order, curve = (3.0, 0.0) if shape == MATERN32 else (5.0, 1 / 3)
        for j in range(width):
            r = min(gamma * math.sqrt(order * values[j]), 231.0)
            values[j] = (1 + r + curve * r * r) * decay(r)


@inner
def _combine(x: Array, y: Array, tile: Array, width: int, norm: int, p: Array, q: Array) -> None:
    """Measure the rows x and y against a tile, into p and q."""
    for j in range(width):
        p[j] = q[j] = 0.0
    done = len(x) - len(x) % 4 if norm == SQUARES else 0
    for f in range(0, done, 4):
        x0 = x[f]
        x1 = x[f + 1]
        x2 = x[f + 2]
        x3 = x[f + 3]
        y0 = y[f]
        y1 = y[f + 1]
        y2 = y[f + 2]
        y3 = y[f + 3]
        t0 = tile[f]
        t1 = tile[f + 1]
        t2 = tile[f + 2]
        t3 = tile[f + 3]
        for j in range(width):
            a = t0[j]
            b = t1[j]
            c = t2[j]
            d = t3[j]
            p[j] += (x0 - a) ** 2 + (x1 - b) ** 2 + (x2 - c) ** 2 + (x3 - d) ** 2
            q[j] += (y0 - a) ** 2 + (y1 - b) ** 2 + (y2 - c) ** 2 + (y3 - d) ** 2
    for f in range(done, len(x)):
        x0 = x[f]
        y0 = y[f]
        t0 = tile[f]
        for j in range(width):
            a = abs(x0 - t0[j])
            b = abs(y0 - t0[j])
            if norm == SQUARES:
                p[j] += a * a
                q[j] += b * b
            elif norm == ABSOLUTES:
                p[j] += a
                q[j] += b
            else:
                p[j] = max(p[j], a)
                q[j] = max(q[j], b)


@inner
def _multiply(values: Array, width: int, coef: Array, sums: Array) -> None:
    """Add four rows of values times a tile of coefficients to `sums`, three targets at a time."""
    p = values[0]
    q = values[1]
    r = values[2]
    s = values[3]
    for t in range(0, len(coef), 3):
        u = coef[t]
        v = coef[t + 1]
        w = coef[t + 2]
        pu = qu = ru = su = pv = qv = rv = sv = pw = qw = rw = sw = 0.0
        for j in range(width):
            pu = pu + p[j] * u[j]
            pv = pv + p[j] * v[j]
            pw = pw + p[j] * w[j]
            qu = qu + q[j] * u[j]
            qv = qv + q[j] * v[j]
            qw = qw + q[j] * w[j]
            ru = ru + r[j] * u[j]
            rv = rv + r[j] * v[j]
            rw = rw + r[j] * w[j]
            su = su + s[j] * u[j]
            sv = sv + s[j] * v[j]
            sw = sw + s[j] * w[j]
        for row, totals in enumerate(((pu, pv, pw), (qu, qv, qw), (ru, rv, rw), (su, sv, sw))):
            for k in range(3):
                sums[row, t + k] += totals[k]


@compiled
def _sweep(
    start: int, stop: int, X: Array, tiles: Array, count: int, norm: int, shape: int,
    gamma: float, lower: bool, coef: Array, out: Array,
) -> None:  # fmt: skip
    values = np.empty((4, _TILE))
    sums = np.empty((4, coef.shape[1]))
    for i in range(start, stop, 4):
        n_rows = min(4, stop - i)  # a short group repeats its last row
        for row in range(4):
            for t in range(coef.shape[1]):
                sums[row, t] = 0.0
        for first in range(0, min(i + 4, count) if lower else count, _TILE):
            width = min(_TILE, count - first)
            for row in range(0, 4, 2):
                x = X[min(i + row, stop - 1)]
                y = X[min(i + row + 1, stop - 1)]
                _combine(x, y, tiles[first // _TILE], width, norm, values[row], values[row + 1])
            for row in range(4):
                _profile(values[row], width, shape, gamma)
            if len(coef):
                _multiply(values, width, coef[first // _TILE], sums)
            else:
                for row in range(n_rows):
                    source = values[row]
                    target = out[i + row, first:]
                    for j in range(width):
                        target[j] = source[j]
        for row in range(n_rows):
            for t in range(out.shape[1] if len(coef) else 0):
                out[i + row, t] = sums[row, t]


@driver
def _sweep_all(start: int, stop: int, *rest: Any) -> None:
    for block in prange((stop - start + _ROWS - 1) // _ROWS):
        i = start + block * _ROWS
        _sweep(i, min(i + _ROWS, stop), *rest)


@compiled
def _finish(
    start: int, stop: int, X: Array, Z: Array, x_norms: Array, z_norms: Array, shape: int,
    gamma: float, out: Array,
) -> None:  # fmt: skip
    """Turn −2x·z into kernel values, measuring again where the sum cancelled."""
    for i in range(start, stop):
        row = out[i]
        own = x_norms[i]
        cancelled = 0
        for j in range(len(Z)):
            row[j] += own + z_norms[j]
            cancelled += row[j] <= 1e-3 * (own + z_norms[j])
        for j in range(len(Z) if cancelled else 0):
            if row[j] <= 1e-3 * (own + z_norms[j]):
                total = 0.0
                for f in range(X.shape[1]):
                    total += (X[i, f] - Z[j, f]) ** 2
                row[j] = total
        _profile(row, len(Z), shape, gamma)


@driver
def _finish_all(start: int, stop: int, *rest: Any) -> None:
    for block in prange((stop - start + _ROWS - 1) // _ROWS):
        i = start + block * _ROWS
        _finish(i, min(i + _ROWS, stop), *rest)


class Form(NamedTuple):
    """Which function of which distance."""

    norm: int
    shape: int
    gamma: float


def _by_product(Z: Array, form: Form) -> bool:
    return form.norm == SQUARES and Z.shape[1] >= _MANY_FEATURES and len(Z) >= 32


def tiled(A: Array, size: int = _TILE) -> Array:
    """Return the rows of A as (tiles, columns, rows), aligned so that no vector load is split."""
    shape = (math.ceil(len(A) / size), A.shape[1], min(8 * math.ceil(len(A) / 8), size))
    space = np.empty(math.prod(shape) + 8)
    tiles = space[-space.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)
    for tile, first in zip(tiles, range(0, len(A), size), strict=True):
        tile[:, : len(A) - first] = A[first : first + size].T
    return tiles


def fill(X: Array, Z: Array, form: Form, lower: bool = False, before_blas: bool = False) -> Array:
    """Return the (n, K) matrix of values; with `lower`, the upper triangle may be left at zero."""
    if not _by_product(Z, form):
        out = (np.zeros if lower else np.empty)((len(X), len(Z)))
        no_coef = np.empty((0, 0, 0))
        inputs = np.asarray(X, dtype=np.float64), tiled(Z), len(Z), *form, lower, no_coef
        cost = max(len(Z), 16) * (Z.shape[1] + 8)
        run(_sweep, _sweep_all, len(X), cost, inputs, (out,), before_blas)
        return out
    center = Z.mean(axis=0)
    centered_x = X - center
    centered_z = Z - center
    out = linalg.matmul(centered_x, centered_z.T, scale=-2.0)
    norms = linalg.squared_norms(centered_x), linalg.squared_norms(centered_z)
    arguments = (X, Z, *norms, form.shape, form.gamma)
    run(_finish, _finish_all, len(X), 10 * len(Z), arguments, (out,), before_blas=True)
    return out


def expansion(Z: Array, form: Form, coef: Array) -> Callable[[Array], Array]:
    """Prepare the function X ↦ ``fill(X, Z, form) @ coef``, which never builds that matrix."""

    def in_blocks(X: Array) -> Array:
        out = np.zeros((len(X), coef.shape[1]))
        for rows in blocks(len(X), len(Z)):
            linalg.matmul(fill(X[rows], Z, form, before_blas=True), coef, add_to=out[rows])
        return out

    if not 0 < coef.shape[1] <= _FUSED_TARGETS or _by_product(Z, form):
        return in_blocks
    cost = max(len(Z), 16) * (Z.shape[1] + coef.shape[1] + 8)
    padded = np.pad(coef, ((0, 0), (0, -coef.shape[1] % 3)))
    inputs = (frozen(tiled(Z)), len(Z), *form, False, frozen(tiled(padded)))

    def fused(X: Array) -> Array:
        out = np.zeros((len(X), coef.shape[1]))
        run(_sweep, _sweep_all, len(X), cost, (X, *inputs), (out,))
        return out

    return fused


METRICS = {
    "euclidean": Form(SQUARES, ROOT, 1.0),
    "manhattan": Form(ABSOLUTES, SCALED, 1.0),
    "chebyshev": Form(LARGEST, SCALED, 1.0),
    "cosine": Form(SQUARES, SCALED, 0.5),  # between the rows' `directions`
}


def directions(X: Array) -> Array:
    """Scale rows to unit length. Zero rows get an axis of their own, at distance 1 from others."""
    largest = np.abs(X).max(axis=1, keepdims=True)
    rows = np.hstack([X / np.where(largest > 0, largest, 1), largest == 0])
    return rows / np.sqrt(linalg.squared_norms(rows))[:, None]


def distance_matrix(X: Array, Z: Array, metric: str = "euclidean") -> Array:
    """Return the (n, K) distances under one of `METRICS`."""
    if metric == "cosine":
        X = directions(X)
        Z = directions(Z)
    return fill(X, Z, METRICS[metric])
