"""Outliers of y: targets so far from the others that they may be mistyped, or codes such as −999.

A code is an error. Far rows that have something in common, such as a level or a narrow stretch of a
column, are fitted as any others are. The rest cannot be predicted, and would steer every choice. So
the terms all but ignore them, and what they add to the mean is added to every prediction.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._data import lazy
from .._data.data import Data, map_rows
from .._data.sample import Sample
from .._kernel.pipeline import FitResult
from .._model.calibration import calibrate
from .._model.terms import Batch, Stage, Term
from .._numerics import Array
from .._numerics.memory import dense
from .._records import record
from .._warnings import warn

_MOST = 0.02  # of the rows; more than that are a kind of row, not outliers
_FAR = 4  # times the range of all the others
# In a long tail, as of wages or claims, the largest value may well be many times the next.
_NO_SKEW = 1.5  # one side's length over the other's
_LONG_TAIL = 100  # the most by which a long side's reach is multiplied
_PLAUSIBLE = 0.05  # the probability that mistyped rows would have so much in common
_CERTAIN = 1e-4
_EXAMINED = 40  # of the far rows
_USUAL_ROWS = 20_000  # that show where the others lie
_FAINT = 1e-4  # of its weight, which keeps a far row among the references and the neighbours
_CODES = np.array([10.0**k - part for k in range(2, 13) for part in (1, 0.1, 0.01)])  # all nines


@record("offset", "excess n_rows")
@dataclass(frozen=True)
class OutlierShare(Term):
    """What the far targets add to the mean."""

    excess: Array  # of each target
    n_rows: int  # that were far

    @property
    def columns(self) -> Array:
        """It reads none."""
        return np.arange(0)

    def __call__(self, X: Array) -> Array:
        """Return the excess for each row."""
        return np.tile(self.excess, (len(X), 1))

    def describe(self, titles: Array) -> dict[str, str]:
        """Say how much it adds."""
        values = ", ".join(f"{value:.4g}" for value in self.excess)
        return {"Outliers of y": f"{self.n_rows:,}, which add {values} to every prediction"}

    def update(self, batch: Batch) -> tuple["OutlierShare", Array]:
        """Spread the same excess over more rows."""
        share = batch.n_past / (batch.n_past + len(batch.data))
        term = replace(self, excess=self.excess * share)
        return term, term(batch.held.units.X)


class FarRows(NamedTuple):
    """Rows whose targets lie far beyond the others."""

    rows: Array
    ends: Array  # (2, S) of the others
    fences: Array  # (2, S) beyond which a target is far
    chance: float  # that rows at random would have as much in common

    def muted(self, data: Data) -> Data:
        """Return the data with those rows pulled in, and given next to no weight."""
        factors = np.ones(len(data))
        factors[self.rows] = _FAINT
        factors = lazy.alongside(factors, data.X)
        data = replace(data, weights=factors if data.weights is None else data.weights * factors)
        return data.with_targets(partial(_pulled_in, self.ends, self.fences))

    def restored(self, result: FitResult, data: Data) -> FitResult:
        """Give a model of the `muted` data the mean, and the error bars, of the true targets."""
        model = result.model
        X, Y, weights = data[self.rows].read()
        link = model.link.widen_bounds(Y)
        stage = Stage(model.terms, result.oof)
        if link.loss.is_quadratic:  # the log link balances its totals by itself
            total = len(data) if data.weights is None else float(data.weights.sum())
            excess = np.einsum("i,ij->j", weights, Y - map_rows(model.predict, X))
            share = OutlierShare(excess / total, len(X))
            stage += Stage.of(share, share(result.oof))
        _, Y, weights = data[result.sample.rows].read()
        sample = replace(result.sample, Y=Y, row_weights=weights)
        model = calibrate(replace(model, terms=stage.terms, link=link), data, sample, stage.oof)
        return FitResult(model, result.kernel, sample, stage.oof)


def _pulled_in(ends: Array, fences: Array, X: Array, Y: Array) -> Array:
    return np.where((fences[0] > Y) | (fences[1] < Y), Y.clip(*ends), Y)


def _outside(low: Array, high: Array, X: Array, Y: Array) -> Array:
    return np.flatnonzero(((low > Y) | (high < Y)).any(axis=1))


def _is_code(Y: Array) -> Array:
    sizes = np.abs(Y)
    nearest = _CODES[np.searchsorted(_CODES, sizes * (1 - 1e-7)).clip(max=len(_CODES) - 1)]
    is_round = sizes == 10 ** np.round(np.log10(nearest))
    return (np.abs(sizes - nearest) <= 1e-7 * nearest) & ~is_round


def _codes_outside(low: Array, high: Array, X: Array, Y: Array) -> Array:
    return np.flatnonzero((((low > Y) | (high < Y)) & _is_code(Y)).any(axis=1))


def _targets(data: Data) -> tuple[Data, Array]:
    """Return the data without X, which is quick to search; and the targets of some of its rows."""
    targets = replace(data, X=data.y)
    _, Y, weights = targets.some(_USUAL_ROWS).read()
    return targets, Y[weights > 0]


def check(data: Data, past: Array, warns: bool) -> None:
    """Refuse codes for a missing target, and name far ones, beside these `past` targets too."""
    targets, Y = _targets(data)
    Y = np.r_[past, Y]
    others = np.ma.array(Y, mask=_is_code(Y))
    if len(Y) and others.count(axis=0).min() >= 8:
        low = dense(others.min(axis=0))
        high = dense(others.max(axis=0))
        span = np.where(high > low, high - low, np.inf)
        # A price of 999 may well be the highest, but −999 is seldom a value at all.
        floor = np.where((low >= 0) & (high > low), 0, low - span)
        rows = targets.find(partial(_codes_outside, floor, high + _FAR * span))
        if len(rows):
            raise ValueError(
                f"{_named(data, rows)}, which looks like a code for a missing value. Drop such "
                "rows, or fill them in; if the value is true, change it by a little."
            )
    far = find(data, past) if warns else None
    if far and far.chance >= _CERTAIN:
        warn(
            f"{_named(data, far.rows)}, far beyond all its other values. That is kept, and moves "
            "the mean prediction; if it is mistyped, correct it."
        )


def _named(data: Data, rows: Array) -> str:
    values = ", ".join(f"{value:g}" for value in data[rows[:1]].read()[1][0])
    more = f" (and like it in {len(rows) - 1} more)" if len(rows) > 1 else ""
    return f"y is {values} at row {rows[0]}{more}"


def find(data: Data, past: Array | None = None) -> FarRows | None:
    """Find the far targets, if there are any."""
    targets, Y = _targets(data)
    rising = np.sort(Y if past is None else np.r_[past, Y], axis=0)
    n = len(rising)
    if n < 10:
        return None
    low = rising[int(_MOST * n) + 1]
    high = rising[-2 - int(_MOST * n)]
    lower, median, upper = rising[[n // 10, n // 2, -1 - n // 10]]
    sides = np.array([median - low, high - median])
    skew = sides / np.maximum(sides[::-1], 1e-3 * sides + 1e-300)
    allowance = ((skew / _NO_SKEW) ** 4).clip(1, _LONG_TAIL)
    # Among very many rows a tail reaches further, and one row does less harm.
    allowance *= max(len(data) / _USUAL_ROWS, 1) ** 0.5
    below, above = _FAR * np.where(upper > lower, high - low, np.inf) * allowance
    fences = np.array([low - below, high + above])
    rows = targets.find(partial(_outside, *fences))
    if not len(rows):
        return None
    sample = Sample.draw(data, np.random.default_rng(0))
    others = sample.X[sample.inverse[~np.isin(sample.rows, rows)]]
    chance = _coincidence(data[rows[:_EXAMINED]].read()[0], others) if len(others) else 1.0
    return FarRows(rows, np.array([low, high]), fences, chance)


def unexplained(data: Data) -> FarRows | None:
    """Find the far targets that no column may account for."""
    far = find(data)
    return far if far and far.chance >= _PLAUSIBLE else None


def _coincidence(far: Array, others: Array) -> float:
    """Return about how often rows at random would crowd together in some column as these do."""
    from scipy.special import bdtrc

    first, last = np.triu_indices(len(far), 1)
    least = 1.0
    for ours, rest in zip(np.sort(far.T), np.sort(others.T), strict=True):
        between = np.searchsorted(rest, ours, "right")[last] - np.searchsorted(rest, ours)[first]
        fraction = (between + last - first) / (len(rest) + len(far))
        least = min(least, bdtrc(last - first - 1, len(far) - 1, fraction).min(initial=1.0))
        if rest[0] == rest[-1] and np.all(ours != rest[0]):  # a flag that only they raise
            return 0.0
    return least * far.shape[1] * len(far)
