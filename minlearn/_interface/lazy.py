"""Dask arrays at the door: their checks join the task graph, and run where the chunks are."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from . import Array


def is_lazy(values: Any) -> bool:
    """Say whether this is a Dask array, without importing Dask."""
    return isinstance(values, getattr(sys.modules.get("dask.array"), "Array", ()))


def in_row_chunks(values: Any) -> Any:
    """Return the array in chunks of whole rows, whose lengths are known."""
    if np.isnan(values.shape).any():
        values = values.copy().compute_chunk_sizes()
    return values.rechunk(dict.fromkeys(range(1, values.ndim), -1)) if values.ndim > 1 else values


def alongside(values: Any, X: Any) -> Any:
    """Cut values, one for each row, into X's chunks if X is lazy; otherwise hold them in memory."""
    if not is_lazy(X):
        return values.compute() if is_lazy(values) else values
    import dask.array

    chunks = (X.chunks[0], *((size,) for size in values.shape[1:]))
    if is_lazy(values):
        return values.rechunk(chunks)
    return dask.array.from_array(values, chunks=chunks)


def _at_offset(function: Callable[[Array, int], Array], chunk: Array, block_info: Any) -> Array:
    return function(chunk, block_info[0]["array-location"][0][0])


def per_chunk(function: Callable[[Array, int], Array], values: Any, dtype: Any) -> Any:
    """Apply ``function(values, number of the first row)``, which keeps the shape, now or lazily."""
    if not is_lazy(values):
        return function(values, 0)
    meta = np.empty((0,) * values.ndim, dtype=dtype)
    return values.map_blocks(partial(_at_offset, function), meta=meta)


def over_chunks(function: Callable[..., Any], *arrays: Any) -> list[Any]:
    """Return ``function(*chunks)`` for each chunk of arrays cut alike, or for the whole."""
    if not is_lazy(arrays[0]):
        return [function(*arrays)]
    import dask

    parts = zip(*(array.to_delayed().ravel() for array in arrays), strict=True)
    return list(dask.compute(*(dask.delayed(function)(*part) for part in parts)))
