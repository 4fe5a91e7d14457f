"""All the heavy algebra, through scipy's BLAS and LAPACK alone.

numpy ships a second OpenBLAS whose idle threads fight scipy's, so large products call `matmul`
rather than ``@``. Matrices are C-ordered, and a symmetric one is held in its lower triangle.

The big factorisations work in place on tiles. That avoids a crash of OpenBLAS's ``potrf`` and
``syrk`` near n = 24,000, keeps sizes inside LAPACK's 32-bit integers, and lets Ctrl-C in between
calls. scipy's Python wrappers would copy each tile, so these call its Cython entry points, which
take a stride and release the GIL.
"""

import ctypes
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from scipy import linalg as scipy_linalg
from scipy.linalg import cython_blas, cython_lapack, lapack

from . import Array
from .memory import spans

EPS = float(np.finfo(np.float64).eps)
_TILE = 2048  # large enough for full speed
_TINY = 5000  # multiply-adds, which take less time than the call to BLAS
_LONGEST_CALL = 2e10  # multiply-adds: about half a second
_ABOVE = ~np.tri(128, dtype=bool)  # the diagonal, in a tile that is transposed within the cache


def address(name: str) -> int:
    """Find a routine of scipy's BLAS or LAPACK."""
    library = cython_lapack if name in ("dpotrf", "dtrtri", "dlauum") else cython_blas
    signature = repr(library.__pyx_capi__[name])
    if "int *" not in signature or "int64" in signature:
        raise RuntimeError(
            "This scipy was built with 64-bit LAPACK integers, and minlearn needs the usual 32-bit "
            "ones. Install scipy's wheel from PyPI, or its package from conda-forge."
        )
    return get_cython_function_address(library.__name__, name)


@cache
def _routine(name: str) -> Any:
    return ctypes.CFUNCTYPE(None)(address(name))


@lru_cache(maxsize=1024, typed=True)
def _pointer(value: str | float) -> Any:
    """Pass a scalar by reference. The routines only read these, so each is made once."""
    if isinstance(value, str):
        return value.encode()
    return ctypes.byref(ctypes.c_int(value) if isinstance(value, int) else ctypes.c_double(value))


