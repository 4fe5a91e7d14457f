"""How a column spells its numbers or dates. One rule must read all of its cells.

A number may have a currency before it and a unit after it, and has one decimal mark. A date has
one format from a short table, and perhaps a time of day. What `fit` finds is kept for new rows.
"""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from .._records import record
from .cells import DATE, LONGEST_NUMBER, MISSING, NUMBER, TEXT, Cell

# Among numbers or dates, these stand for a missing value. In a category they are levels.
_MARKER = re.compile(
    r"[-–—?.*_ ]+|#?n[./]?a\.?|nan|nat|null|nil|none|missing|unknown|<na>|\\n|#[a-z/0]+[!?]", re.I
)
_TRIED_CELLS = 200  # that propose a column's rules; those are then tried on all
_POSTCODE = 5  # digits
_FEW_CODES = 12  # up to so many, whole numbers lose little by being levels

_QUANTITY = re.compile(
    r"(?P<minus>[-+]?) ?(?P<prefix>[^\d+-]*?) ?(?P<sign>[-+]?) ?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<power>[eE][-+]?\d{1,2})?"
    r" ?(?P<suffix>[^\d\s.,:+<>-]\D{0,11}?[23]?|)(?P<after>-?)"
)
_CURRENCY = re.compile(
    r"USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|KRW|RUB|TRY|HKD|SGD"
    r"|(Rs|Rp|kr|Fr)\.?"
)
# By the decimal mark. Thousands come in threes, or as in India; without a mark, not at all.
_DIGITS = {
    "": re.compile(r"\d*\.?\d*"),
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,' ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?"),
}

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = re.compile(
    rf"(?<![a-z])({'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?(?![a-z])",
    re.I,
)
_FILLER = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b", re.I)
_CLOCK = re.compile(
    r"(?<!\d)T?(?P<hours>\d{1,3}):(?P<minutes>[0-5]\d)(:(?P<seconds>[0-5]\d([.,]\d+)?))?"
    r" ?((?P<half>[ap])\.?m\.?)?$",
    re.I,
)
_FORMATS = (
    "%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d", "%m %Y", "%Y %m",
    "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y", "%Y %b %d", "%b %Y", "%Y %b",
)  # fmt: skip


class Spelling:
    """A rule that reads text as a number, or as seconds since 1970."""

    kind = NUMBER

    def read(self, cell: Cell) -> float | None:
        """Return a cell's value: NaN if it is missing, and None if it does not fit."""
        if cell.kind != TEXT:
            return cell.value if cell.kind in (MISSING, self.kind) else None
        if len(cell.value) > LONGEST_NUMBER:
            return None
        return np.nan if _MARKER.fullmatch(cell.value) else self._parse(cell.value)

    def _parse(self, text: str) -> float | None:
        raise NotImplementedError

    @property
    def style(self) -> str:
        """What the columns of one file are likely to share, in words."""
        raise NotImplementedError


def _is_currency(affix: str) -> bool:
    has_symbol = len(affix) <= 4 and any(unicodedata.category(char) == "Sc" for char in affix)
    return has_symbol or bool(_CURRENCY.fullmatch(affix))


class _Quantity(NamedTuple):
    prefix: str
    suffix: str
    sign: int
    digits: str
    power: str


def _quantity(text: str) -> _Quantity | None:
    """Take a number apart. Accountants put a negative one in brackets, or its minus last."""
    is_bracketed = text.endswith(")") and "(" in text
    text = text.replace("(", "", 1)[:-1] if is_bracketed else text
    found = _QUANTITY.fullmatch(text.replace("−", "-").replace("’", "'"))
    if not found or (found["prefix"] and not _is_currency(found["prefix"])):
        return None
    is_negative = is_bracketed or "-" in found["minus"] + found["sign"] + found["after"]
    suffix = re.sub(r"(?<=[a-z]{3})s$", "", found["suffix"])  # 1 year, 2 years
    sign = -1 if is_negative else 1
    return _Quantity(found["prefix"], suffix, sign, found["digits"], found["power"] or "")


