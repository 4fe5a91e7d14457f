"""A sample of the data in memory, with its duplicate rows merged."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._caching import cached
from .._numerics import Array
from .._numerics.memory import blocks, check_memory
from .._records import record
from . import limits
from .data import Data, RowFunction


def _bits(X: Array) -> Array:
    """Return integers that are equal where the numbers are, and where both are missing."""
    return np.where(np.isnan(X), np.inf, X + 0.0).view(np.int64)  # adding zero turns −0 into 0


def differs(X: Array, other: Array) -> Array:
    """Compare cells, with missing values equal to each other."""
    return _bits(X) != _bits(other)


def sorted_order(X: Array) -> Array:
    """Sort rows by their values, first column first, with duplicates in their given order."""
    # Map each float to bytes that compare as it does, so that one sort orders whole rows.
    bits = _bits(np.ascontiguousarray(X))
    for rows in blocks(*bits.shape):
        bits[rows] ^= (bits[rows] >> 63) | np.int64(-(2**63))
    keys = bits.byteswap(inplace=True) if np.little_endian else bits
    return np.argsort(keys.view(f"S{8 * X.shape[1]}").ravel(), kind="stable")


def distinct(X: Array) -> tuple[Array, Array]:
    """Return the first index of each distinct row, rising, and which of those each row equals."""
    index = np.arange(len(X))
    if np.all(np.diff(np.sort(X[:, 0])) > 0):
        return index, index
    order = sorted_order(X)
    new = np.ones(len(X), dtype=bool)
    for rows in blocks(len(X) - 1, X.shape[1]):
        bits = _bits(X.take(order[rows.start : rows.stop + 1], axis=0))
        new[1:][rows] = np.any(bits[1:] != bits[:-1], axis=1)
    first_of_row = np.empty_like(index)
    first_of_row[order] = order[new][np.cumsum(new) - 1]
    is_first = first_of_row == index
    return index[is_first], (np.cumsum(is_first) - 1)[first_of_row]


def numbered(labels: Array) -> Array:
    """Replace each label with its rank among the distinct ones."""
    return np.unique(labels, return_inverse=True)[1]


def random_rows(data: Data, rng: np.random.Generator, at_least: int) -> tuple[Array, bool]:
    """Choose rising rows of positive weight, and say whether those are all of them."""
    size = max(at_least, min(limits.SAMPLE_ROWS, limits.SAMPLE_ENTRIES // data.X.shape[1]))
    eligible = None  # all, which may be too many to list
    if data.weights is not None and not data.weights.all():
        eligible = np.flatnonzero(np.asarray(data.weights))
    n_rows = len(data if eligible is None else eligible)
    rows = np.arange(n_rows) if n_rows <= size else np.sort(rng.choice(n_rows, size, False))
    return rows if eligible is None else eligible[rows], len(rows) == n_rows


@record("sample", "rows inverse targets weights positions is_full_data groups replicates")
@dataclass(frozen=True)
class Sample:
    """Rows of positive weight, with duplicates merged and the distinct ones shuffled.

    Merging removes the singularity that duplicates cause. After shuffling, any run of the distinct
    rows is a random one.
    """

    X: Array  # (m, columns) the distinct rows
    inverse: Array  # (n,) for each row drawn, its index in X
    Y: Array  # (n, S)
    row_weights: Array  # (n,)
    rows: Array  # (n,) rising row numbers in the data
    is_full_data: bool = False
    groups: Array | None = None  # (n,) rows with one number are held out together
    replicates: bool = False  # whether duplicates are separate observations, rather than copies

    @classmethod
    def draw(cls, data: Data, rng: np.random.Generator, at_least: int = 0) -> "Sample":
        """Take all the data if it is small, and otherwise rows at random from all over it."""
        return cls.of(data, *random_rows(data, rng, at_least), rng)

    @classmethod
    def of(cls, data: Data, rows: Array, is_full_data: bool, rng: np.random.Generator) -> "Sample":
        """Take these rising rows."""
        n_rows = len(rows)
        n_columns = data.X.shape[1]
        check_memory(
            # Of a wide table, every row is a reference, and is copied by each step of the fit.
            n_rows * ((16 if n_columns > n_rows else 3) * n_columns + 4 * data.n_classes),
            f"Holding {n_rows:,} rows of {n_columns:,} features"
            + (f" and {data.n_classes:,} classes" if data.n_classes else ""),
            "Lower n_references, or use fewer features; sparse rows are made dense.",
        )
        part = data[slice(None) if n_rows == len(data) else rows]
        X, Y, weights = part.read()
        first, inverse = distinct(X)
        order = rng.permutation(len(first))
        inverse = np.argsort(order)[inverse]
        X = X[first[order]]
        return cls(X, inverse, Y.copy(), weights.copy(), rows, is_full_data, part.groups)

    @classmethod
    def unmerged(cls, X: Array, Y: Array, weights: Array, groups: Array | None = None) -> "Sample":
        """Take rows as they stand, each as a distinct one."""
        index = np.arange(len(X))
        return cls(X, index, Y, weights, index, True, groups)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, index: slice | Array) -> "Sample":
        """Keep these distinct rows, in this order, each with its duplicates."""
        X = self.X[index]
        renumbered = np.full(len(self), -1)
        renumbered[index] = np.arange(len(X))
        inverse = renumbered[self.inverse]
        kept = np.flatnonzero(inverse >= 0)
        return self._part(X, inverse[kept], kept)

    def where(self, marked: Array) -> "Sample":
        """Keep the marked ones among the rows drawn."""
        index, inverse = np.unique(self.inverse[marked], return_inverse=True)
        return self._part(self.X[index], inverse, marked)

    def _part(self, X: Array, inverse: Array, kept: Array) -> "Sample":
        groups = None if self.groups is None else self.groups[kept]
        by_row = self.Y[kept], self.row_weights[kept], self.rows[kept]
        return Sample(X, inverse, *by_row, False, groups, self.replicates)

    def last(self, count: int) -> "Sample":
        """Keep the last `count` distinct rows, or all if there are fewer."""
        return self if count >= len(self) else self[np.arange(len(self) - count, len(self))]

    def with_targets(self, transform: RowFunction) -> "Sample":
        """Return these rows with ``transform(X, Y)`` for their targets."""
        return replace(self, Y=transform(self.X[self.inverse], self.Y))

    @cached
    def weights(self) -> Array:
        """The total weight of each distinct row."""
        return np.bincount(self.inverse, self.row_weights, len(self))

    @cached
    def first(self) -> Array:
        """For each distinct row, the first row drawn that equals it."""
        first = np.full(len(self), len(self.rows))
        np.minimum.at(first, self.inverse, np.arange(len(self.rows)))
        return first

    @property
    def cv_groups(self) -> Array:
        """For each row drawn, a number that it shares with the rows that leave the fit with it."""
        if self.groups is not None:
            return self.groups
        return np.arange(len(self.rows)) if self.replicates else self.inverse

    def mean(self, encode: Callable[[Array], Array] = np.asarray) -> Array:
        """Return, for each distinct row, the weighted mean of ``encode(Y)`` over its duplicates."""
        out = encode(self.Y[self.first])
        if len(self.rows) == len(self):
            return out
        fractions = self.row_weights / self.weights[self.inverse]
        others = np.delete(np.arange(len(self.rows)), self.first)
        changes = np.zeros_like(out)
        for part in blocks(len(others), out.shape[1]):
            rows = others[part]
            index = self.inverse[rows]
            np.add.at(changes, index, fractions[rows, None] * (encode(self.Y[rows]) - out[index]))
        return out + changes

    def data(self) -> Data:
        """Return the rows drawn, unmerged."""
        return Data(self.X[self.inverse], self.Y, self.row_weights, self.groups)

    def __add__(self, other: "Sample") -> "Sample":
        """Join two samples, merging the rows that they share. Groups are not kept."""
        X = np.vstack([self.X, other.X])
        first, merged = distinct(X)
        inverse = merged[np.r_[self.inverse, other.inverse + len(self)]]
        weights = np.r_[self.row_weights, other.row_weights]
        rows = np.r_[self.rows, other.rows]
        return Sample(X[first], inverse, np.r_[self.Y, other.Y], weights, rows)
