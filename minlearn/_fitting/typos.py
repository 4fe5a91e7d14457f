"""Targets so far from all the others that they may be slips, or codes such as −999 for a gap.

Such rows are real if they have something in common: a level, or a narrow stretch of a column.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from .._core import lazy
from .._core.data import Data
from .._core.sample import Sample, distinct
from .._numerics import Array
from .._warnings import warn

_MOST = 0.02  # of the rows; more than that are a kind of row, not slips
_ODD, _SLIP = 4, 10  # times the range of all the others: worth a warning, and beyond doubt
# In a long tail, as of wages or claims, the largest value may well be many times the next.
_NO_SKEW, _LONG_TAIL = 1.5, 100  # one side's length over the other's; and the most that is allowed
_PLAUSIBLE, _CERTAIN = 0.05, 1e-4  # the chance that slips would have so much in common
_EXAMINED = 40  # of the far rows


def _outside(low: Array, high: Array, X: Array, Y: Array) -> Array:
    return np.flatnonzero(((low > Y) | (high < Y)).any(axis=1))


def without_typos(data: Data, sample: Sample) -> Data | None:
    """Warn of far targets that no column explains. Return the data without any that are slips."""
    rising = np.sort(sample.Y[distinct(np.c_[sample.place, sample.Y])[0]], axis=0)
    if (n := len(rising)) < 10:
        return None
    low, high = rising[int(_MOST * n) + 1], rising[-2 - int(_MOST * n)]
    lower, median, upper = rising[[n // 10, n // 2, -1 - n // 10]]
    sides = np.array([median - low, high - median])
    skew = sides / np.maximum(sides[::-1], 1e-3 * sides + 1e-300)
    allowance = ((skew / _NO_SKEW) ** 4).clip(1, _LONG_TAIL)
    below, above = np.where(upper > lower, high - low, np.inf) * allowance
    for reach in (_SLIP, _ODD):
        fences = partial(_outside, low - reach * below, high + reach * above)
        rows = sample.rows[fences(sample.X, sample.Y)] if sample.whole else data.find(fences)
        if len(rows) or not sample.whole:  # among so many rows, a nearer one does no harm
            break
    if not len(rows):
        return None
    X, Y, _ = data[rows[:1000]].read()
    others = sample.X[sample.place[~np.isin(sample.rows, rows)]]
    if (chance := _coincidence(X[:_EXAMINED], others)) < _CERTAIN:
        return None
    found = f"y is {', '.join(f'{v:g}' for v in Y[0])} at row {rows[0]}"
    found += f" (and like it in {len(rows) - 1} more)" * (len(rows) > 1)
    if chance < _PLAUSIBLE or reach != _SLIP:
        warn(
            f"{found}, far beyond all its other values. That is kept; if it is a slip, correct it."
        )
        return None
    warn(
        f"{found}, far beyond all its other values. That is left out as a slip. Correct or drop "
        "such rows; to keep them, give alpha a value, or a list of them."
    )
    kept = np.ones(len(data), dtype=bool)
    kept[rows] = False
    kept = lazy.alongside(kept, data.X)
    return replace(data, weights=kept if data.weights is None else data.weights * kept)


def _coincidence(far: Array, others: Array) -> float:
    """Return about how often rows at random would crowd together in some column as these do."""
    from scipy.special import bdtrc

    first, last = np.triu_indices(len(far), 1)
    least = 1.0
    for ours, rest in zip(np.sort(far.T), np.sort(others.T), strict=True):
        between = np.searchsorted(rest, ours, "right")[last] - np.searchsorted(rest, ours)[first]
        share = (between + last - first) / (len(rest) + len(far))
        least = min(least, bdtrc(last - first - 1, len(far) - 1, share).min(initial=1.0))
        if rest[0] == rest[-1] and np.all(ours != rest[0]):  # a flag that only they raise
            return 0.0
    return least * far.shape[1] * len(far)
