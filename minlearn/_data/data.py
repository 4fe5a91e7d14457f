"""The training data, wherever it lives: in memory, on disk or on a Dask cluster."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from .._numerics import Array
from .._numerics.memory import blocks, dense, scattered
from .._progress import showing_progress, track
from . import lazy
from .lazy import AnyArray

Result = TypeVar("Result")
RowFunction = Callable[[Array, Array], Array]  # of a block's X and Y


@dataclass(frozen=True)
class Data:
    """Checked rows that are read only in blocks.

    X is an array of any numeric type, a CSR matrix or a Dask array. y holds targets (N, S), or
    class numbers (N,) when `n_classes` is set; those are read as one-hot rows.
    """

    X: AnyArray
    y: AnyArray
    weights: AnyArray = None
    groups: Array | None = None  # a number for each row, always in memory
    n_classes: int = 0
    transforms: tuple[RowFunction, ...] = ()  # each gives new targets, as a block is read

    def __len__(self) -> int:
        return self.X.shape[0]

    def __getitem__(self, rows: slice | Array) -> "Data":
        """Fetch these rising rows."""
        arrays = self.X, self.y, self.weights
        if lazy.is_lazy(self.X):
            wanted = np.arange(len(self))[rows]
            parts = zip(*lazy.over_chunks(partial(_pick, wanted), *arrays), strict=True)
            X, y, weights = (None if part[0] is None else np.concatenate(part) for part in parts)
        else:
            X, y, weights = (None if array is None else array[rows] for array in arrays)
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, X=X, y=y, weights=weights, groups=groups)

    def some(self, count: int) -> "Data":
        """Fetch up to so many rows, from all over."""
        return self[scattered(len(self), count)]

    def with_targets(self, transform: RowFunction) -> "Data":
        """Return these rows with ``transform(X, Y)`` for their targets."""
        return replace(self, transforms=(*self.transforms, transform))

    def by_target(self, n_parts: int) -> list["Data"]:
        """Return the data whole, or with y's columns dealt into `n_parts` runs."""
        if n_parts == 1:
            return [self]
        runs = np.array_split(np.arange(self.y.shape[1]), n_parts)
        return [replace(self, y=self.y[:, run[0] : run[-1] + 1]) for run in runs]

    def read(self) -> tuple[Array, Array, Array]:
        """Return X, Y and the weights of a few rows, as float64."""
        X = dense(self.X)
        Y = dense(self.y[:, None] == np.arange(self.n_classes) if self.n_classes else self.y)
        for transform in self.transforms:
            Y = transform(X, Y)
        return X, Y, np.ones(len(self)) if self.weights is None else dense(self.weights)

    def find(self, function: RowFunction) -> Array:
        """Return the rows of positive weight that ``function(X, Y)`` picks in each block."""
        on_chunk = self._on_chunk(partial(_find, function))
        return np.concatenate(lazy.over_chunks(on_chunk, self.X, self.y, self.weights))

    def total(self, function: Callable[["Data"], Result]) -> Result:
        """Apply a function whose results add up over rows: at once, or to each Dask chunk."""
        if not lazy.is_lazy(self.X):
            return function(self)
        on_chunk = self._on_chunk(lambda _, chunk: function(chunk))
        arrays = track([(self.X, self.y, self.weights)], "Summing on Dask")
        (total,) = (lazy.total(on_chunk, *each) for each in arrays)
        return total

    def _on_chunk(self, function: Callable[[int, "Data"], Result]) -> Callable[..., Result]:
        """Wrap a function for the workers, which must not be sent the whole arrays."""
        reading = self.n_classes, self.transforms

        def on_chunk(first_row: int, X: AnyArray, y: AnyArray, weights: AnyArray) -> Result:
            return function(first_row, Data(X, y, weights, None, *reading))

        return partial(_quietly, on_chunk)


@showing_progress(False)
def _quietly(function: Callable[..., Result], *arguments: object) -> Result:
    return function(*arguments)


def _pick(rows: Array, first_row: int, *chunks: AnyArray) -> list[AnyArray]:
    inside = rows[slice(*np.searchsorted(rows, (first_row, first_row + len(chunks[0]))))]
    return [None if chunk is None else chunk[inside - first_row] for chunk in chunks]


def _find(function: RowFunction, first_row: int, chunk: Data) -> Array:
    found = [np.arange(0)]
    for rows in blocks(len(chunk), max(chunk.X.shape[1], chunk.n_classes)):
        X, Y, weights = chunk[rows].read()
        used = np.flatnonzero(weights)
        if len(used):
            found.append(first_row + rows.start + used[function(X[used], Y[used])])
    return np.concatenate(found)


def map_rows(function: Callable[[Array], Array], X: AnyArray, width: int = 1) -> AnyArray:
    """Apply a function to dense blocks of rows, and stack the results; lazily for a Dask array.

    `width` is the number of values that the function holds for each row while it works.
    """
    n_rows, n_columns = X.shape
    if lazy.is_lazy(X):
        on_chunk = partial(map_rows, function, width=width)
        return lazy.map_chunks(on_chunk, X, on_chunk(np.zeros((0, n_columns))))
    if not n_rows:
        return function(np.zeros((1, n_columns)))[:0]
    for rows in blocks(n_rows, max(width, n_columns), at_least=64):
        values = function(dense(X[rows]))
        if len(values) == n_rows:
            return values
        if not rows.start:
            out = np.empty((n_rows, *values.shape[1:]), dtype=values.dtype)
        out[rows] = values
    return out
