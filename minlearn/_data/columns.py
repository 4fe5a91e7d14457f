"""Deciding what each of a table's columns holds, with one error for all that cannot be decided."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from .._numerics import Array
from .._warnings import warn
from . import cells, spelling
from .cells import DATE, MISSING, NUMBER, TEXT, Cell
from .spelling import Readings, Spelling
from .text import Vocabulary, is_list, is_prose

# Text is taken for names or IDs when over this share of at least so many cells are all different.
_MOSTLY_DISTINCT = 0.9
_ENOUGH_CELLS = 20
_SELDOM_REPEATED = 0.2  # and prose is read by its words when over this share are, or a hundred
_PERIOD = re.compile(r"\d+ ?h[a-z]* ?\d+ ?m|(19|20)\d\d[- ]?[QMW]\d|Q[1-4][-/ ](19|20)\d\d")
_MOST_FAULTS = 50  # in one message


class Column(NamedTuple):
    """A column as it came. Its cells are read one by one only if its type does not say enough."""

    values: Array
    label: str  # for messages
    cells: list[Cell] | None = None  # the distinct ones
    inverse: Array = np.arange(0)  # which of them each row holds

    @classmethod
    def of(cls, values: Array, label: str, by_cell: bool = False) -> "Column":
        """Read its cells, if that is needed or asked for."""
        if values.dtype.kind in "biufMm" and not by_cell:
            return cls(values, label)
        try:
            return cls(values, label, *cells.distinct(values))
        except TypeError as error:
            raise TypeError(f"{label} has a cell of no usable type: {error}") from None
        except ValueError as error:
            raise ValueError(f"{label} cannot be read. {error}") from None

    def counted(self, rows: Array | slice) -> list[tuple[Cell, int]]:
        """Return the cells that some rows hold, and how many hold each."""
        if self.cells is None:
            return []
        counts = np.bincount(self.inverse[rows], minlength=len(self.cells)).tolist()
        pairs = zip(self.cells, counts, strict=True)
        return [(cell, count) for cell, count in pairs if count and cell.kind != MISSING]

    def fault(self, cell: Cell, what: str) -> str:
        """Say what is wrong with one of its cells."""
        index = next(i for i, each in enumerate(self.cells or ()) if each is cell)
        kind = "text" if cell.kind == TEXT else f"a {cell.kind}"
        row = np.argmax(self.inverse == index)
        return f"{self.label} has {kind} ({str(cell.typed)[:40]!r}) at row {row}, which {what}."


def refuse(faults: list[str], remedy: str) -> None:
    """Raise one error for all the faults, if there are any."""
    if faults:
        more = [f"So do {len(faults) - _MOST_FAULTS} more."] * (len(faults) > _MOST_FAULTS)
        raise ValueError(
            ("\n" if len(faults) > 1 else " ").join([*faults[:_MOST_FAULTS], *more, remedy])
        )


class Content(NamedTuple):
    """A column's kind, as `Schema` has it, and what is needed to read it."""

    kind: str
    levels: list[str] | None = None
    vocabulary: Vocabulary | None = None
    spelling: Spelling | None = None


def contents(
    columns: list[Column], named: list[int], declared: list[int], rows: Array | slice
) -> list[Content]:
    """Decide by these `rows`. Categories may be `named` by the user, or `declared` by type."""
    counted = [column.counted(rows) for column in columns]
    spelled: dict[int, Readings] = {}
    faults = {}
    for j, pairs in enumerate(counted):
        found = [cell for cell, _ in pairs]
        is_typed = {cell.kind for cell in found} in (set(), {NUMBER}, {DATE})
        if is_typed or j in named or j in declared:
            continue
        are_codes = spelling.are_codes(found)
        if are_codes is None:
            faults[j] = f"{columns[j].label} holds digits as text, which may be IDs or amounts."
        elif not are_codes and (readings := spelling.readings(found)):
            spelled[j] = readings

    # The columns of one file are spelled alike, so those that are beyond doubt settle the others.
    styles = {
        rule.style for each in spelled.values() for rule in each.values if len(each.values) < 2
    }
    chosen = {}
    for j, readings in spelled.items():
        rule = readings.choose(styles)
        if isinstance(rule, Spelling):
            chosen[j] = Content(rule.kind, spelling=rule)
        else:
            faults[j] = columns[j].fault(*rule)
    refuse(
        [faults[j] for j in sorted(faults)],
        "Correct such cells, or leave them empty; or convert the column (pandas.read_csv has "
        "decimal=, thousands= and na_values=, and pandas.to_datetime has format=); or name it in "
        "categorical_features.",
    )
    return [
        chosen.get(j) or _content(column, counted[j], j in named, j in declared, rows)
        for j, column in enumerate(columns)
    ]


