"""The fitted map from the user's columns to the numbers on which distances are measured."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._caching import Cached, cached
from .._numerics import Array, linalg
from .._records import record

# What a feature makes of v = (x − center) × gain, with p for its parameter.
NUMBER = 0  # v
ASINH = 1  # asinh(v − p), which is straight near p and logarithmic far from it
MISSING = 2  # 1 where x is missing
CODE = 3  # v, as the name of a category
LEVEL = 4  # 1 where v = p
CYCLE = 5  # sin(v − p)
DAY_OF_MONTH = 6  # from 0 on the first day to 1 on the last, where v is seconds since 1970

DAY = 86400.0  # seconds
YEAR = 365.2425 * DAY
CODE_GAIN = 2.0**30  # puts any two codes further apart than the learned distance's cap


@record("features", "source kind fill low high center gain parameter weight mixing scaling")
@dataclass(frozen=True)
class Features(Cached):
    """Each feature comes from one column; then `mixing` may combine them.

    With no features at all, rows pass as they are: that is precomputed input.
    """

    source: Array  # the user's column
    kind: Array
    fill: Array  # stands in for a missing x
    low: Array  # x is held within these bounds
    high: Array
    center: Array
    gain: Array
    parameter: Array
    weight: Array  # multiplies the result
    mixing: Array | None = None
    scaling: str | None = None  # the value of ``scaling_``

    @classmethod
    def of(cls, source: Array, kind: int = NUMBER, **given: Array | float) -> "Features":
        """Return features of one kind; by default, the columns as they are."""
        usual = {"low": -np.inf, "high": np.inf, "gain": 1.0, "weight": 1.0} | given
        fields: dict[str, Any] = {
            key: np.full(len(source), usual.get(key, 0.0), float) for key in _ARRAYS[2:]
        }
        return cls(np.asarray(source, dtype=np.intp), np.full(len(source), kind), **fields)

    def __getitem__(self, kept: Array) -> "Features":
        return replace(self, **{name: getattr(self, name)[kept] for name in _ARRAYS})

    def __add__(self, other: "Features") -> "Features":
        both: dict[str, Any] = {
            k: np.concatenate([getattr(self, k), getattr(other, k)]) for k in _ARRAYS
        }
        return replace(self, **both)

    @property
    def width(self) -> int:
        """The number of values that it gives for a row."""
        return len(self.source) if self.mixing is None else self.mixing.shape[1]

    @property
    def n_codes(self) -> int:
        """The number of categories' codes, which come first and are never mixed."""
        return int(np.count_nonzero(self.kind == CODE))

    @cached
    def _by_kind(self) -> list[tuple[int, Array]]:
        kinds = (kind for kind in (ASINH, MISSING, LEVEL, CYCLE, DAY_OF_MONTH) if kind in self.kind)
        return [(kind, np.flatnonzero(self.kind == kind)) for kind in kinds]

    def unmixed(self, X: Array) -> Array:
        """Return the (n, features) values before mixing."""
        V = X.take(self.source, axis=1)
        missing = np.isnan(V)
        np.copyto(V, self.fill, where=missing)
        np.minimum(np.maximum(V, self.low, out=V), self.high, out=V)
        V -= self.center
        V *= self.gain
        for kind, at in self._by_kind:
            if kind == MISSING:
                V[:, at] = missing[:, at]
            elif kind == LEVEL:
                V[:, at] = V[:, at] == self.parameter[at]
            elif kind == DAY_OF_MONTH:
                V[:, at] = day_of_month(V[:, at])
            else:
                V[:, at] = (np.arcsinh if kind == ASINH else np.sin)(V[:, at] - self.parameter[at])
        V *= self.weight
        return V

    def mix(self, U: Array) -> Array:
        """Finish what `unmixed` has begun."""
        return U if self.mixing is None else linalg.matmul(U, self.mixing)

    def __call__(self, X: Array) -> Array:
        """Map (n, columns) rows; the result may be X itself."""
        return self.mix(self.unmixed(X)) if len(self.source) else X


_ARRAYS = ("source", "kind", "fill", "low", "high", "center", "gain", "parameter", "weight")
UNCHANGED = Features.of(np.arange(0))


def calendar_days(seconds: Array) -> Array:
    """Return the days on which times fall, as NumPy's dates."""
    return (np.nan_to_num(seconds).clip(-1e15, 1e15) // DAY).astype("M8[D]")


def day_of_month(seconds: Array) -> Array:
    """Return how far through its month each day is."""
    days = calendar_days(seconds)
    month = days.astype("M8[M]")
    first = month.astype("M8[D]")
    last = (month + np.timedelta64(1, "M")).astype("M8[D]") - np.timedelta64(1, "D")
    return (days - first) / (last - first)


def moments(X: Array, weights: Array) -> tuple[Array, Array]:
    """Return each column's weighted mean and deviation. A constant column gets exactly zero."""
    offsets = X - X[0]
    size = np.maximum(offsets.max(axis=0), -offsets.min(axis=0))
    offsets /= np.where(size > 0, size, 1.0)  # so that tiny units do not underflow when squared
    mean = np.einsum("i,ij->j", weights, offsets) / weights.sum()
    offsets -= mean
    deviation = np.sqrt(np.einsum("i,ij,ij->j", weights, offsets, offsets) / weights.sum())
    varies = size > 4 * linalg.EPS * np.abs(X[0])  # by more than rounding
    return X[0] + mean * size, np.where(varies, deviation * size, 0.0)


def reciprocal(values: Array) -> Array:
    """Return 1 / values, and 0 for 0."""
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > 0)
