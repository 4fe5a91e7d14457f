"""Dask arrays. Checks join the task graph, and sums run where the chunks are.

Tasks are pure functions of their chunks, so the scheduler can repeat them when a worker dies.
"""

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from .._numerics import Array
from .._numerics.memory import spans

# A NumPy array of any type, a memory map, a sparse matrix or a Dask array; they share no class.
AnyArray: TypeAlias = Any

_FAN_IN = 4  # sums that one task adds, and so holds at once


def is_lazy(values: AnyArray) -> bool:
    """Say whether this is a Dask array, without importing Dask."""
    return isinstance(values, getattr(sys.modules.get("dask.array"), "Array", ()))


def in_row_chunks(values: AnyArray) -> AnyArray:
    """Return the array in chunks of whole rows, whose lengths are known."""
    if np.isnan(values.shape).any():
        values = values.copy().compute_chunk_sizes()
    return values.rechunk(dict.fromkeys(range(1, values.ndim), -1)) if values.ndim > 1 else values


def alongside(values: AnyArray, X: AnyArray) -> AnyArray:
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


def per_chunk(
    function: Callable[[Array, int], Array], values: AnyArray, dtype: DTypeLike
) -> AnyArray:
    """Apply ``function(values, number of the first row)``, which keeps the shape, now or lazily."""
    if not is_lazy(values):
        return function(values, 0)
    meta = np.empty((0,) * values.ndim, dtype=dtype)
    return values.map_blocks(partial(_at_offset, function), meta=meta)


def map_chunks(function: Callable[[Array], Array], X: AnyArray, empty: Array) -> AnyArray:
    """Apply a function lazily to each chunk of a matrix; `empty` is its result for no rows."""
    chunks = (X.chunks[0], *((size,) for size in empty.shape[1:]))
    new_axes = list(range(1, empty.ndim))
    return X.map_blocks(function, chunks=chunks, drop_axis=1, new_axis=new_axes, meta=empty)


def _tasks(function: Callable[..., Any], arrays: Sequence[AnyArray]) -> Iterator[Any]:
    """Yield ``function(first row, *chunks)``, delayed, for the chunks that have rows."""
    import dask

    # Held in a list, the function and its references enter the graph once, not once per chunk.
    shared = dask.delayed([function], traverse=False)
    parts = [None if array is None else array.to_delayed().ravel() for array in arrays]
    edges = np.cumsum((0, *arrays[0].chunks[0]))
    for i in np.flatnonzero(np.diff(edges)):
        chunks = (None if part is None else part[i] for part in parts)
        yield dask.delayed(_call)(shared, int(edges[i]), *chunks)


def _call(shared: list[Callable[..., Any]], *arguments: Any) -> Any:
    return shared[0](*arguments)


def over_chunks(function: Callable[..., Any], *arrays: AnyArray) -> list[Any]:
    """Return ``function(first row, *chunks)`` for each chunk of arrays cut alike, or the whole."""
    if not is_lazy(arrays[0]):
        return [function(0, *arrays)]
    import dask

    return list(dask.compute(*_tasks(function, arrays)))


def total(function: Callable[..., Any], *arrays: AnyArray) -> Any:
    """Sum what `over_chunks` would return, in a fixed tree, on the workers."""
    import dask

    tasks = list(_tasks(function, arrays))
    while len(tasks) > 1:
        parts = spans(len(tasks), _FAN_IN)
        tasks = [dask.delayed(reduce)(operator.add, tasks[part]) for part in parts]
    return tasks[0].compute()
