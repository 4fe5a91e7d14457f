"""One column of a table, as it was typed: which cells are numbers, dates, text or missing."""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from numbers import Integral, Number
from typing import Any, NamedTuple

import numpy as np

from .._numerics import Array
from . import limits
from .arrays import is_missing

MISSING = "missing"
NUMBER = "number"
DATE = "date"
TEXT = "text"

LONGEST_NUMBER = 64  # characters; a longer cell is neither a number nor a date

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_ISO_DATE = re.compile(  # NumPy reads the local time, alike on every version of Python
    r"(?P<local>(19|20)\d\d-\d\d$|\d{4}-\d\d-\d\d([T ][\d:.,]+)?) ?"
    r"(?P<zone>Z|UTC|GMT|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
)


class Cell(NamedTuple):
    """A cell's kind and its value: a number, seconds since 1970, or trimmed text."""

    kind: str
    value: Any
    typed: Any  # as it came
    zoned: bool = False  # whether a date has a time zone


def _moment(moment: date, typed: Any) -> Cell:
    """Count from 1970: in UTC if the time has a zone, and otherwise by its own clock."""
    exact = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    since = exact.replace(tzinfo=exact.tzinfo or timezone.utc) - _EPOCH
    return Cell(DATE, since.total_seconds(), typed, exact.tzinfo is not None)


def seconds(times: Array) -> Array:
    """Return NumPy's dates or durations in seconds, and NaN for NaT."""
    spans = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    return spans / np.timedelta64(1, "s")


def read(typed: Any) -> Cell:
    """Tell what one cell holds."""
    if isinstance(typed, (str, bytes)):
        if len(typed) > limits.LONGEST_CELL:
            raise ValueError(
                f"A cell has {len(typed):,} characters, and the limit is {limits.LONGEST_CELL:,}. "
                "Shorten it, or check that the file's quotes were closed."
            )
        text = typed if isinstance(typed, str) else typed.decode(errors="replace")
        text = unicodedata.normalize("NFKC", text).strip()  # one spelling of accents and widths
        if iso := _ISO_DATE.fullmatch(text):
            with suppress(ValueError):  # such as a thirteenth month
                local = seconds(np.array(iso["local"].replace(",", "."), dtype="M8[us]"))
                offset = 3600 * int(iso["hours"] or 0) + 60 * int(iso["minutes"] or 0)
                utc = local + (offset if iso["sign"] == "-" else -offset)
                return Cell(DATE, utc, typed, bool(iso["zone"]))
        return Cell(TEXT, text, typed) if text else Cell(MISSING, np.nan, typed)
    if isinstance(typed, (float, int)) and typed == typed:  # the commonest, ahead of slow tests
        return Cell(NUMBER, float(typed), typed)
    if isinstance(typed, Hashable) and is_missing(typed):
        return Cell(MISSING, np.nan, typed)
    if isinstance(typed, (np.datetime64, np.timedelta64)):
        return Cell(DATE if typed.dtype.kind == "M" else NUMBER, seconds(np.array(typed)), typed)
    if isinstance(moment := getattr(typed, "start_time", typed), date):  # a period has a start
        return _moment(moment, typed)
    if isinstance(typed, time):
        return Cell(NUMBER, _moment(datetime.combine(_EPOCH, typed), typed).value, typed)
    if isinstance(typed, timedelta):
        return Cell(NUMBER, typed.total_seconds(), typed)
    if isinstance(typed, complex):
        raise ValueError("Complex data not supported. Pass X's real and imaginary parts apart.")
    if isinstance(typed, (Number, np.bool_)) or not isinstance(typed, Hashable):
        return Cell(NUMBER, float(typed), typed)  # type: ignore[arg-type]
    return Cell(TEXT, str(typed), typed)  # an interval, an enumeration, a UUID


def distinct(column: Array) -> tuple[list[Cell], Array]:
    """Read each distinct cell once; return them, and which of them each row holds."""
    if column.dtype.kind in "Mm":
        values, inverse = np.unique(column, return_inverse=True)
        return list(map(read, values)), inverse
    seen: dict[Any, int] = defaultdict(itertools.count().__next__)
    # No NaN equals another, so one object stands for them all.
    typed = [np.nan if type(each) is float and each != each else each for each in column.tolist()]
    keys = zip(map(type, typed), typed, strict=True)
    try:  # True and 1 are equal to Python, but are not one level
        rows = np.fromiter(map(seen.__getitem__, keys), np.intp, len(typed))
    except TypeError:  # a list or a dict, which `read` will refuse
        return list(map(read, column)), np.arange(len(column))
    return [read(value) for _, value in seen], rows


def name(cell: Cell) -> str:
    """Return a cell as a category's level, the same whether a reader took 7 for text or 7.0."""
    if cell.kind == TEXT:
        return cell.value
    if isinstance(cell.typed, (str, Integral, np.bool_)) or cell.kind == DATE:
        return str(cell.typed).strip()
    return repr(float(cell.value)).removesuffix(".0")


def meaning(level: str) -> Any:
    """Return what a level has in common with its other spellings: 01 and 1.0, or RENT and rent."""
    if (cell := read(level)).kind == DATE:
        return DATE, float(cell.value)
    with suppress(ArithmeticError):
        if len(level) <= LONGEST_NUMBER and (number := Decimal(level)).is_finite():
            is_fraction = 1e-30 < abs(number) < 1e7 and number != round(number)
            return np.float32(number) if is_fraction else number  # it may come again as float32
    return level.casefold()


def one_spelling_each(counts: Mapping[str, int]) -> list[str]:
    """Sort levels, keeping the commonest of any that differ only in case.

    Where those are runs of one letter, as the genotypes AA, Aa and aa are, case is their meaning.
    """
    commonest: dict[str, str] = {}
    for level in sorted(counts, key=lambda level: (-counts[level], level)):
        first = commonest.setdefault(level.casefold(), level)
        runs = (len(list(run)) for _, run in itertools.groupby(level.casefold()))
        if first != level and min(runs) > 1:
            return sorted(counts)
    return sorted(commonest.values())