def _content(
    column: Column, counted: list[tuple[Cell, int]], named: bool, declared: bool,
    rows: Array | slice,
) -> Content:  # fmt: skip
    if column.cells is None:
        values = column.values[rows]
        is_date = values.dtype.kind == "M"
        kind = "code" if named else DATE if is_date else NUMBER
        return Content("empty" if np.all(values != values) else kind)
    kinds = {cell.kind for cell, _ in counted}
    if not kinds:
        return Content("empty")
    if kinds == {NUMBER} and not declared:
        if not named:
            return Content(NUMBER)
        if all(abs(cell.value) < 2**53 for cell, _ in counted):
            return Content("code")
    if kinds == {DATE} and not named:
        return Content(DATE)

    counts: Counter[str] = Counter()
    for cell, count in counted:
        counts[cells.name(cell)] += count
    levels = cells.one_spelling_each(counts)
    if named:
        return Content("category", levels)
    n_cells = counts.total()
    varied = len(levels) > max(min(_SELDOM_REPEATED * n_cells, 100), _ENOUGH_CELLS)
    splitting = "words" if varied and is_prose(levels) else "tags" if is_list(levels) else ""
    if splitting and (vocabulary := Vocabulary.learn(levels, splitting, counts)):
        return Content("text", vocabulary=vocabulary)
    if declared:
        return Content("category", levels)
    if n_cells >= _ENOUGH_CELLS and len(levels) > _MOSTLY_DISTINCT * n_cells:
        warn(
            f"{column.label} is left out: its text, such as {levels[0][:40]!r}, differs in nearly "
            "every row. Drop it, convert it if it holds numbers or dates, put spaces between its "
            "words, or name it in categorical_features."
        )
        return Content("ignored")
    if _look_like_values(levels, n_cells):
        warn(
            f"{column.label} is used as a category, but its cells, such as {levels[0][:40]!r}, "
            "look like numbers or dates in a spelling that is not known. Convert it, or name it "
            "in categorical_features."
        )
    return Content("category", levels)


def _look_like_values(levels: list[str], n_cells: int) -> bool:
    """Say whether most levels are dates, periods or durations; or digits that seldom repeat."""
    seldom = len(levels) > max(n_cells / 2, _ENOUGH_CELLS)

    def is_value(text: str) -> bool:
        n_digits = sum(map(str.isdigit, text))
        is_digits = not text[0].isalpha() and n_digits >= sum(map(str.isalpha, text))
        is_month = spelling.MONTH.search(text) and sum(map(str.isalpha, text)) <= len("September")
        return bool(n_digits and ((seldom and is_digits) or is_month or _PERIOD.match(text)))

    some = levels[:: len(levels) // 100 + 1]
    return 2 * sum(is_value(text[: cells.LONGEST_NUMBER]) for text in some) > len(some)


def numeric_targets(y: Array, known: dict[int, Spelling]) -> tuple[Array, dict[int, Spelling]]:
    """Read targets that are text by the rules of fit, or else by their own. Return those too."""
    out = np.empty(y.shape).reshape(len(y), -1)
    rules = dict(known)
    remedy = "Convert y with pandas.to_numeric; if it holds classes, use a classifier."
    for j, values in enumerate(y.reshape(out.shape).T):
        column = Column.of(values, "y", by_cell=True)
        found = [cell for cell, _ in column.counted(slice(None))]
        has_text = any(cell.kind == TEXT for cell in found)
        if j not in rules and has_text and (readings := spelling.readings(found)):
            rule = readings.choose(set())
            if not isinstance(rule, Spelling):
                raise ValueError(f"{column.fault(*rule)} {remedy}")
            rules |= {j: rule} if rule.kind == NUMBER else {}
        read = [rules.get(j, spelling.PLAIN[NUMBER]).read(cell) for cell in column.cells or ()]
        if column.cells and None in read:
            refuse([column.fault(column.cells[read.index(None)], "is not a number")], remedy)
        out[:, j] = np.array(read)[column.inverse]
    return out.reshape(y.shape), rules
