"""Measuring where each series stands, and how fast it moves.

A row is compared with what a model would predict for it after the last time, where the model is
flat. That leaves the series' level at the row's time, free of the seasons and the other columns.
Everything here is a median of such levels, which a dip or a mistyped row does not move.
"""

from typing import NamedTuple

import numpy as np

from ..._data.features import DAY, YEAR, reciprocal
from ..._data.sample import numbered
from ..._numerics import Array
from .trend import seasons

_SEASON_YEARS = 3, 5  # the fewest and the most that show a season's usual level
_SEASON_EVIDENCE = 2.0  # standard errors
_DRIFT_EVIDENCE = 2.3  # likewise; its error is measured on only a few stretches
_STRETCHES = 12
_PERIODS = 400  # of a history, at most
_MANY_PERIODS = 12  # with more, the last three are close enough in time to be pooled
_LATE = 0.3  # of a history, which shows how fast it goes now
_STEADIER = 1.5  # by so many times, changes by an amount are beyond doubt
_MAD = 1.4826  # a normal deviation over the median absolute one


class History(NamedTuple):
    """Rows with their targets, and the flat model's predictions."""

    times: Array  # back from the last, so none is above 0
    series: Array
    y: Array
    flat: Array
    weights: Array


class Movement(NamedTuple):
    """What a history says of each series. Drifts are for one unit of time."""

    shared: float  # as far as it is beyond chance
    shared_error: float
    own: Array  # (series,) beyond the shared drift
    level: Array  # (series,) at the last time
    seasons: Array  # (series, seasons) where the flat predictions have them clearly wrong
    walk: float  # the variance that a level gains in one unit of time
    scatter: float  # the typical error of a row, given its series' level at the time


class Scale(NamedTuple):
    """How a history is measured."""

    n_series: int
    n_seasons: int
    relative: bool
    last_date: float | None  # the last time, if times are dates


