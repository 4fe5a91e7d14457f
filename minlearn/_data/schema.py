"""What each column of the user's table holds, and the table as one matrix of numbers.

In that matrix a missing value is NaN, a date is seconds since 1970, and a category is the number
of its level, or −1 for a level that the fit never saw. Free text leaves its own column empty, and
adds columns of "words" after all the user's. A numeric array is already such a matrix, and is
passed on without a copy.
"""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._caching import Cached, cached
from .._numerics import Array
from .._records import record
from . import arrays, cells, columns, frames, lazy, word_scores
from .cells import DATE, MISSING, NUMBER, Cell
from .columns import Column, Content
from .data import Data
from .spelling import PLAIN, Spelling
from .text import Vocabulary


@record("columns", "kinds levels names zoned texts spellings")
@dataclass(frozen=True)
class Schema(Cached):
    """How a table is read."""

    # For each column of the matrix: "number", "date", "category", "ordered", a numeric "code",
    # "text", "words", "empty" or "ignored".
    kinds: Array
    levels: dict[int, list[str]]  # of the categories, by column
    names: tuple[str, ...] = ()  # of a frame's columns, whatever their type
    zoned: dict[int, bool] = field(default_factory=dict)  # whether each column of dates had a zone
    texts: dict[int, Vocabulary] = field(default_factory=dict)
    spellings: dict[int, Spelling] = field(default_factory=dict)  # of numbers and dates in text

    @classmethod
    def of_numbers(cls, n_columns: int, names: tuple[str, ...] = ()) -> "Schema":
        """Describe a table of plain numbers."""
        return cls(np.full(n_columns, NUMBER, dtype="U8"), {}, names)

    @classmethod
    def learn(cls, X: Any, categorical: Any, sample_weight: Any = None) -> tuple["Schema", Any]:
        """Return the table's schema, and its matrix. `categorical` is ``categorical_features``.

        Rows of no weight have no say, and leave none of their names in it.
        """
        names = frames.names(X)
        table = _columns(X, codes=not isinstance(categorical, str))
        if not table:
            matrix = arrays.matrix(X, allow_nan=True)
            kinds = np.full(matrix.shape[1], NUMBER, dtype="U8")
            kinds[_named(categorical, names, len(kinds))] = "code"
            return cls(kinds, {}, names), matrix
        named = _named(categorical, names, len(table))
        declared = frames.categoricals(X)
        weights = arrays.sample_weights(sample_weight, table[0])
        rows = slice(None) if weights is None else weights > 0
        by_cell = [*declared, *(j for j in named if _inexact(table[j]))]
        read = _read(table, names, by_cell)
        found = columns.contents(read, named, declared, rows)
        for j, order in frames.ordered_levels(X).items():
            if found[j].kind == "category" and j not in named:
                found[j] = Content("ordered", [cells.name(cells.read(level)) for level in order])
        levels = {j: each.levels for j, each in enumerate(found) if each.levels}
        texts = {j: each.vocabulary for j, each in enumerate(found) if each.vocabulary}
        spellings = {j: each.spelling for j, each in enumerate(found) if each.spelling}
        kinds = _with_words([each.kind for each in found], texts)
        dates = np.flatnonzero(kinds == DATE).tolist()
        zoned = {j: max(_zones(X, j, read[j]), default=False) for j in dates}
        schema = cls(kinds, levels, names, zoned, texts, spellings)
        return schema, schema._matrix(X, read, rows)

    def with_word_scores(self, X: Any, data: Data) -> tuple["Schema", Data]:
        """Give each text further columns, for what its words say of the targets."""
        table = _columns(X)
        parts = [data.X[:, : self.n_columns]]
        texts = {}
        for j, vocabulary in self.texts.items():
            column = Column.of(table[j], self.label(j))
            texts[j], scores = word_scores.fit(vocabulary, _texts(column), column.inverse, data)
            parts += [data.X[:, (self.owners == j) & (self.kinds == "words")], scores]
        kinds = _with_words(self.kinds[: self.n_columns].tolist(), texts)
        return replace(self, kinds=kinds, texts=texts), replace(data, X=np.hstack(parts))

    def label(self, column: int) -> str:
        """Name the user's column behind one of the matrix, in a message."""
        return arrays.column_label(int(self.owners[column]), self.names)

    @cached
    def n_columns(self) -> int:
        """The number of the user's columns."""
        return int(np.count_nonzero(self.kinds != "words"))

    @cached
    def owners(self) -> Array:
        """For each column of the matrix, the user's column that it comes from."""
        words = [j for j, each in self.texts.items() for _ in each.components.T]
        return np.array([*range(self.n_columns), *words])

    @property
    def titles(self) -> list[str]:
        """A name for each of the user's columns."""
        return list(self.names) or [f"x{j}" for j in range(self.n_columns)]

    def position(self, column: Any, argument: str) -> int:
        """Find the column that an `argument` names."""
        return _position(column, self.names, self.n_columns, argument)

    def read(self, X: Any, owner: str) -> Any:
        """Return the matrix of new rows for the estimator named `owner`."""
        table = _columns(X, numeric=self.all_numbers)
        if not table:
            matrix = arrays.matrix(X, allow_nan=True, names=self.names)
            arrays.check_width(matrix.shape[1], self.n_columns, owner)
            return matrix
        arrays.check_width(len(table), self.n_columns, owner)
        return self._matrix(X, _read(table, self.names, self.levels), slice(None))

    @property
    def all_numbers(self) -> bool:
        """Whether a matrix of numbers is all that the table ever was."""
        return not self._unusual

    @cached
    def _unusual(self) -> list[int]:
        return np.flatnonzero(
            np.isin(self.kinds, (DATE, "category", "ordered", "text", "ignored"))
        ).tolist()

    @cached
    def _codes(self) -> dict[int, tuple[dict[str, int], dict[Any, list[int]]]]:
        """For each category, its levels' numbers by their spelling, and by their meaning."""
        codes: Any = {j: ({s: i for i, s in enumerate(v)}, {}) for j, v in self.levels.items()}
        for spelled, meant in codes.values():
            for level, number in spelled.items():
                meant.setdefault(cells.meaning(level), []).append(number)
        return codes

    def _matrix(self, X: Any, table: list[Column], rows: Array | slice) -> Array:
        """A cell that cannot be read is an error in these `rows`, and missing in the others."""
        out = np.full((len(table[0].values), len(self.kinds)), np.nan)
        faults = []
        for j, (kind, column) in enumerate(zip(self.kinds.tolist(), table, strict=False)):
            values = column.values
            if kind == "ignored":
                continue
            if (
                column.cells is None
                and kind != "text"
                and (values.dtype.kind == "M") == (kind == DATE)
            ):
                out[:, j] = cells.seconds(values) if values.dtype.kind in "Mm" else values
                continue
            column = column if column.cells else Column.of(values, column.label, by_cell=True)
            if kind == "text":
                words = (self.owners == j) & (self.kinds == "words")
                out[:, words] = self.texts[j](_texts(column))[column.inverse]
                continue
            read = [self._value(cell, j, kind) for cell in column.cells or ()]
            out[:, j] = np.array(read, dtype=float)[column.inverse]
            if None in read:
                held = self.spellings.get(j) or ("dates" if kind == DATE else "numbers")
                unread = (c for c, _ in column.counted(rows) if self._value(c, j, kind) is None)
                faults += [
                    column.fault(c, f"is unlike the {held} of fit") for c in islice(unread, 1)
                ]
        columns.refuse(faults, "Spell such cells as those of fit were, or leave them empty.")
        for j, zoned in self.zoned.items():
            if (not zoned) in _zones(X, j, table[j]) and not np.isnan(out[:, j]).all():
                raise ValueError(
                    f"X's {self.label(j)} has times {'without' if zoned else 'with'} a zone, "
                    "unlike those that were fitted. Give all of them their zone (in pandas, with "
                    "dt.tz_localize), or none (with dt.tz_localize(None))."
                )
        return arrays.matrix(out, allow_nan=True, names=self.names or frames.names(X))

    def _value(self, cell: Cell, column: int, kind: str) -> float | None:
        if cell.kind == MISSING or (kind == "empty" and cell.kind != NUMBER):
            return np.nan
        if kind in ("category", "ordered"):
            code = self._code(cell, column)
            return np.nan if code < 0 and kind == "ordered" else code
        return self.spellings.get(column, PLAIN[DATE if kind == DATE else NUMBER]).read(cell)

    def _code(self, cell: Cell, column: int) -> int:
        """Look text up as it is spelled, and failing that by its meaning."""
        spelled, meant = self._codes[column]
        name = cells.name(cell)
        if cell.kind != NUMBER and name in spelled:
            return spelled[name]
        found = meant.get(cells.meaning(name), [-1])
        if cell.kind == NUMBER and len(found) > 1:
            raise ValueError(
                f"X's {self.label(column)} has the number {name}, which may be any of the levels "
                f"{[self.levels[column][i] for i in found]}. Read that column as text (dtype=str)."
            )
        return found[-1]

    def restore(self, matrix: Array) -> Array:
        """Return rows of the matrix as the user would write them; free text is not kept."""
        if self.all_numbers:
            return np.array(matrix)
        rows = matrix[:, : self.n_columns].astype(object)
        for j in self._unusual:
            known = ~np.isnan(matrix[:, j])
            values = self.typed(j, matrix[known, j])
            rows[:, j] = None
            rows[known, j] = np.datetime_as_string(values) if self.kinds[j] == DATE else values
        return rows

    def shown(self, X: Any, matrix: Array) -> Array:
        """Do as `restore` does, but with the table's own text, which may be new."""
        rows = self.restore(matrix)
        for j, column in enumerate([] if self.all_numbers else _columns(X, numeric=False)):
            if j in self._unusual and self.kinds[j] != DATE:
                rows[:, j] = column
        return rows

    def typed(self, column: int, values: Array) -> Array:
        """Return one column's values as levels, dates, whole numbers or other numbers."""
        if column in self.levels:
            levels = np.array([*self.levels[column], None], dtype=object)
            return levels[np.nan_to_num(values, nan=-1).astype(int)]
        if self.kinds[column] == DATE:
            return np.round(values * 1e3).astype("M8[ms]")
        return (
            values.astype(np.int64) if np.all((values % 1 == 0) & (abs(values) < 2**53)) else values
        )


