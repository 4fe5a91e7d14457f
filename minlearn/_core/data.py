"""The training data, wherever it lives: in memory, on disk or on a Dask cluster."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .._numerics import Array
from .._numerics.memory import blocks, dense
from .._progress import showing_progress, track
from . import lazy

Total = TypeVar("Total")


@dataclass(frozen=True)
class Data:
    """Checked rows that are read only in blocks.

    X is an array of any numeric type, a CSR matrix or a Dask array. y holds targets (N, S), or
    class numbers (N,) when `n_classes` is set; those are read as one-hot rows.
    """

    X: Any
    y: Any
    weights: Any = None
    groups: Array | None = None  # a number for each row, always in memory
    n_classes: int = 0

    def __len__(self) -> int:
        return self.X.shape[0]

    def __getitem__(self, rows: slice | Array) -> "Data":
        """Fetch these rising rows."""
        arrays = self.X, self.y, self.weights
        if lazy.is_lazy(self.X):
            wanted = np.arange(len(self))[rows] if isinstance(rows, slice) else rows
            parts = zip(*lazy.over_chunks(partial(_pick, wanted), *arrays), strict=True)
            X, y, weights = (None if part[0] is None else np.concatenate(part) for part in parts)
        else:
            X, y, weights = (None if array is None else array[rows] for array in arrays)
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, X=X, y=y, weights=weights, groups=groups)

    def by_target(self, n_parts: int) -> list["Data"]:
        """Return the data whole, or with its targets dealt into `n_parts` runs."""
        if n_parts == 1:
            return [self]
        runs = np.array_split(np.arange(self.y.shape[1]), n_parts)
        return [replace(self, y=self.y[:, run[0] : run[-1] + 1]) for run in runs]

    def read(self) -> tuple[Array, Array, Array]:
        """Return X, Y and the weights of a few rows, as float64."""
        Y = self.y[:, None] == np.arange(self.n_classes) if self.n_classes else self.y
        weights = np.ones(len(self)) if self.weights is None else self.weights
        return dense(self.X), dense(Y), dense(weights)

    def find(self, function: Callable[[Array, Array], Array]) -> Array:
        """Return the rows of positive weight that ``function(X, Y)`` picks in each block."""
        on_chunk = partial(_find, function, self.n_classes)
        return np.concatenate(lazy.over_chunks(on_chunk, self.X, self.y, self.weights))

    def total(self, function: Callable[["Data"], Total]) -> Total:
        """Apply a function whose results add up over rows: at once, or to each Dask chunk."""
        if not lazy.is_lazy(self.X):
            return function(self)
        on_chunk = partial(_on_chunk, function, self.n_classes)
        arrays = track([(self.X, self.y, self.weights)], "Summing on Dask")
        (total,) = (lazy.total(on_chunk, *each) for each in arrays)
        return total


def _pick(rows: Array, first_row: int, *chunks: Any) -> list[Any]:
    inside = rows[slice(*np.searchsorted(rows, (first_row, first_row + len(chunks[0]))))]
    return [None if chunk is None else chunk[inside - first_row] for chunk in chunks]


def _find(
    function: Callable[..., Array], n_classes: int, first_row: int, X: Any, y: Any, w: Any
) -> Array:
    chunk, found = Data(X, y, w, n_classes=n_classes), []
    for rows in blocks(len(chunk), max(X.shape[1], n_classes)):
        X, Y, weights = chunk[rows].read()
        used = np.flatnonzero(weights)
        found += [first_row + rows.start + used[function(X[used], Y[used])]] if len(used) else []
    return np.concatenate([np.arange(0), *found])


@showing_progress(False)
def _on_chunk(
    function: Callable[..., Total], n_classes: int, _: int, X: Any, y: Any, w: Any
) -> Total:
    return function(Data(X, y, w, n_classes=n_classes))


def map_rows(function: Callable[[Array], Array], X: Any, width: int = 1) -> Any:
    """Apply a function to dense blocks of rows, and stack the results; lazily for a Dask array.

    `width` is the number of values that the function holds for each row while it works.
    """
    if lazy.is_lazy(X):
        on_chunk = partial(map_rows, function, width=width)
        return lazy.map_chunks(on_chunk, X, on_chunk(np.zeros((0, X.shape[1]))))
    if not X.shape[0]:
        return function(np.zeros((1, X.shape[1])))[:0]
    out: Any = None
    for rows in blocks(X.shape[0], max(width, X.shape[1]), at_least=64):
        values = function(dense(X[rows]))
        if len(values) == X.shape[0]:
            return values
        if out is None:
            out = np.empty((X.shape[0], *values.shape[1:]), dtype=values.dtype)
        out[rows] = values
    return out
