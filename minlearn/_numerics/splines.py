"""A small spline with a free intercept, solved by an explicit inverse in one compiled call.

The learner and the leaves solve hundreds of these side by side on threads. The steps are those of
the exact route, and the work is done by scipy's LAPACK; but from Python, each of the dozens of
calls would queue for the GIL.
"""

import ctypes
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite.binding import add_symbol

from . import Array, linalg
from .dispatch import in_place

_BLOCK = 48
_ARGUMENTS = {"dpotrf": 5, "dtrtri": 6, "dlauum": 5, "dtrmm": 11, "dsyrk": 10}  # all addresses
_LETTERS = np.frombuffer(b"LRUNT", np.uint8)
_SIGNS = np.array([1.0, -1.0])


def _declare(name: str) -> Any:
    """Name a routine for compiled code, which could not be cached if it held an address."""
    if numba.config.DISABLE_JIT:
        return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * _ARGUMENTS[name])(linalg.address(name))
    signature = numba.void(*[numba.intp] * _ARGUMENTS[name])
    return numba.types.ExternalFunction(f"minlearn_{name}", signature)


_potrf, _trtri, _lauum, _trmm, _syrk = map(_declare, _ARGUMENTS)


@cache
def _link() -> tuple[int, int]:
    """Give the names their routines, and return the addresses of the constants."""
    for name in _ARGUMENTS:
        add_symbol(f"minlearn_{name}", linalg.address(name))
    return _LETTERS.ctypes.data, _SIGNS.ctypes.data


@in_place
def _solve(
    G: Array, ridge: Array, full_inverse: bool, letters: int, signs: int, integers: Array,
    sides: Array, shift: Array, pivots: Array,
) -> float:  # fmt: skip
    """Return log det of G made definite, or NaN. `sides` become G⁻¹ times themselves."""
    n = len(G)
    top = int(G.ctypes.data)
    status = int(integers.ctypes.data)
    L = letters
    R = letters + 1
    U = letters + 2
    N = letters + 3
    T = letters + 4
    plus = signs
    minus = signs + 8
    size = status + 4
    done = status + 8
    new = status + 12
    constant = log_determinant = 0.0
    for i in range(n):
        constant += abs(G[i, 0] - G[0, 0]) / n
    for i in range(n):  # as in `linalg.make_definite`
        shift[i] = G[i, 0] - (G[0, 0] + (constant if constant else 1.0)) / 2
    for i in range(n):
        for j in range(i + 1):
            G[i, j] -= shift[i] + shift[j]
        G[i, i] += ridge[i]

    # Invert the Cholesky factor by blocks. Leaving most to trmm saves a third of LAPACK's time.
    for first in range(0, n, _BLOCK):
        stop = min(first + _BLOCK, n)
        side = top + 8 * first * n
        integers[1] = n
        integers[2] = first
        integers[3] = stop - first
        corner = side + 8 * first
        _trmm(L, U, T, N, done, new, plus, top, size, side, size)
        _syrk(U, T, new, done, minus, side, size, plus, corner, size)
        _potrf(U, new, corner, size, status)
        if integers[0]:
            return np.nan
        _trtri(U, N, new, corner, size, status)
        _trmm(L, U, N, N, done, new, plus, top, size, side, size)
        _trmm(R, U, N, N, done, new, minus, corner, size, side, size)
        for i in range(first, stop):
            log_determinant -= 2 * np.log(G[i, i])
            for j in range(i + 1):
                pivots[j] += G[i, j] ** 2
    integers[3] = len(sides)
    for flag in (T, N):
        _trmm(L, U, flag, N, size, new, plus, top, size, int(sides.ctypes.data), size)

    v = sides[-1]
    total = 0.0
    for i in range(n):
        total += v[i]
    if full_inverse:
        _lauum(U, size, top, size, status)
    for i in range(n):
        pivots[i] -= v[i] ** 2 / total
        for j in range(i + 1 if full_inverse else 0):
            G[i, j] -= v[i] / total * v[j]
    return log_determinant + np.log(total) if total > 0 else np.nan


class Spline(NamedTuple):
    """With G = K + diag(ridge) and v = G⁻¹1, P is G⁻¹ − vvᵀ / Σv."""

    coef: Array  # PY
    intercept: Array
    pivots: Array  # (n, 1) P's diagonal; leaving out a row leaves the residual coef / pivot
    log_determinant: float  # of the contrasts' covariance


def solve(K: Array, ridge: Array, Y: Array, keep_inverse: bool = False) -> Spline | None:
    """Fit Y, from the lower triangle of K; None if it is not conditionally definite.

    That triangle is overwritten; with `keep_inverse`, by P's.
    """
    n = len(Y)
    assert K.flags.c_contiguous and K.dtype == np.float64 and K.shape == (len(ridge), n) == (n, n)
    sides = np.ones((Y.shape[1] + 1, n))
    shift = np.empty(n)
    pivots = np.zeros(n)
    sides[:-1] = Y.T
    work = *_link(), np.zeros(4, dtype=np.intc), sides, shift, pivots
    log_determinant = _solve(K, ridge, keep_inverse, *work)
    if np.isnan(log_determinant):
        return None
    sums = sides.sum(axis=1)
    means = sums[:-1] / sums[-1]
    coef = sides[:-1].T - sides[-1, :, None] * means
    intercept = means - (shift[:, None] * coef).sum(axis=0)
    return Spline(coef, intercept, pivots[:, None], log_determinant)