def _columns(X: Any, numeric: bool = True, codes: bool = False) -> list[Array]:
    """Split a table into columns. Give none if it is not one, or is a `numeric` matrix already."""
    if frames.is_frame(X):
        columns = frames.columns(X)
        return columns if all(len(each) and each.dtype.kind != "c" for each in columns) else []
    if lazy.is_lazy(X) or issparse(X):
        if numeric:
            return []
        raise ValueError(
            "X held text or dates at fit. Pass a frame or an array with those columns."
        )
    array = arrays.as_array(X, "X")
    if array.ndim == 1:
        raise arrays.not_a_table(array)
    numeric = numeric and not (codes and array.size and _inexact(array))
    plain = array.dtype.kind in "cV" or (numeric and array.dtype.kind in "biuf")
    return [] if plain or array.ndim != 2 or not array.size else list(array.T)


def _inexact(values: Array) -> bool:
    """Say whether codes are of a kind that floats cannot stand for: dates, or huge integers."""
    kind = values.dtype.kind
    return kind in "Mm" or (kind in "iu" and max(-int(values.min()), int(values.max())) >= 2**53)


def _read(table: list[Array], names: tuple[str, ...], by_cell: Container[int]) -> list[Column]:
    return [
        Column.of(values, f"X's {arrays.column_label(j, names)}", j in by_cell)
        for j, values in enumerate(table)
    ]


