"""What each column of the user's table holds, and the table as one matrix of numbers.

In that matrix a missing value is NaN, a date is seconds since 1970, and a category is the number
of its level, or −1 for a level that the fit never saw. Free text leaves its own column empty, and
adds columns of "words" after all the user's. A numeric array is already such a matrix, and is
passed on without a copy.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._caching import Cached, cached
from .._numerics import Array
from .._records import record
from .._warnings import warn
from . import arrays, cells, frames, lazy
from .cells import DATE, MISSING, NUMBER, TEXT, Cell
from .text import Vocabulary, is_prose

# Text is taken for names or IDs when over this share of at least so many cells are all different.
_MOSTLY_DISTINCT = 0.9
_ENOUGH_CELLS = 20
_SELDOM_REPEATED = 0.2  # and prose is read by its words when over this share are, or a hundred

_Read = tuple[list[Cell], Array] | None  # the result of `cells.distinct`, where it was needed


@record("columns", "kinds levels names zoned texts")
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

    @classmethod
    def of_numbers(cls, n_columns: int, names: tuple[str, ...] = ()) -> "Schema":
        """Describe a table of plain numbers."""
        return cls(np.full(n_columns, NUMBER, dtype="U8"), {}, names)

    @classmethod
    def learn(cls, X: Any, categorical: Any) -> tuple["Schema", Any]:
        """Return the table's schema, and its matrix. `categorical` is ``categorical_features``."""
        names = frames.names(X)
        table = _columns(X, codes=not isinstance(categorical, str))
        if not table:
            matrix = arrays.matrix(X, allow_nan=True)
            kinds = np.full(matrix.shape[1], NUMBER, dtype="U8")
            kinds[_named(categorical, names, len(kinds))] = "code"
            return cls(kinds, {}, names), matrix
        named = _named(categorical, names, len(table))
        declared = frames.categoricals(X)
        reads = [_distinct(c, j, names, j in named and _inexact(c)) for j, c in enumerate(table)]
        found = [
            _kind(column, reads[j], j in named, j in declared, arrays.column_label(j, names))
            for j, column in enumerate(table)
        ]
        for j, order in frames.ordered_levels(X).items():
            if found[j][0] == "category" and j not in named:
                found[j] = "ordered", [cells.name(cells.read(level)) for level in order]
        texts = {j: known for j, (kind, known) in enumerate(found) if kind == "text"}
        n_words = sum(each.components.shape[1] for each in texts.values())
        kinds = np.array([kind for kind, _ in found] + ["words"] * n_words, dtype="U8")
        zoned = {j: max(_zones(X, j, reads[j])) for j in np.flatnonzero(kinds == DATE).tolist()}
        levels = {j: known for j, (_, known) in enumerate(found) if known and j not in texts}
        schema = cls(kinds, levels, names, zoned, texts)
        return schema, schema._matrix(X, table, reads)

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
        reads = [_distinct(each, j, self.names, j in self.levels) for j, each in enumerate(table)]
        return self._matrix(X, table, reads)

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

    def _matrix(self, X: Any, table: list[Array], reads: list[_Read]) -> Array:
        out = np.full((len(table[0]), len(self.kinds)), np.nan)
        for j, vocabulary in self.texts.items():
            found, inverse = reads[j] or cells.distinct(table[j])
            texts = ["" if cell.kind == MISSING else cells.name(cell) for cell in found]
            out[:, (self.owners == j) & (self.kinds == "words")] = vocabulary(texts)[inverse]
        for j, kind in enumerate(self.kinds[: len(table)].tolist()):
            column = table[j]
            read = reads[j]
            if kind in ("ignored", "text"):
                continue
            if read is None and (column.dtype.kind == "M") == (kind == DATE):
                out[:, j] = cells.seconds(column) if column.dtype.kind in "Mm" else column
                continue
            found, inverse = read or cells.distinct(column)
            values = [self._value(cell, j, kind) for cell in found]
            if None in values:
                odd = values.index(None)
                row = np.argmax(inverse == odd)
                held = "dates" if kind == DATE else "numbers"
                raise ValueError(
                    f"X has {_quoted(found[odd])} at row {row}, {self.label(j)}, which held {held} "
                    "at fit. Correct the cell, or leave it empty."
                )
            out[:, j] = np.array(values)[inverse]
        for j, zoned in self.zoned.items():
            if (not zoned) in _zones(X, j, reads[j]) and not np.isnan(out[:, j]).all():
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
        return cell.value if cell.kind == (DATE if kind == DATE else NUMBER) else None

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


