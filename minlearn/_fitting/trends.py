"""Deciding how much of a date's trend the history supports.

The history is cut into a dozen spans, and each span's level is the mean of what the seasons and
the other columns leave unexplained. The steps from level to level are then taken for a random walk
with a drift. A level or a wandering series has a drift within its standard error, and gets none.
"""

import numpy as np

from .._core.effects import Effects
from .._core.families import Gaussian, Poisson
from .._core.features import NUMBER, Features, reciprocal
from .._core.sample import Sample
from .._core.trend import Trend
from .._numerics import Array
from .._progress import showing_progress
from . import effects

_ROWS = 5000
_SPANS = 6, 12  # the fewest and the most
_CHANCE_DRIFT, _SURE_DRIFT = 2.0, 3.5  # in standard errors
_CLOCK = 0.95  # a column so well correlated with a date, such as an ID, tells the same time
_DRIFT_DOUBT = 0.5  # of a drift, by which it is likely to change


def find(
    sample: Sample, features: Features, kinds: Array, signs: Array, relative: bool
) -> tuple[Trend, ...]:
    """Return a trend for each date that is no copy of an earlier one."""
    found, clocks, rows = [], np.zeros(len(kinds), dtype=bool), sample.last(_ROWS)
    for column in np.flatnonzero(kinds == "date").tolist():
        dated = rows.where(~np.isnan(rows.X[rows.place, column]))
        own = (features.source == column) & (features.kind == NUMBER) & (features.gain > 0)
        if clocks[column] or not own.any() or len(np.unique(dated.X[:, column])) < _SPANS[0]:
            continue
        U = features(dated.X)
        U = (U - U.mean(axis=0)) * reciprocal(U.std(axis=0))
        alike = np.abs(np.mean(U * U[:, own], axis=0)) > _CLOCK
        clocks[features.source[alike]] = True
        ends = features.low[own][0], features.high[own][0]
        rest = features[np.r_[np.flatnonzero(own), np.flatnonzero(~alike)]]
        found += _trend(dated, rest, ends, signs[column], relative)
    return tuple(found)


@showing_progress(False)
def _levels(rows: Sample, features: Features, spans: Array, relative: bool) -> tuple[Array, Array]:
    """Return each span's level, and the variance that noise gives it. Time is the first feature."""
    family, free = Poisson() if relative else Gaussian(), np.zeros(rows.X.shape[1], dtype=int)
    fitted = effects.learn(rows, family, features, free, False).terms[0]
    assert isinstance(fitted, Effects)
    positions = fitted.grid.positions(rows.X[rows.place])
    positions[:, 1] = positions[:, 1].max()
    at_end, Y, weights = fitted.read(positions), rows.Y, rows.row_weights[:, None]
    if relative:  # each row then tells of the level in proportion to its size
        sizes = np.exp(at_end) / np.average(np.exp(at_end), 0, rows.row_weights)
        Y, weights = Y / sizes, weights * sizes
    else:
        Y = Y - at_end
    parts = [(Y[spans == k], weights[spans == k]) for k in np.unique(spans)]
    levels = np.array([np.sum(w * y, axis=0) / w.sum(axis=0) for y, w in parts])
    pairs = zip(parts, levels, strict=True)
    noise = [np.sum((w * (y - level) / w.sum(axis=0)) ** 2, axis=0) for (y, w), level in pairs]
    return levels, np.mean(noise, axis=0)


def _trend(
    rows: Sample, features: Features, ends: tuple[float, float], sign: int, relative: bool
) -> list[Trend]:
    column = int(features.source[0])
    times = rows.X[rows.place, column].clip(*ends)
    count = int(np.clip(len(np.unique(times)) // 3, *_SPANS))
    span = (ends[1] - ends[0]) / count
    spans = np.unique(
        ((times - ends[0]) / span).astype(int).clip(max=count - 1), return_inverse=True
    )[1]
    if spans.max() + 1 < _SPANS[0]:
        return []
    levels, noise = _levels(rows, features, spans, relative)
    lengths = np.diff(np.bincount(spans, times - ends[0]) / np.bincount(spans))[:, None] / span
    steps = np.diff(levels, axis=0)
    overall = steps.sum(axis=0) / lengths.sum()
    scatter = np.sum((steps - overall * lengths) ** 2 / lengths, axis=0) / (len(steps) - 1)
    # Noise makes a step vary as a walk does, but it cancels between one step and the next.
    wander = np.maximum(scatter - 2 * noise, scatter / 4)
    error = np.sqrt(wander / lengths.sum() + (scatter - wander) / lengths.sum() ** 2)
    trust = np.interp(np.abs(overall) * reciprocal(error), (_CHANCE_DRIFT, _SURE_DRIFT), (0, 1))
    # The latest third says how fast it goes now, which may be not at all.
    late = slice(-max(len(steps) // 3, 2), None)
    recent = steps[late].sum(axis=0) / lengths[late].sum()
    drift = trust * np.sign(overall) * np.sqrt((recent * overall).clip(0))
    drift = np.where(sign * drift < 0, 0.0, drift)
    error = np.hypot(error, _DRIFT_DOUBT * drift)
    if relative:
        drift *= reciprocal(np.maximum(levels[-1] + drift / 2, np.abs(drift)))
    # The means of a walk's spans differ by only two thirds of its variance (Working, 1960).
    return [Trend(column, *ends, span, relative, drift, error, np.sqrt(1.5 * wander))]
