"""Training data: the whole `Table`, wherever it lives, and a `Sample` of it in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .._numerics import Array
from .._numerics.memory import blocks, dense, require
from . import Track, distributed, untracked

Total = TypeVar("Total")

_SAMPLE_ROWS = 50_000
_SAMPLE_ENTRIES = 2**21


@dataclass(frozen=True)
class Table:
    """Checked rows that are read only in blocks.

    X is an array of any numeric type, a CSR matrix or a Dask array. y holds targets (N, S), or
    class numbers (N,) when `n_classes` is set; those are read as one-hot rows.
    """

    X: Any
    y: Any
    weights: Any = None
    n_classes: int = 0

    def __len__(self) -> int:
        return self.X.shape[0]

    def __getitem__(self, rows: slice | Array) -> "Table":
        if distributed.is_lazy(self.X):
            return Table(*distributed.take(self._arrays, rows), self.n_classes)
        weights = None if self.weights is None else self.weights[rows]
        return Table(self.X[rows], self.y[rows], weights, self.n_classes)

    @property
    def _arrays(self) -> tuple[Any, Any, Any]:
        return self.X, self.y, self.weights

    def by_target(self, n_parts: int) -> list["Table"]:
        """Return the table whole, or as one table for each of its `n_parts` targets."""
        if n_parts == 1:
            return [self]
        return [Table(self.X, self.y[:, j : j + 1], self.weights) for j in range(n_parts)]

    def read(self) -> tuple[Array, Array, Array]:
        """Return X, Y and the weights of a small table, as float64."""
        Y = self.y[:, None] == np.arange(self.n_classes) if self.n_classes else self.y
        weights = np.ones(len(self)) if self.weights is None else self.weights
        return dense(self.X), dense(Y), dense(weights)

    def total(self, function: Callable[["Table", Track], Total], track: Track) -> Total:
        """Apply a function whose results add up over rows: at once, or to each Dask chunk."""
        if not distributed.is_lazy(self.X):
            return function(self, track)
        on_chunk = partial(_on_chunk, function, self.n_classes)
        (total,) = (
            distributed.total(on_chunk, a) for a in track([self._arrays], "Summing on Dask")
        )
        return total


def _on_chunk(
    function: Callable[[Table, Track], Total], n_classes: int, X: Any, y: Any, weights: Any
) -> Total:
    return function(Table(X, y, weights, n_classes), untracked)


def map_rows(function: Callable[[Array], Array], X: Any, width: int = 1) -> Any:
    """Apply a function to dense blocks of rows, and stack the results; lazily for a Dask array.

    `width` is the number of values that the function holds for each row while it works.
    """
    if distributed.is_lazy(X):
        on_chunk = partial(map_rows, function, width=width)
        return distributed.map_chunks(on_chunk, X, on_chunk(np.zeros((0, X.shape[1]))))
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


def sorted_order(X: Array) -> Array:
    """Sort rows by their values, first column first, with twins in their given order."""
    order = np.argsort(X[:, 0])
    if np.all(np.diff(X[order, 0]) > 0):
        return order
    # Map each float to bytes that compare as it does, so that one sort orders whole rows.
    bits = (X + 0.0).view(np.int64)  # adding zero turns −0 into 0
    for rows in blocks(*bits.shape):
        bits[rows] ^= (bits[rows] >> 63) | np.int64(-(2**63))
    keys = bits.byteswap(inplace=True) if np.little_endian else bits
    return np.argsort(keys.view(f"S{8 * X.shape[1]}").ravel(), kind="stable")


def distinct(X: Array) -> tuple[Array, Array]:
    """Return the first place of each distinct row, rising, and which of those each row equals."""
    order = sorted_order(np.ascontiguousarray(X))
    new = np.ones(len(X), dtype=bool)
    for rows in blocks(len(X) - 1, X.shape[1]):
        new[1:][rows] = (X[order[1:][rows]] != X[order[:-1][rows]]).any(axis=1)
    first_of_row = np.empty(len(X), dtype=np.intp)
    first_of_row[order] = order[new][np.cumsum(new) - 1]
    is_first = first_of_row == np.arange(len(X))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[first_of_row]


@dataclass(frozen=True)
class Sample:
    """Rows of positive weight, with duplicates merged and the distinct ones shuffled.

    Merging removes the singularity that twins cause, and keeps a row's twin out of its
    leave-one-out score. After shuffling, any run of the distinct rows is a random one.
    """

    X: Array  # (m, features) the distinct rows
    twin: Array  # (n,) for each row drawn, its place in X
    Y: Array  # (n, S)
    row_weights: Array  # (n,)
    rows: Array  # (n,) rising row numbers in the table
    whole: bool = False  # whether these are all of the table's rows

    @classmethod
    def draw(cls, table: Table, rng: np.random.Generator, at_least: int = 0) -> "Sample":
        """Take the whole table if it is small, and otherwise rows at random from all over it."""
        n_features = table.X.shape[1]
        size = max(at_least, min(_SAMPLE_ROWS, _SAMPLE_ENTRIES // n_features))
        n_rows, eligible = len(table), None
        if isinstance(table.weights, np.ndarray) and not table.weights.all():
            eligible = np.flatnonzero(table.weights)
            n_rows = len(eligible)
        rows = np.arange(n_rows) if n_rows <= size else np.sort(rng.choice(n_rows, size, False))
        whole = len(rows) == n_rows
        rows = rows if eligible is None else eligible[rows]
        require(
            3 * len(rows) * n_features,
            f"Holding {len(rows):,} rows of {n_features:,} features",
            "Lower n_references, or use fewer features.",
        )
        X, Y, weights = table[slice(None) if len(rows) == len(table) else rows].read()
        if not weights.all():
            X, Y, weights, rows = (a[weights > 0] for a in (X, Y, weights, rows))
        if not len(rows):
            raise ValueError("Every row drawn has zero weight. Remove the rows of zero weight.")
        first, twin = distinct(X)
        order = rng.permutation(len(first))
        twin = np.argsort(order)[twin]
        return cls(X[first[order]], twin, Y.copy(), weights.copy(), rows, whole)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, places: slice | Array) -> "Sample":
        """Keep these distinct rows, in this order, each with its twins."""
        X = self.X[places]
        renumbered = np.full(len(self), -1)
        renumbered[places] = np.arange(len(X))
        twin = renumbered[self.twin]
        kept = twin >= 0
        return Sample(X, twin[kept], self.Y[kept], self.row_weights[kept], self.rows[kept])

    def last(self, count: int) -> "Sample":
        """Keep the last `count` distinct rows, or all if there are fewer."""
        return self if count >= len(self) else self[np.arange(len(self) - count, len(self))]

    @property
    def weights(self) -> Array:
        """The total weight of each distinct row."""
        return np.bincount(self.twin, self.row_weights, len(self))

    @property
    def first(self) -> Array:
        """For each distinct row, the first row drawn that equals it."""
        first = np.full(len(self), len(self.twin))
        np.minimum.at(first, self.twin, np.arange(len(self.twin)))
        return first

    def mean(self, encode: Callable[[Array], Array] = np.asarray) -> Array:
        """Return, for each distinct row, the weighted mean of ``encode(Y)`` over its twins."""
        first = self.first
        out = encode(self.Y[first])
        shares = self.row_weights / self.weights[self.twin]
        others = np.flatnonzero(first[self.twin] != np.arange(len(self.twin)))
        if not len(others):
            return out
        changes = np.zeros_like(out)
        for part in blocks(len(others), out.shape[1]):
            rows, places = others[part], self.twin[others[part]]
            np.add.at(changes, places, shares[rows, None] * (encode(self.Y[rows]) - out[places]))
        return out + changes

    def table(self) -> Table:
        """Return the rows drawn, unmerged."""
        return Table(self.X[self.twin], self.Y, self.row_weights)

    def __add__(self, other: "Sample") -> "Sample":
        """Join two samples, merging the rows that they share."""
        X = np.vstack([self.X, other.X])
        first, place = distinct(X)
        joined = {
            name: np.concatenate([getattr(self, name), getattr(other, name)])
            for name in ("Y", "row_weights", "rows")
        }
        twin = place[np.concatenate([self.twin, other.twin + len(self)])]
        return Sample(X[first], twin, **joined, whole=False)