def _zones(X: Any, column: int, read: _Read) -> set[bool]:
    """Return whether a column's dates have a zone: both, if only some do."""
    if read is None:
        return {frames.has_zone(X, column)}
    return {cell.zoned for cell in read[0] if cell.kind == DATE}


def _quoted(cell: Cell) -> str:
    return f"{'text' if cell.kind == TEXT else 'a ' + cell.kind} ({str(cell.typed)!r:.40})"


def _distinct(column: Array, j: int, names: tuple[str, ...], always: bool = False) -> _Read:
    """Read column j cell by cell, unless its type already says what every cell is."""
    try:
        return cells.distinct(column) if always or column.dtype.kind not in "biufMm" else None
    except TypeError as error:
        label = arrays.column_label(j, names)
        raise TypeError(f"X has a cell in {label} of no usable type: {error}") from None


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
    if column not in (names if isinstance(column, str) else range(-n_columns, n_columns)):
        raise ValueError(
            f"{argument} names {column!r}, which is not among X's {n_columns} columns. "
            "Give positions, or a frame's names."
        )
    return names.index(column) if isinstance(column, str) else int(column) % n_columns


def _kind(column: Array, read: _Read, named: bool, declared: bool, label: str) -> tuple[str, Any]:
    """Decide what a column is; with a category's levels, or the vocabulary of free text."""
    if read is None:
        if np.all(column != column):
            return "empty", []
        return "code" if named else DATE if column.dtype.kind == "M" else NUMBER, []
    everything, inverse = read
    found = [cell for cell in everything if cell.kind != MISSING]
    kinds = {cell.kind for cell in found}
    if kinds <= {NUMBER} and not (named and any(abs(cell.value) >= 2**53 for cell in found)):
        return "empty" if not found else "code" if named else NUMBER, []
    if kinds == {DATE} and not named:
        return DATE, []
    n_cells = int(np.sum(np.array([cell.kind != MISSING for cell in everything])[inverse]))
    if not (named or declared) and (odd := cells.find_unparsed(found, n_cells)):
        if all(cell.kind == TEXT and cell.value.isdecimal() for cell in found):
            raise ValueError(
                f"X's {label} holds digits as text. If they are IDs or codes, name it in "
                "categorical_features, or drop it; if they are amounts, use pandas.to_numeric."
            )
        row = np.argmax(inverse == next(i for i, cell in enumerate(everything) if cell is odd))
        raise ValueError(
            f"X has {_quoted(odd)} at row {row}, {label}, which otherwise looks like "
            f"{'dates' if DATE in kinds else 'numbers'}. Convert the column, without units and "
            "with missing values left empty (pandas.read_csv has na_values=, decimal= and "
            "thousands=), or name it in categorical_features."
        )
    levels = sorted({cells.name(cell) for cell in found})
    varied = not named and len(levels) > max(min(_SELDOM_REPEATED * n_cells, 100), _ENOUGH_CELLS)
    if varied and is_prose(levels) and (vocabulary := Vocabulary.learn(levels)):
        return "text", vocabulary
    if not named and n_cells >= _ENOUGH_CELLS and len(levels) > _MOSTLY_DISTINCT * n_cells:
        warn(
            f"X's {label} is left out: its text, such as {levels[0]!r:.40}, differs in nearly "
            "every row. Drop it, convert it if it holds dates, or name it in categorical_features."
        )
        return "ignored", []
    if not (named or declared) and all(map(cells.LOCAL_DATE.match, levels)):
        warn(
            f"X's {label} looks like dates in a local spelling, such as {levels[0]!r}, and is used "
            "only as a category. Convert it with pandas.to_datetime, or name it in "
            "categorical_features."
        )
    spellings = {level.casefold(): level for level in levels}
    for level in [level for level in levels if spellings[level.casefold()] != level][:1]:
        warn(
            f"X's {label} has levels that differ only in case, such as {level!r} and "
            f"{spellings[level.casefold()]!r}. Both are kept; if they are one, spell them alike."
        )
    return "category", levels
