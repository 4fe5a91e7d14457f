"""A sparse matrix times a dense one, in parallel; scipy's own product uses one thread."""

from typing import Any

from numba import prange

from . import Array
from .dispatch import compiled, driver, run

_ROWS = 16


@compiled
def _add_rows(
    start: int, stop: int, starts: Array, columns: Array, values: Array, B: Array, out: Array
) -> None:
    for i in range(start, stop):
        target = out[i]
        for entry in range(starts[i], starts[i + 1]):
            value, source = values[entry], B[columns[entry]]
            for j in range(len(target)):
                target[j] += value * source[j]


@driver
def _add_all_rows(
    start: int, stop: int, starts: Array, columns: Array, values: Array, B: Array, out: Array
) -> None:
    for block in prange((stop - start + _ROWS - 1) // _ROWS):
        i = start + block * _ROWS
        _add_rows(i, min(i + _ROWS, stop), starts, columns, values, B, out)


def add_product(A: Any, B: Array, out: Array) -> Array:
    """Add ``A @ B`` to `out` in place, for a float64 CSR matrix A."""
    if (*A.shape, B.shape[1]) != (len(out), len(B), out.shape[1]):
        raise ValueError(f"Cannot multiply shapes {A.shape} and {B.shape} into {out.shape}.")
    inputs = (A.indptr.astype("int64"), A.indices.astype("int64"), A.data, B)
    cost = 2 * A.nnz / len(out) * B.shape[1]
    run(_add_rows, _add_all_rows, len(out), cost, inputs, (out,), before_blas=True)
    return out