@record("numeral", "prefix suffix decimal")
@dataclass(frozen=True)
class Numeral(Spelling):
    """Digits between a currency and a unit. A cell may lack those if it is money or zero."""

    prefix: str = ""
    suffix: str = ""
    decimal: str = ""

    @property
    def is_money(self) -> bool:
        """Whether it has a currency."""
        return bool(self.prefix) or _is_currency(self.suffix)

    def _parse(self, text: str) -> float | None:
        found = _quantity(text)
        if not found or not _DIGITS[self.decimal].fullmatch(found.digits):
            return None
        whole, _, fraction = found.digits.partition(self.decimal or ".")
        value = found.sign * float(re.sub(r"\D", "", whole) + "." + fraction + found.power)
        is_bare = not (found.prefix or found.suffix) and (self.is_money or not value)
        return value if is_bare or found[:2] == (self.prefix, self.suffix) else None

    @property
    def style(self) -> str:
        """The decimal mark."""
        return "a decimal comma" if self.decimal == "," else "a decimal point"

    def __str__(self) -> str:
        unit = self.prefix + self.suffix
        return f"numbers{f' in {unit}' if unit else ''} with {self.style}"


@record("calendar", "format")
@dataclass(frozen=True)
class Calendar(Spelling):
    """A ``strptime`` format in which a space is any punctuation. With none, only ISO 8601 fits."""

    format: str = ""
    kind = DATE

    def _parse(self, text: str) -> float | None:
        clock = _CLOCK.search(text)
        text = _FILLER.sub("", text[: clock.start()] if clock else text)
        # strptime's own names of months would follow the machine's language.
        text = MONTH.sub(lambda name: f" m{_MONTHS.index(name[1].lower()) + 1} ", text)
        text = re.sub(r"[-/.,\s年月日]+", " ", text).strip()
        try:
            day = datetime.strptime(text, self.format.replace("%b", "m%m"))
        except ValueError:
            return None
        if "%d" not in self.format and not 1900 <= day.year < 2100:  # a band such as 1-1000
            return None
        since = (day - datetime(1970, 1, 1)).total_seconds()
        return (since + (_seconds(clock) if clock else 0)) if text else None

    @property
    def style(self) -> str:
        """The order of the parts."""
        names = {"%d": "day", "%m": "month", "%b": "month", "%y": "year", "%Y": "year"}
        return "-".join(names[part] for part in self.format.split()) or "ISO 8601"

    def __str__(self) -> str:
        return f"{self.style} dates"


@record("clock", "")
@dataclass(frozen=True)
class Clock(Spelling):
    """Hours and minutes, and perhaps seconds, as a number of seconds."""

    style = "clock times"

    def _parse(self, text: str) -> float | None:
        clock = _CLOCK.fullmatch(text)
        return _seconds(clock) if clock else None

    def __str__(self) -> str:
        return self.style


def _seconds(clock: re.Match[str]) -> float:
    hours = int(clock["hours"])
    if clock["half"]:
        hours = hours % 12 + 12 * (clock["half"].lower() == "p")
    seconds = float((clock["seconds"] or "0").replace(",", "."))
    return 3600 * hours + 60 * int(clock["minutes"]) + seconds


PLAIN = {NUMBER: Numeral(), DATE: Calendar()}  # for a column that held no text at fit
_YEAR_FIRST = Calendar("%y %m %d")


