"""Explicit inverses of small definite matrices, for jobs that run side by side on threads.

Working by blocks leaves most of the work to ``trmm``, and takes a third less time than ``potrf``
and ``trtri``. Compiled code makes those dozens of calls to scipy's LAPACK, since from Python each
would queue for the GIL.
"""

import ctypes
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite.binding import add_symbol

from . import Array, linalg
from .dispatch import compiled

_BLOCK = 48
_ARGUMENTS = {"dpotrf": 5, "dtrtri": 6, "dlauum": 5, "dtrmm": 11, "dsyrk": 10}  # all addresses
_LETTERS, _SIGNS = np.frombuffer(b"LRUNT", np.uint8), np.array([1.0, -1.0])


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


@compiled
def _by_blocks(G: Array, whole: bool, letters: int, signs: int, integers: Array) -> float:
    n, top, status, log_determinant = len(G), int(G.ctypes.data), int(integers.ctypes.data), 0.0
    L, R, U, N, T = letters, letters + 1, letters + 2, letters + 3, letters + 4
    plus, minus, size, done, new = signs, signs + 8, status + 4, status + 8, status + 12
    for first in range(0, n, _BLOCK):
        stop, side = min(first + _BLOCK, n), top + 8 * first * n
        integers[1], integers[2], integers[3], corner = n, first, stop - first, side + 8 * first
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
            for j in range(i + 1, n):
                G[i, j] = 0.0
    if whole:
        _lauum(U, size, top, size, status)
    return log_determinant


def _invert(G: Array, whole: bool) -> float:
    """Overwrite G = LLᵀ with L⁻¹, or G⁻¹'s lower triangle. Return log det G; NaN if indefinite."""
    assert G.flags.c_contiguous and G.dtype == np.float64 and G.shape == (len(G), len(G))
    return _by_blocks(G, whole, *_link(), np.zeros(4, dtype=np.intc))


def whitener(G: Array) -> Array | None:
    """Return L⁻¹ in the memory of G = LLᵀ; None if G is not definite."""
    return None if np.isnan(_invert(G, whole=False)) else G


def precision(G: Array, Y: Array) -> tuple[Array, Array, float] | None:
    """Overwrite the lower triangle of a covariance G with P = G⁻¹ − vvᵀ / Σv, where v = G⁻¹1.

    That is the precision when the mean is unknown. Return P, PY and the log-determinant that goes
    with them; or None if G is not definite.
    """
    if np.isnan(log_determinant := _invert(G, whole=True)):
        return None
    solved = linalg.symmetric_product(G, np.vstack([Y.T, np.ones(len(G))])).T
    v = solved[:, -1:]
    if not (total := v.sum()) > 0:
        return None
    coef = solved[:, :-1] - v * solved[:, :-1].sum(axis=0) / total
    return linalg.add_gram(G, v, -1 / total), coef, float(log_determinant + np.log(total))
