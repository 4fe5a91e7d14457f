"""Trends that no backtest covers: before the first time, and beyond the ends of the other dates.

Each carries on the model's own partial dependence, as far as its slope has been steady.
"""

from dataclasses import replace

import numpy as np

from ..._data.features import reciprocal
from ..._data.sample import Sample
from ..._model.model import Model
from .columns import FEWEST_TIMES
from .trend import DRIFT_CHANGE, HORIZON, Trend

_ROWS = 64  # over which the partial dependence is averaged


def before(model: Model, sample: Sample, column: int, is_date: bool) -> list[Trend]:
    """Return trends that serve only the times before the first."""
    return [replace(each, last=np.inf) for each in fit(model, sample, column, is_date)]


def fit(model: Model, sample: Sample, column: int, is_date: bool = True) -> list[Trend]:
    """Return a trend for each target, unless the column's values are too few."""
    times = np.sort(sample.X[~np.isnan(sample.X[:, column]), column])
    if len(np.unique(times)) < FEWEST_TIMES:
        return []
    relative = model.link.is_multiplicative
    trend = Trend.level(column, times, is_date)
    trend = replace(trend, relative=relative, power=float(relative))
    X = sample.X[-_ROWS:]
    is_column = np.arange(X.shape[1]) == column
    stops = trend.last - trend.span * np.arange(1 / HORIZON, -1, -1)
    moved = np.where(is_column, stops[:, None, None], X).reshape(-1, X.shape[1])
    means = model.predict(moved).reshape(len(stops), len(X), -1).mean(axis=1)
    steps = np.diff(means, axis=0)
    if relative:
        steps *= 2 * reciprocal(means[1:] + means[:-1])
    walks = steps.var(axis=0, ddof=1)
    errors = walks / len(steps)
    slopes = steps.mean(axis=0)
    drifts = slopes * (1 - errors * reciprocal(slopes**2)).clip(0)
    variances = np.c_[0 * walks, walks, errors + (DRIFT_CHANGE * slopes) ** 2]
    return [
        replace(trend, target=j, drifts=drifts[[j]], variances=variances[j])
        for j in range(len(drifts))
    ]