def medians(values: Array, groups: Array, n_groups: int) -> Array:
    """Return each group's median; 0 for a group that has no value."""
    rising = np.r_[values[np.lexsort((values, groups))], 0.0]
    counts = np.bincount(groups, minlength=n_groups)
    starts = np.cumsum(counts) - counts
    return (counts > 0) * (rising[starts + (counts - 1) // 2] + rising[starts + counts // 2]) / 2


class _Cells(NamedTuple):
    """The rows of one series in one period are a cell."""

    series: Array
    times: Array
    levels: Array
    of_rows: Array  # the cell of each


def _cells(history: History, periods: Array, relative: bool) -> _Cells:
    times, series, y, flat, weights = history
    cell = numbered(series + 1j * periods)
    total = np.bincount(cell, weights)
    series, times, y, flat = (
        np.bincount(cell, weights * v) / total for v in (series, times, y, flat)
    )
    series = np.round(series).astype(np.intp)
    if not relative:
        return _Cells(series, times, y - flat, cell)
    usual = np.bincount(series, flat)[series] / np.bincount(series)[series]
    return _Cells(series, times, (y - flat) * reciprocal(np.maximum(flat, usual / 10)), cell)


def _detrended(cells: _Cells, drifts: Array, relative: bool) -> Array:
    line = drifts[cells.series] * cells.times
    return (1 + cells.levels) / (1 + line).clip(0.2) - 1 if relative else cells.levels - line


def flat_baseline(history: History, scale: Scale) -> Array:
    """Return each series' median target of late, from which a forecast needs no model."""
    reach = YEAR if scale.n_seasons > 1 else 0
    ends = np.full(scale.n_series, -np.inf)
    np.maximum.at(ends, history.series, history.times)
    late = history.times >= ends[history.series] - reach
    return medians(history.y[late], history.series[late], scale.n_series)


def measure(history: History, scale: Scale) -> Movement:
    """Measure the drifts, then the seasons, then the last level and how it wanders."""
    times = history.times
    length = -np.quantile(np.unique(times), 0.02, method="lower")
    cells = _cells(history, np.round(_PERIODS * times / length), scale.relative)
    drifts, shared, error = _drifts(cells, length, scale)

    offsets = np.zeros((scale.n_series, scale.n_seasons))
    season = seasons(times + (scale.last_date or 0), scale.n_seasons)
    if scale.n_seasons > 1:
        by_season = _cells(history, _years(times) * scale.n_seasons + season, scale.relative)
        offsets = _usual(by_season, _detrended(by_season, drifts, scale.relative), scale)
    of_rows = offsets[history.series, season]
    flat = history.flat * (1 + of_rows) if scale.relative else history.flat + of_rows
    history = history._replace(flat=flat)
    cells = _cells(history, np.round(_PERIODS * times / length), scale.relative)
    level = _last_level(cells.series, _detrended(cells, drifts, scale.relative), scale.n_series)

    stretches = np.floor(-_STRETCHES * times / length)
    walk = _walk(_cells(history, stretches, scale.relative), scale.relative)
    around = _cells(history, stretches // 3, scale.relative)
    levels = around.levels[around.of_rows]
    errors = history.y - (flat * (1 + levels) if scale.relative else flat + levels)
    scatter = float(np.median(np.abs(errors)))
    # A level or a wandering series has a drift within its standard error.
    chance = _DRIFT_EVIDENCE * error
    trusted = shared - chance**2 / shared if abs(shared) > chance else 0.0
    return Movement(trusted, error, drifts - shared, level, offsets, walk, scatter)


def _walk(cells: _Cells, relative: bool) -> float:
    """Return the variance that a level gains in one unit of time, beside its usual rate.

    Relative levels are taken as logs, or the early part of a steady growth would seem to wander.
    """
    running = np.diff(cells.series) == 0
    if not running.any():
        return 0.0
    steps = np.diff(np.log1p(cells.levels.clip(-0.98)) if relative else cells.levels)[running]
    lags = np.diff(cells.times)[running]
    surprises = np.abs(steps - np.median(steps / lags) * lags) / np.sqrt(np.abs(lags))
    # The means of a walk's stretches differ by only two thirds of its variance (Working, 1960).
    return 1.5 * float(_MAD * np.median(surprises)) ** 2


def _drifts(cells: _Cells, length: float, scale: Scale) -> tuple[Array, float, float]:
    """Return each series' drift, the shared one, and its standard error.

    The shared drift counts that of the whole history twice, since it is steadier, and that of late
    once. What sets a series apart does not last as long, so only its late part counts.
    """
    series, times, levels, _ = cells
    lag = length / 3
    if scale.last_date is not None and length >= 1.5 * YEAR:
        lag = YEAR * max(round(length / YEAR / 16), 1)
    # Pair each cell with the one of its series that is nearest a lag before it.
    order = series * 4 * length + times.clip(-2 * length)
    before = np.searchsorted(order, order - lag + length / _PERIODS).clip(1) - 1
    paired = np.flatnonzero((series[before] == series) & (times - times[before] > lag / 2))
    rates = (levels - levels[before])[paired] / (times - times[before])[paired]
    if not len(paired):
        return np.zeros(scale.n_series), 0.0, 0.0
    series = series[paired]
    times = times[paired]
    if scale.relative:  # a change may be by an amount or by a factor; if in doubt, go halfway
        halfway = rates / np.sqrt(1 + (levels + levels[before])[paired].clip(-1.8) / 2)
        by_amount = _unsteadiness(halfway, series) > _STEADIER * _unsteadiness(rates, series)
        rates = np.where(by_amount, rates, halfway)
    late = times >= min(-_LATE * length, times.max())
    drifts = medians(rates, series, scale.n_series)
    lately = medians(rates[late], series[late], scale.n_series)
    known = np.isin(np.arange(scale.n_series), series[late])
    shared = float(2 * np.median(drifts[known]) + np.median(lately[known])) / 3
    drifts = shared + lately - np.median(lately[known])

    stretch = numbered(np.floor(-times / lag))
    each = medians(rates, stretch, stretch.max() + 1)
    error = _MAD * np.median(np.abs(each - np.median(each))) / np.sqrt(len(each))
    return np.where(known, drifts, shared), shared, float(error)


def _unsteadiness(rates: Array, series: Array) -> Array:
    """Return, beside each rate, how much those of its series vary, as a fraction of their size."""
    count = series.max() + 1
    usual = medians(rates, series, count)[series]
    return medians(np.abs(rates - usual), series, count)[series] * reciprocal(np.abs(usual))


def _years(times: Array) -> Array:
    """Count whole years back from the last time, with some days to spare for leap years."""
    return np.floor((DAY / 2 - times) / YEAR + 0.002)


def _usual(cells: _Cells, levels: Array, scale: Scale) -> Array:
    """Return the levels that a season clearly has year after year, by Tukey's median polish."""
    recent = _years(cells.times) < _SEASON_YEARS[1]
    series, times, levels = (values[recent] for values in (cells.series, cells.times, levels))
    year = numbered(series + 1j * _years(times))
    season = series * scale.n_seasons + seasons(times + (scale.last_date or 0), scale.n_seasons)
    n_years = np.bincount(season, minlength=scale.n_series * scale.n_seasons)
    usual = np.zeros(len(n_years))
    for _ in range(2):
        left = levels - medians(levels - usual[season], year, year.max() + 1)[year]
        usual = medians(left, season, len(usual))
    order = np.lexsort((times, season))
    running = np.diff(season[order]) == 0
    changes = np.abs(np.diff(left[order]))[running]
    noise = _MAD * medians(changes, series[order][1:][running], scale.n_series) / np.sqrt(2)
    errors = 1.25 * noise.repeat(scale.n_seasons) / np.sqrt(n_years.clip(1))
    doubt = (_SEASON_EVIDENCE * errors) ** 2 * reciprocal(usual**2)
    usual *= (1 - doubt).clip(0) * (n_years >= _SEASON_YEARS[0])
    return usual.reshape(scale.n_series, -1).clip(-0.98 if scale.relative else None, np.inf)


def _last_level(series: Array, levels: Array, n_series: int) -> Array:
    """Take each series' last level; or, if it has many, the median of its last few."""
    counts = np.bincount(series)
    from_end = np.cumsum(counts)[series] - np.arange(len(series))
    is_late = from_end <= np.where(counts > _MANY_PERIODS, 3, 1)[series]
    return medians(levels[is_late], series[is_late], n_series)
