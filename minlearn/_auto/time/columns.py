"""Finding the column along which new rows will come later, and those that tell series apart."""

import itertools
import re

import numpy as np

from ..._data.data import Data
from ..._data.sample import distinct
from ..._data.schema import Schema
from ..._numerics import Array

FEWEST_TIMES = 4
_EXAMINED_ROWS = 2000
_YEARS = 1800, 2200
# Words that may stand beside "year" in the name of the time. Others, such as "built", may not.
_YEAR = re.compile(r"(fiscal|calendar|financial|tax|sale|sold|survey|report(ing)?|of|y(ea)?r|fy)+")
_NAMING = 0.9  # of the rows, that a series and a time must tell apart
_PAIRED = 6  # categories, whose pairs are tried


def find_time(asked: str | int | None, schema: Schema, data: Data) -> int | None:
    """Return the column that ``time_feature`` stands for."""
    if asked is None:
        return None
    if asked != "auto":
        column = schema.position(asked, "time_feature")
        if schema.kinds[column] not in ("date", "number"):
            raise ValueError(
                f"time_feature names X's {schema.label(column)}, which holds neither dates nor "
                "numbers. Convert it, or name another."
            )
        return column
    if "date" not in schema.kinds and not _has_years(data.some(20).read()[0]).any():
        return None
    X = data.some(_EXAMINED_ROWS).read()[0]
    is_year = _has_years(X)
    found = {}
    is_candidate = (schema.kinds == "date") | (is_year & (schema.kinds == "number"))
    for column in np.flatnonzero(is_candidate).tolist():
        times = X[~np.isnan(X[:, column]), column]
        steps = np.diff(times)
        if len(np.unique(times)) < FEWEST_TIMES:
            continue
        orderliness = round(abs(np.sign(steps).sum()) / np.count_nonzero(steps), 1)
        is_date = schema.kinds[column] == "date"
        name = re.sub(r"[\W_]", "", schema.titles[column].lower())
        is_named = _YEAR.fullmatch(name) and re.search("y(ea)?r|fy", name)
        is_sorted = orderliness > 0.5 and not schema.names
        if is_date or ((is_named or is_sorted) and not np.any(times % 1)):
            found[column] = orderliness * (orderliness > 0.2), is_date, np.median(times)
    return max(found, key=found.__getitem__, default=None)


def _has_years(X: Array) -> Array:
    """Mark the columns that mostly hold years. A few may be mistyped, or placeholders."""
    return np.mean((_YEARS[0] <= X) & (_YEARS[1] >= X), axis=0) > 0.7


def find_series(X: Array, times: Array, kinds: Array, free: Array) -> Array:
    """Return the one or two `free` columns whose levels, with the time, nearly name a row."""
    n_times = len(np.unique(times))
    if n_times > _NAMING * len(X):
        return np.arange(0)
    is_level = np.isin(kinds, ("category", "code", "ordered"))
    is_whole = (kinds == "number") & ~np.any(X[-100:] % 1 != 0, axis=0)
    counts = {j: len(np.unique(X[:, j])) for j in np.flatnonzero((is_level | is_whole) & free)}
    columns = [j for j in counts if 1 < counts[j] <= len(X) / FEWEST_TIMES]
    columns.sort(key=lambda j: (not is_level[j], counts[j]))
    singles = itertools.combinations(columns, 1)
    for source in itertools.chain(singles, itertools.combinations(columns[:_PAIRED], 2)):
        if n_times * np.prod([counts[j] for j in source]) < _NAMING * len(X):
            continue
        levels = X[:, source]
        # A level that is merely rare names a row too, but misses most of the times.
        is_full = 3 * len(X) > n_times * len(distinct(levels)[0])
        if is_full and len(distinct(np.c_[times, levels])[0]) > _NAMING * len(X):
            return np.array(source)
    return np.arange(0)
