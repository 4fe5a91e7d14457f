"""One column of a table, as it was typed: which cells are numbers, dates, text or missing."""

import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from numbers import Integral, Number
from typing import Any, NamedTuple

import numpy as np

from .._numerics import Array
from .arrays import is_missing

MISSING = "missing"
NUMBER = "number"
DATE = "date"
TEXT = "text"

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_ISO_DATE = re.compile(  # NumPy reads the local time, alike on every version of Python
    r"(?P<local>(19|20)\d\d-\d\d$|\d{4}-\d\d-\d\d([T ][\d:.,]+)?) ?"
    r"(?P<zone>Z|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
)
LOCAL_DATE = re.compile(  # 28.03.2024, 3/28/24, 28-Mar-2024 or March 28, 2024
    r"(\d{1,4}[-/. ](\d\d?|[^\W\d]{3,9})[-/. ]|[^\W\d]{3,9}\.? \d\d?, )\d{2,4}\b"
)
# Digits as people and spreadsheets write them: 1,5 or 1 200.50 or ($3) or 12%.
_NUMERAL = re.compile(r"[-−+($€£¥\s]*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[-%)$€£¥\s]*")
# One number and its unit: 70kg, 80 m2, EUR 35 or Rs. 3.5. But store 12 and E11.9 are names.
_QUANTITY = re.compile(r"(\D*?)[-−+]?\d+((?:[.,'’ ]\d+)*)(\D+[23]?|)")
_CURRENCY = re.compile(r"[A-Z]{3} |.*[$€£¥₹.] ?")
_CODE = re.compile(r"[-\w+<>= ]+")  # such as 2, 3+, 4-6 or 7more
_FEW_CODES = 12  # up to so many, numbers lose little by being categories
_OFTEN = 20  # and so they do if each comes about so many times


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
        text = typed if isinstance(typed, str) else typed.decode(errors="replace")
        text = unicodedata.normalize("NFKC", text).strip()  # one spelling of accents and widths
        if iso := _ISO_DATE.fullmatch(text):
            with suppress(ValueError):  # such as a thirteenth month
                local = seconds(np.array(iso["local"].replace(",", "."), dtype="M8[us]"))
                offset = 3600 * int(iso["hours"] or 0) + 60 * int(iso["minutes"] or 0)
                utc = local + (offset if iso["sign"] == "-" else -offset)
                return Cell(DATE, utc, typed, bool(iso["zone"]))
        return Cell(TEXT, text, typed) if text else Cell(MISSING, np.nan, typed)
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
    typed = column.tolist()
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
        if (number := Decimal(level)).is_finite():
            return number
    return level.casefold()


def find_unparsed(cells: list[Cell], n_rows: int) -> Cell | None:
    """Return a cell that kept a column of numbers or dates from being read as such, if one did."""
    texts = [cell for cell in cells if cell.kind == TEXT]
    if not texts:  # numbers among dates
        return next(cell for cell in cells if cell.kind == NUMBER)
    if len(texts) == len(cells) <= _FEW_CODES and all(_CODE.fullmatch(c.value) for c in texts):
        return None
    if all(re.fullmatch(r"\d{4}-\d\d", name(cell)) for cell in cells):  # seasons, as 2012-13 is
        return None
    words = [c for c in texts if LOCAL_DATE.match(c.value) or not _NUMERAL.fullmatch(c.value)]
    if len(cells) > max(_FEW_CODES, n_rows / _OFTEN):
        units = [_unit(cell.value) for cell in words]
        usual = dict(Counter(filter(None, units)).most_common(3))
        words = [cell for cell, unit in zip(words, units, strict=True) if unit not in usual]
    # People mark missing values in a few ways, such as ? and n/a. Many different words are names.
    if 2 * len(words) >= len(cells) or len(words) > max(3, len(cells) // 10):
        return None
    return (words or texts)[0]


def _unit(text: str) -> tuple[str, str] | None:
    """Return what stands before and after the number, if the text is a quantity."""
    if (found := _QUANTITY.fullmatch(text)) and not LOCAL_DATE.match(text):
        before, fraction, after = found.groups()
        if (fraction and len(before) > 1) or not before or _CURRENCY.fullmatch(before):
            return before, after
    return None
