"""One column of a table, as it was typed: which of its cells are numbers, dates, text or gaps."""

import re
import unicodedata
from collections.abc import Hashable
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from .._numerics import Array
from .arrays import is_missing

GAP, NUMBER, DATE, TEXT = "gap", "number", "date", "text"

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_ISO_DATE = re.compile(  # NumPy reads the local time, alike on every version of Python
    r"(?P<local>\d{4}-\d\d-\d\d([T ][\d:.,]+)?) ?"
    r"(?P<zone>Z|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
)
# Digits as people and spreadsheets write them: 1,5 or 1 200.50 or ($3) or 12% or <0.1 or 70 kg.
_NUMERAL = re.compile(
    r"[-−+(<>~$€£¥\s]*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[-%)$€£¥\s]*(\s[^\W\d_]{1,3})?"
)
LOCAL_DATE = re.compile(  # 28.03.2024, 3/28/24, 28-Mar-2024 or March 28, 2024
    r"(\d{1,4}[-/. ](\d\d?|[^\W\d]{3,9})[-/. ]|[^\W\d]{3,9}\.? \d\d?, )\d{2,4}\b"
)
_CODE = re.compile(r"[\w+<>= ]+")  # such as 2, 3+ or 5more
_FEW_CODES = 12  # up to so many, whole numbers lose little by being categories


class Cell(NamedTuple):
    """A cell's kind and its value: a number, seconds since 1970, or trimmed text."""

    kind: str
    value: Any
    typed: Any  # as it came


def _seconds(moment: date) -> float:
    """Count from 1970 in UTC, to which a time without a zone is taken to belong."""
    exact = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return (exact.replace(tzinfo=exact.tzinfo or timezone.utc) - _EPOCH).total_seconds()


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
                return Cell(DATE, local + (offset if iso["sign"] == "-" else -offset), typed)
        return Cell(TEXT, text, typed) if text else Cell(GAP, np.nan, typed)
    if isinstance(typed, Hashable) and is_missing(typed):
        return Cell(GAP, np.nan, typed)
    if isinstance(typed, (np.datetime64, np.timedelta64)):
        return Cell(DATE if typed.dtype.kind == "M" else NUMBER, seconds(np.array(typed)), typed)
    if isinstance(typed, date):
        return Cell(DATE, _seconds(typed), typed)
    if isinstance(typed, time):
        return Cell(NUMBER, _seconds(datetime.combine(_EPOCH, typed)), typed)
    if isinstance(typed, timedelta):
        return Cell(NUMBER, typed.total_seconds(), typed)
    if isinstance(typed, complex):
        raise ValueError("Complex data not supported. Pass X's real and imaginary parts apart.")
    if isinstance(typed, (Number, np.bool_)) or not isinstance(typed, Hashable):
        return Cell(NUMBER, float(typed), typed)  # type: ignore[arg-type]
    return Cell(TEXT, str(typed), typed)  # an interval, an enumeration, a UUID


def distinct(column: Array) -> tuple[list[Cell], Array]:
    """Read each distinct cell once; return them, and which of them each row holds."""
    values = list(column) if column.dtype.kind in "Mm" else column.tolist()
    seen: dict[Any, int] = {}
    try:
        places = [seen.setdefault(value, len(seen)) for value in values]
    except TypeError:  # a list or a dict, which `read` will refuse
        return list(map(read, values)), np.arange(len(values))
    return list(map(read, seen)), np.array(places)


def name(cell: Cell) -> str:
    """Return a cell as a category's level, the same whether a reader took 7 for text or 7.0."""
    if cell.kind == TEXT:
        return cell.value
    if isinstance(cell.typed, (str, bool, np.bool_)) or cell.kind == DATE:
        return str(cell.typed).strip()
    return repr(float(cell.value)).removesuffix(".0")


def stray(cells: list[Cell]) -> Cell | None:
    """Return a cell that kept a column of numbers or dates from being read as such, if one did."""
    texts = [cell for cell in cells if cell.kind == TEXT]
    words = [c for c in texts if LOCAL_DATE.match(c.value) or not _NUMERAL.fullmatch(c.value)]
    if not texts:  # numbers among dates
        return next(cell for cell in cells if cell.kind == NUMBER)
    if len(texts) == len(cells) <= _FEW_CODES and all(_CODE.fullmatch(c.value) for c in texts):
        return None
    # People mark gaps in a few ways, such as ? and n/a. Many different words are names.
    if 2 * len(words) >= len(cells) or len(words) > max(3, len(cells) // 10):
        return None
    return (words or texts)[0]