class Readings(NamedTuple):
    """The rules that read all of a column of numbers or dates; or else a cell that none fits."""

    values: dict[Spelling, list[float | None]]
    cells: list[Cell]
    misfit: tuple[Cell, Spelling] | None = None

    def choose(self, styles: set[str]) -> Spelling | tuple[Cell, str]:
        """Return the rule; or a cell at fault, and its fault. Other columns have these `styles`."""
        if self.misfit:
            return self.misfit[0], f"does not fit the column's other {self.misfit[1]}"
        first, *rivals = [rule for rule in self.values if rule.style in styles] or self.values
        for rival in rivals:
            for cell, a, b in zip(self.cells, self.values[first], self.values[rival], strict=True):
                if a != b and not _is_thousands(first, cell):
                    return cell, f"may be one of {first}, or of {rival}"
        return first


def _is_thousands(rule: Spelling, cell: Cell) -> bool:
    """Say whether a comma can only part thousands, as in $3,561. Euros have decimal commas."""
    is_money = isinstance(rule, Numeral) and rule.is_money
    return is_money and "," in cell.value and not re.search("€|EUR", cell.value)


def readings(cells: list[Cell]) -> Readings | None:
    """Read a column's distinct cells, unless they are the levels of a category, or free text."""
    cells = [cell for cell in cells if cell.kind != TEXT or not _MARKER.fullmatch(cell.value)]
    some = cells[:: len(cells) // _TRIED_CELLS + 1]
    texts = [c.value for c in some if c.kind == TEXT and len(c.value) <= LONGEST_NUMBER]
    n_typed = sum(cell.kind != TEXT for cell in some)
    if 2 * (n_typed + sum(bool(re.search(r"\d", text)) for text in texts)) <= len(some):
        return None
    affixes = Counter(found[:2] for found in map(_quantity, texts) if found).most_common(3)
    numerals: list[Spelling] = [Numeral(*affix, mark) for affix, _ in affixes for mark in ".,"]
    families = numerals or [PLAIN[NUMBER]], [Clock()], list(map(Calendar, ("", *_FORMATS)))
    tried = [
        (rules, np.array([[rule.read(cell) is not None for cell in some] for rule in rules]))
        for rules in families
    ]
    rules, fits = max(tried, key=lambda family: family[1].any(axis=0).sum())
    n_strays = np.count_nonzero(~fits.any(axis=0))
    if 2 * n_strays >= len(some) or n_strays > max(3, len(some) // 10) or _are_seasons(some):
        return None

    counts = fits.sum(axis=1)
    best = [rule for rule, count in zip(rules, counts, strict=True) if count == counts.max()]
    values = {rule: list(map(rule.read, cells)) for rule in best}
    whole = {rule: found for rule, found in values.items() if None not in found}
    # 31.12.24 could start with its year, but then the days of a month would spread it over decades.
    spans = {rule: np.ptp(np.array(found, float)) for rule, found in whole.items()}
    if spans.get(_YEAR_FIRST, 0) > min(spans.values(), default=0):
        del whole[_YEAR_FIRST]
    is_whole_numbers = not n_typed and not any(re.search(r"\d[.,:]\d", text) for text in texts)
    if len(cells) <= _FEW_CODES and is_whole_numbers and best[0].kind == NUMBER and not whole:
        return None  # such as 1, 2 and 3+
    misfit = None if whole else (cells[values[best[0]].index(None)], best[0])
    return Readings(whole, cells, misfit)


def _are_seasons(cells: list[Cell]) -> bool:
    """Say whether each cell is two years running, as 2011-12 is."""
    pairs = (re.fullmatch(r"\d\d(\d\d)[-/](\d\d)", str(cell.typed)) for cell in cells)
    return all(pair and (int(pair[1]) + 1) % 100 == int(pair[2]) for pair in pairs)


def are_codes(cells: list[Cell]) -> bool | None:
    """Say whether text that is all digits names things; None if it may as well be amounts."""
    if not all(cell.kind == TEXT and cell.value.isdecimal() for cell in cells):
        return False
    if len(cells) <= _FEW_CODES or any(re.match(r"0\d", cell.value) for cell in cells):
        return True
    widths = {len(cell.value) for cell in cells}
    return None if len(widths) == 1 and min(widths) >= _POSTCODE else False
