"""The three things done with Dask arrays: take rows, total over chunks, and map over chunks.

The arrays arrive cut into the same chunks of whole rows. Tasks are pure functions of their
chunks, so the scheduler can repeat them when a worker dies.
"""

import operator
import sys
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from .._numerics import Array

_FAN_IN = 4


def is_lazy(X: Any) -> bool:
    """Say whether X is a Dask array, without importing Dask."""
    return isinstance(X, getattr(sys.modules.get("dask.array"), "Array", ()))


def _chunks(arrays: tuple[Any, ...]) -> Iterator[tuple[int, int, list[Any]]]:
    """Yield the first row, the end, and each array's delayed part, for the chunks with rows."""
    parts = [None if array is None else array.to_delayed().ravel() for array in arrays]
    edges = np.cumsum((0, *arrays[0].chunks[0]))
    for i in np.flatnonzero(np.diff(edges)):
        yield edges[i], edges[i + 1], [None if part is None else part[i] for part in parts]


def _pick(rows: Array, *parts: Any) -> list[Any]:
    return [None if part is None else part[rows] for part in parts]


def take(arrays: tuple[Any, ...], rows: slice | Array) -> tuple[Any, Any, Any]:
    """Fetch these rising rows of X, y and the weights."""
    import dask

    rows = np.arange(arrays[0].shape[0])[rows] if isinstance(rows, slice) else rows
    tasks = [
        dask.delayed(_pick)(rows[slice(*np.searchsorted(rows, (start, stop)))] - start, *parts)
        for start, stop, parts in _chunks(arrays)
    ]
    X, y, weights = zip(*dask.compute(*tasks), strict=True)
    return np.vstack(X), np.concatenate(y), None if arrays[2] is None else np.concatenate(weights)


def _add(*terms: Any) -> Any:
    return reduce(operator.add, terms)


def total(function: Callable[..., Any], arrays: tuple[Any, ...]) -> Any:
    """Sum ``function(X, y, weights)`` over the chunks, in a fixed tree, on the workers."""
    import dask

    # Held in a list, the function and its references enter the graph once, not once per chunk.
    shared = dask.delayed([function], traverse=False)
    tasks = [dask.delayed(_call)(shared, *parts) for _, _, parts in _chunks(arrays)]
    while len(tasks) > 1:
        tasks = [dask.delayed(_add)(*tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
    return tasks[0].compute()


def _call(shared: list[Callable[..., Any]], *parts: Any) -> Any:
    return shared[0](*parts)


def map_chunks(function: Callable[[Array], Array], X: Any, empty: Array) -> Any:
    """Apply a function lazily to each chunk; `empty` is its result for no rows."""
    chunks = (X.chunks[0], *((size,) for size in empty.shape[1:]))
    new_axes = list(range(1, empty.ndim))
    return X.map_blocks(function, chunks=chunks, drop_axis=1, new_axis=new_axes, meta=empty)
