"""Turning each of the user's columns into features, before any is weighted.

| Column | Becomes |
|---|---|
| Numbers | Themselves; for a learned distance also an asinh warp, if they have a long tail |
| Placeholders and slips | The nearest end of the other values, and how far beyond that they lie |
| Gaps | The median, and a flag |
| Categories | One code for the learned distance; otherwise an indicator for each common level |
| Dates | Time, sines and cosines of the cycles that the data spans, and the day of the month |
"""

from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from .._core import limits
from .._core.features import (
    ASINH,
    CODE,
    CODE_GAIN,
    CYCLE,
    DAY_OF_MONTH,
    GAP,
    LEVEL,
    NUMBER,
    Features,
    day_of_month,
    moments,
    reciprocal,
)
from .._core.holdout import capped
from .._core.sample import Sample
from .._numerics import Array
from .._numerics.linalg import EPS

_MOST_LEVELS = 100  # the commonest get an indicator, so memory never goes as rows × levels
_NO_LEVEL = -(2.0**53)  # the code of a gap, which no real code will equal
_MARGIN = 0.1  # of the training range; a little beyond it, numbers go flat
_BODY, _WILD = 0.9, 10  # a gulf so many times as wide as this share of the values leads to slips
_WARP_GAIN = 0.02  # in correlation with the ranks; a warp that gains less is only a copy
_LONG_TAIL = 5  # a column's range, over that of the middle nine tenths of its rows
_DAY = 86400.0
# Each cycle's period, and its harmonics: three of the week tell all seven days apart.
_CYCLES = ((_DAY, 2), (7 * _DAY, 3), (365.2425 * _DAY, 2))


def encode(sample: Sample, kinds: Array, scaling: str | None, codes: bool = False) -> Features:
    """Return the features; `scaling` is None, "standard", or one that also bounds them.

    With `codes`, each category is one feature, and those come first.
    """
    X, weights = sample.X, sample.weights
    categorical = np.isin(kinds, ("category", "code"))
    is_number = ~categorical & (kinds != "ruled")
    numeric, categories = np.flatnonzero(is_number), np.flatnonzero(categorical)
    gaps, fill = np.isnan(X), _medians(X[:, numeric])
    V = np.where(gaps[:, numeric], fill, X[:, numeric])
    numbers = Features.of(numeric, fill=fill)
    if scaling == "robust":
        numbers = _robust(numbers, V, capped(weights), _MARGIN * (kinds[numeric] != "date"))
    elif scaling == "like units":  # a graph's penalty holds a fit down only where there are rows
        numbers = _in_like_units(_robust(numbers, V, capped(weights), 0.0))
    elif np.any(scaled := (kinds[numeric] == "date") | (scaling is not None)):
        # Seconds are no unit that a user chose, so dates are always standardised.
        mean, deviation = moments(V, weights)
        center, gain = np.where(scaled, mean, 0.0), np.where(scaled, reciprocal(deviation), 1.0)
        numbers = replace(numbers, center=center, gain=gain)

    some_gaps = gaps.any(axis=0) & ~gaps.all(axis=0)
    parts = [numbers, Features.of(np.flatnonzero(some_gaps & is_number), GAP)]
    parts += [_cycles(j, X[~gaps[:, j], j]) for j in np.flatnonzero(kinds == "date").tolist()]
    if codes:
        parts.insert(0, Features.of(categories, CODE, fill=_NO_LEVEL, gain=CODE_GAIN))
    else:
        parts += [indicators(j, X[:, j]) for j in categories.tolist()]
    return replace(reduce(add, parts), scaling=scaling and "standard")