def _texts(column: Column) -> list[str]:
    return ["" if cell.kind == MISSING else cells.name(cell) for cell in column.cells or ()]


def _with_words(kinds: list[str], texts: dict[int, Vocabulary]) -> Array:
    n_words = sum(each.components.shape[1] for each in texts.values())
    return np.array(kinds + ["words"] * n_words, dtype="U8")


def _zones(X: Any, j: int, column: Column) -> set[bool]:
    """Return whether column j's dates have a zone: both, if only some do."""
    if column.cells is None:
        return {frames.has_zone(X, j)}
    return {cell.zoned for cell in column.cells if cell.kind == DATE}


def _named(categorical: Any, names: tuple[str, ...], n_columns: int) -> list[int]:
    """Return the positions that ``categorical_features`` names."""
    asked = [] if isinstance(categorical, str) else list(categorical)
    if asked and all(isinstance(item, (bool, np.bool_)) for item in asked):
        if len(asked) != n_columns:
            raise ValueError(
                f"categorical_features is a mask of {len(asked)}, but X has {n_columns} columns."
            )
        return np.flatnonzero(asked).tolist()
    return [_position(item, names, n_columns, "categorical_features") for item in asked]


def _position(column: Any, names: tuple[str, ...], n_columns: int, argument: str) -> int:
    is_position = not isinstance(column, str) and column in range(-n_columns, n_columns)
    if not (is_position or str(column) in names):
        raise ValueError(
            f"{argument} names {column!r}, which is not among X's {n_columns} columns. "
            "Give positions, or a frame's names."
        )
    if not is_position:
        return names.index(str(column))
    if str(column) in names and names.index(str(column)) != column:
        raise ValueError(
            f"{argument} names {column}, which is one column's label and another's position. For "
            f"the label, give {str(column)!r}."
        )
    return int(column) % n_columns