def _call(name: str, *arguments: Any) -> None:
    """Call a Fortran routine. A matrix stands for its address and its leading dimension."""
    pointers: list[Any] = []
    for value in arguments:
        if not isinstance(value, np.ndarray):
            pointers.append(_pointer(value))
            continue
        pointers.append(ctypes.c_void_p(value.ctypes.data))
        if value.ndim == 2:
            assert _by_rows(value), "BLAS needs float64 rows with unit stride"
            pointers.append(_pointer(max(value.strides[0] // 8, value.shape[1], 1)))
    _routine(name)(*pointers)


def _by_rows(A: Array) -> bool:
    n, m = A.shape
    packed = (m == 1 or A.strides[1] == 8) and (n == 1 or A.strides[0] >= 8 * m)
    return A.dtype == np.float64 and (A.size == 0 or (packed and A.flags.aligned))


def _operand(A: Array) -> tuple[Array, str]:
    """Return A or its transpose, whichever lies row by row, and the BLAS flag that says which."""
    if _by_rows(A):
        return A, "N"
    if _by_rows(A.T):
        return A.T, "T"
    return np.array(A, dtype=np.float64, order="C"), "N"


def matmul(A: Array, B: Array, add_to: Array | None = None, scale: float = 1.0) -> Array:
    """Return ``scale * A @ B``, or add it in place to `add_to`."""
    n, k = A.shape
    m = B.shape[1]
    out = np.empty((n, m)) if add_to is None else add_to
    if B.shape[0] != k or out.shape != (n, m):
        raise ValueError(f"Cannot multiply shapes {A.shape} and {B.shape} into {out.shape}.")
    if n * k * m <= _TINY and add_to is None:
        return np.multiply(np.einsum("ik,km->im", A, B), scale, out=out)
    scale = float(scale)
    keep = 0.0 if add_to is None else 1.0
    if k and (n == 1 or m == 1) and out.flags.c_contiguous:  # gemm would repack the matrix
        matrix, flag = _operand(B if n == 1 else A.T)
        vector = np.ascontiguousarray(A if n == 1 else B, dtype=np.float64).ravel()
        _call("dgemv", flag, *matrix.shape[::-1], scale, matrix, vector, 1, keep, out.ravel(), 1)
        return out
    right, right_flag = _operand(B)
    for rows in spans(n, max(256, int(_LONGEST_CALL / max(k * m, 1)))):
        left, left_flag = _operand(A[rows])
        part = out[rows]
        # Fortran sees every matrix transposed, so ask it for BᵀAᵀ.
        _call("dgemm", right_flag, left_flag, m, len(part), k, scale, right, left, keep, part)
    return out


def add_gram(G: Array, A: Array, scale: float = 1.0) -> Array:
    """Add ``scale * A @ A.T`` to the lower triangle of G, in place."""
    for depth in spans(A.shape[1], int(2 * _LONGEST_CALL / min(len(A), _TILE) ** 2)):
        for tile in spans(len(A), _TILE):
            part = A[tile, depth]
            stored, flag = _operand(part)
            flag = "T" if flag == "N" else "N"
            _call("dsyrk", "U", flag, *part.shape, float(scale), stored, 1.0, G[tile, tile])
            matmul(A[tile.stop :, depth], part.T, G[tile.stop :, tile], scale)
    return G


def mirror(G: Array) -> Array:
    """Copy the lower triangle of G into the upper one, in place."""
    for tile in spans(len(G), len(_ABOVE)):
        corner = G[tile, tile]
        np.copyto(corner, corner.T, where=_ABOVE[: len(corner), : len(corner)])
        G[tile, tile.stop :] = G[tile.stop :, tile].T
    return G


def add_to_diagonal(G: Array, values: Array | float) -> Array:
    """Add `values` to the diagonal of G, in place."""
    np.einsum("ii->i", G)[...] += values
    return G


def cholesky(G: Array) -> bool:
    """Overwrite G's lower triangle with L, where G = LLᵀ; say whether G was clearly definite."""
    diagonal = G.diagonal().copy()
    status = np.zeros(1, dtype=np.intc)
    for tile in spans(len(G), _TILE):
        corner = G[tile, tile]
        below = G[tile.stop :, tile]
        _call("dpotrf", "U", len(corner), corner, status)
        if status[0]:
            return False
        if len(below):
            whiten(corner, below)
            add_gram(G[tile.stop :, tile.stop :], below, -1.0)
    # A singular matrix can pass on rounding errors alone.
    return bool(np.all(G.diagonal() ** 2 > 4 * len(G) * EPS * diagonal))


def shifted_cholesky(G: Array) -> Array:
    """Return the factor of a semidefinite G, with its diagonal raised as little as will do."""
    diagonal = np.where(G.diagonal() > 0, G.diagonal(), 1.0)
    for shift in (0.0, *(50 * len(G) * EPS * 100.0 ** np.arange(6))):
        L = add_to_diagonal(G.copy(), shift * diagonal)
        if cholesky(L):
            return L
    raise ValueError("The least-squares system overflowed or is indefinite. Scale X and y.")


def _triangular(routine: str, L: Array, V: Array, transpose: bool = False) -> Array:
    n = len(L)
    if L.shape != (n, n) or V.shape[1] != n:
        raise ValueError(f"Cannot solve a system of shape {L.shape} for rows of {V.shape[1]}.")
    for rows in spans(len(V), max(32, int(2 * _LONGEST_CALL / max(n * n, 1)))):
        part = V[rows]
        _call(routine, "L", "U", "N" if transpose else "T", "N", n, len(part), 1.0, L, part)
    return V


def whiten(L: Array, V: Array, transpose: bool = False) -> Array:
    """Overwrite each row v of V with L⁻¹v, or with L⁻ᵀv."""
    return _triangular("dtrsm", L, V, transpose)


def solve(L: Array, B: Array) -> Array:
    """Return (LLᵀ)⁻¹B."""
    rows = np.array(B.T, dtype=np.float64, order="C")
    return whiten(L, whiten(L, rows), transpose=True).T


def invert(L: Array) -> Array:
    """Overwrite a Cholesky factor with L⁻¹, and its upper triangle with zeros."""
    status = np.zeros(1, dtype=np.intc)
    for rows in spans(len(L), min(_TILE, 64 + int(2 * _LONGEST_CALL / max(L.size, 1)))):
        done = L[: rows.start, : rows.start]
        side = L[rows, : rows.start]
        corner = L[rows, rows]
        if len(done):
            _call("dtrmm", "L", "U", "N", "N", len(done), len(side), 1.0, done, side)
            _call("dtrsm", "R", "U", "N", "N", len(done), len(side), -1.0, corner, side)
        _call("dtrtri", "U", "N", len(corner), corner, status)
        L[rows, rows.stop :] = 0.0
        np.copyto(corner, 0.0, where=~np.tri(len(corner), dtype=bool))
    return L


def whitener(L: Array, n_rows: int) -> Callable[[Array], Array]:
    """Prepare `whiten` for about so many rows. Many repay an inverse, as products are quicker."""
    if n_rows < len(L):
        return partial(whiten, L)
    return partial(_triangular, "dtrmm", invert(L.copy()))


def solve_each(M: Array, B: Array) -> Array:
    """Solve a stack of small systems. The nudge keeps a singular one from raising."""
    diagonals = np.einsum("gii->gi", M)
    diagonals += 4 * EPS * np.abs(diagonals) + 1e-300
    return np.linalg.solve(M, B)


def nonnegative(G: Array, b: Array) -> Array:
    """Minimise xᵀGx / 2 − bᵀx over x ≥ 0, for a semidefinite G.

    Each round solves for the free entries, and swaps those that break a condition (Júdice and
    Pires, 1994): all of them while their count falls, and otherwise only the last. With
    thousands of entries it stops early, at a point that is feasible and near the best.
    """
    G = add_to_diagonal(G.copy(), 1e-8 * G.diagonal() + 1e-300)
    free = b > 0
    x = np.zeros(len(b))
    fewest = len(b) + 1
    patience = 0
    for _ in range(min(5 * len(b), max(8, int(_LONGEST_CALL // max(len(b), 1) ** 3)))):
        x[:] = 0.0
        if free.any():
            x[free] = solve(shifted_cholesky(G[free][:, free]), b[free, None])[:, 0]
        gradient = np.einsum("ij,j->i", G, x) - b
        wrong = np.flatnonzero(np.where(free, x < 0, gradient < -1e-9 * abs(b).max()))
        if not len(wrong):
            break
        patience = 5 if len(wrong) < fewest else patience - 1
        fewest = min(fewest, len(wrong))
        free[wrong if patience > 0 else wrong[-1]] ^= True
    return x.clip(0)


def squared_norms(A: Array) -> Array:
    """Return the squared length of each row."""
    return np.einsum("ij,ij->i", A, A)


def spanning_rows(G: Array, tolerance: float) -> Array:
    """Return rising numbers of rows that span the semidefinite G, which is overwritten.

    A row is left out when the others explain all but `tolerance` of the largest diagonal entry.
    Pivots are chosen within tiles, so the rows should come in random order.
    """
    floor = tolerance * G.diagonal().max()
    found = [np.arange(0)]
    for tile in spans(len(G), _TILE // 2):
        if G[tile, tile].diagonal().max() <= max(floor, 0):
            continue
        U, pivots, rank, _ = lapack.dpstrf(G[tile, tile].T, tol=floor)
        kept = pivots[:rank].astype(np.intp) - 1
        found.append(tile.start + np.sort(kept))
        if tile.stop < len(G):
            below = whiten(np.tril(U.T[:rank, :rank]), G[tile.stop :, tile].take(kept, axis=1))
            add_gram(G[tile.stop :, tile.stop :], below, -1.0)
    return np.concatenate(found)


def _oriented(axes: Array) -> Array:
    """Turn each row towards one fixed direction, in place; LAPACK's signs hang on rounding."""
    towards = np.random.default_rng(0).normal(size=axes.shape[1])
    axes *= np.copysign(1.0, np.einsum("ij,j->i", axes, towards))[:, None]
    return axes


def eigh(G: Array) -> tuple[Array, Array]:
    """Return the rising eigenvalues and the eigenvectors (columns) from G's lower triangle."""
    values, vectors = scipy_linalg.eigh(G, driver="evd", check_finite=False)
    return values, _oriented(vectors.T).T


def principal_axes(A: Array) -> tuple[Array, Array]:
    """Return the falling singular values of A, and its right singular vectors (rows)."""
    _, values, axes = scipy_linalg.svd(
        A, full_matrices=False, check_finite=False, lapack_driver="gesvd"
    )
    return values, _oriented(axes)


def make_definite(K: Array) -> Array:
    """Make a conditionally definite K definite by subtracting s1ᵀ + 1sᵀ, in place; return s.

    The result is k(x, z) − k(x, z₀) − k(z₀, z) + k(z₀, z₀) + a constant, with z₀ the first row.
    On coefficients that sum to zero it differs from k only by what an intercept absorbs.
    """
    constant = np.abs(K[:, 0] - K[0, 0]).mean() or 1.0
    shift = K[:, 0] - (K[0, 0] + constant) / 2
    ones = np.ones(len(K))
    matmul(np.c_[shift, ones], np.c_[ones, shift].T, add_to=K, scale=-1.0)
    return shift