def _medians(X: Array) -> Array:
    """Return each column's middle value, without its gaps; 0 if it has no other."""
    rising, known = np.sort(X[-5000:], axis=0), np.count_nonzero(~np.isnan(X[-5000:]), axis=0)
    return np.nan_to_num(rising[(known - 1) // 2, np.arange(X.shape[1])])


def _robust(numbers: Features, V: Array, weights: Array, margin: Array | float) -> Features:
    """Standardise so that no few values, now or later, can take over the distance.

    Wild values are pulled in. Where there are several, a further feature tells them apart.
    """
    rising = np.sort(V, axis=0)
    low, high = np.reshape([_tame(column) for column in rising.T], (-1, 2)).T
    deviation = moments(V.clip(low, high), weights)[1]
    # Halfway to the range, so that a column which is seldom anything but zero does not tower.
    gain = reciprocal(np.sqrt(deviation) * np.sqrt((high - low) / 5))
    bounds = {"low": low - margin * (high - low), "high": high + margin * (high - low)}
    features = replace(numbers, center=numbers.fill.clip(low, high), gain=gain, **bounds)
    # The last few values of a long tail are only more of that tail.
    body = rising[-1 - len(V) // 20] - rising[len(V) // 20]
    fewest = np.where((body > 0) & (high - low > _WILD * body), max(len(V) // 100, 2), 2)
    for edge, end, wild in ((low, rising[0], low > V), (high, rising[-1], high < V)):
        at = np.flatnonzero(np.count_nonzero(wild, axis=0) >= fewest)
        steps = {"low": np.minimum(edge, end), "high": np.maximum(edge, end), "center": edge}
        steps |= {"gain": gain, "weight": reciprocal(np.arcsinh(np.abs(end - edge) * gain))}
        features += Features.of(numbers.source, ASINH, fill=numbers.fill, **steps)[at]
    return features


def _tame(rising: Array) -> tuple[float, float]:
    """Return a column's ends, short of any values that a wide gulf parts from most of the others.

    Each value counts once, so a placeholder is one of a few, however many rows hold it.
    """
    values = rising[np.diff(rising, prepend=-np.inf) > 4 * EPS * np.abs(rising)]
    n, most = len(values), max(2, min(len(values) - 2, int(_BODY * len(values))))
    if n < 3 or len(rising) < 10:
        return rising[0], rising[-1]
    first = int(np.argmin(widths := values[most - 1 :] - values[: n - most + 1]))
    gulfs = np.flatnonzero(np.diff(values) > _WILD * widths[first])
    low, high = gulfs[gulfs < first].max(initial=-1) + 1, gulfs[gulfs >= first].min(initial=n - 1)
    return values[low], rising[-1] if high == n - 1 else values[high]


def _in_like_units(features: Features) -> Features:
    """Give all numbers one unit if their ranges are alike: pixels and coordinates share one."""
    varies = (features.kind == NUMBER) & (features.gain > 0)
    ranges = (features.high - features.low)[varies]
    if not len(ranges) or ranges.max() >= 3 * np.quantile(ranges, 0.25, method="lower"):
        return features
    return replace(features, gain=np.where(varies, np.median(features.gain[varies]), features.gain))


def with_warps(features: Features, X: Array) -> Features:
    """Add an asinh warp of each number that has a long tail.

    Each takes the origin and steepness that bring it closest to its own ranks. Among many features
    only the longest tails get one, and it takes the number's place.
    """
    crowded = len(features.source) > limits.WARPED_COLUMNS
    places = np.flatnonzero((features.kind == NUMBER) & (features.gain > 0))
    if crowded:
        low, lower, upper, high = np.quantile(features(X)[:, places], [0, 0.05, 0.95, 1], axis=0)
        places = places[(upper > lower) & (high - low > _LONG_TAIL * (upper - lower))]
    if not len(places):
        return features
    U = (numbers := features[places])(X)
    ranks = np.column_stack([_ranks(column) for column in U.T])

    def correlation(W: Array) -> Array:
        return np.mean(W * ranks, axis=0) * reciprocal(W.std(axis=0) * ranks.std(axis=0))

    best = correlation(U) + _WARP_GAIN
    origins, steepnesses, spreads = np.zeros((3, U.shape[1]))
    for origin in (np.zeros(U.shape[1]), U.min(axis=0), U.max(axis=0)):  # the median, or an end
        for steepness in (1, 3, 10, 30, 100):
            W = np.arcsinh((U - origin) * steepness)
            scores = correlation(W)
            at = scores > best + 1e-3  # a sharper warp must gain more than rounding
            best[at], spreads[at] = scores[at], W[:, at].std(axis=0)
            origins[at], steepnesses[at] = origin[at], steepness
    warps = replace(numbers, gain=numbers.gain * steepnesses, parameter=origins * steepnesses)
    warps = replace(warps, kind=np.full(len(best), ASINH), weight=reciprocal(spreads))
    if crowded:
        features = features[np.delete(np.arange(len(features.source)), places[steepnesses > 0])]
    return features + warps[np.flatnonzero(steepnesses)]


def _ranks(values: Array) -> Array:
    """Return ranks about 0, with ties alike. scipy.stats would take a second to import."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (2.0 * np.cumsum(counts) - counts - len(values))[level]


def indicators(column: int, codes: Array, weight: float = 1.0) -> Features:
    """Return a feature for each of a category's common levels."""
    levels, counts = np.unique(np.where(np.isnan(codes), _NO_LEVEL, codes), return_counts=True)
    common = levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
    source = np.full(len(common), column)
    return Features.of(source, LEVEL, fill=_NO_LEVEL, parameter=common, weight=weight)


def _cycles(column: int, times: Array) -> Features:
    """Return the harmonics and the day of the month, where they recur and the times vary."""
    span = np.ptp(times) if len(times) else 0.0
    rates = [
        2 * np.pi * harmonic / period
        for period, count in _CYCLES
        for harmonic in range(1, count + 1)
        # Midnights that summer time moves by an hour are still one phase of the day.
        if span > 1.2 * period and abs(np.exp(2j * np.pi * times / period).mean()) < 0.98
    ]
    steps = {"gain": np.repeat(rates, 2), "parameter": np.tile([0, np.pi / 2], len(rates))}
    fill = times.min(initial=0.0)
    waves = Features.of(np.full(2 * len(rates), column), CYCLE, fill=fill, **steps)
    days = Features.of(np.array([column]), DAY_OF_MONTH, fill=fill, weight=2.5)
    return waves + days if span > 70 * _DAY and day_of_month(times).std() > 0.1 else waves
