"""A graph's inputs, and the features that are made of them."""

import copy

import numpy as np

from ..._data.features import ASINH, CYCLE, DAY_OF_MONTH, LEVEL, MISSING, NUMBER
from ..._numerics import Array
from ..archive import Content
from .tensors import Graph, Tensor, side_by_side

# The days from 1970 to the start of each month, through the 400 years after which they repeat.
_MONTHS = np.arange(4801).astype("M8[M]").astype("M8[D]").astype(float)
_TYPED = "category", "ordered", "date", "ignored"


class Columns:
    """The matrix of numbers that a table becomes. A column gets its input when it is first read."""

    def __init__(self, graph: Graph, record: Content) -> None:
        self.graph = graph
        self.kinds = record["kinds"]
        self.levels = record["levels"]
        self.is_array = not record["names"] and not np.isin(self.kinds, _TYPED).any()
        self.names = record["names"] or [f"x{j}" for j in range(len(self.kinds))]
        self.read: dict[int, Tensor] = {}

    def __getitem__(self, column: int) -> Tensor:
        """Return one column, of shape (rows, 1)."""
        if column not in self.read:
            self.read[column] = self._input(column)
        return self.read[column]

    def _input(self, column: int) -> Tensor:
        if self.is_array:
            return self.graph.input("X", float, len(self.kinds)).columns([column])
        name = self.names[column]
        if self.names.count(name) > 1 or not name:
            raise ValueError(f"X has the name {name!r} for a column, and each needs its own.")
        if self.kinds[column] == "ignored":
            return self[int(np.argmax(self.kinds != "ignored"))] * np.nan
        if column not in self.levels:
            return self.graph.input(name, float).expanded()
        known = {level: code for code, level in enumerate(self.levels[column]) if level}
        codes = self.graph.input(name, object).apply(
            "LabelEncoder",
            domain="ai.onnx.ml",
            keys_strings=["", *known],
            values_int64s=[-2, *known.values()],
            default_int64=-2 if self.kinds[column] == "ordered" else -1,
        )
        return (codes.cast() < -1).where(np.nan, codes.cast()).expanded()

    def take(self, columns: Array) -> Tensor:
        """Return some columns, side by side."""
        return side_by_side([self[j] for j in columns.tolist()])

    def replacing(self, column: int, values: Tensor) -> "Columns":
        """Return the matrix with other values in one column."""
        other = copy.copy(self)
        other.read = self.read | {column: values}
        return other


def calendar(seconds: Tensor) -> tuple[Tensor, Tensor]:
    """Return the month since 1970, within 400 years, and the days since its start."""
    days = (seconds.clip(-1e15, 1e15) / 86400).apply("Floor")
    days = days - (days / _MONTHS[-1]).apply("Floor") * _MONTHS[-1]
    month = (days + 0.5).rank(_MONTHS) - 1
    return month, days - month.of(_MONTHS)


def features(record: Content, X: Columns, growing: bool = False) -> Tensor:
    """Return the features. `growing` ones, as the variance takes them, do not go flat."""
    kinds = record["kind"]
    raw = X.take(record["source"])
    missing = raw.apply("IsNaN")
    filled = missing.where(record["fill"], raw)
    bounded = filled.clip(record["low"], record["high"])
    V = (bounded - record["center"]) * record["gain"]
    parts = []
    for kind in np.unique(kinds):
        at = np.flatnonzero(kinds == kind)
        values = (missing.cast() if kind == MISSING else V).columns(at)
        if kind == ASINH:
            values = (values - record["parameter"][at]).asinh()
        elif kind == LEVEL:
            values = values.equals(record["parameter"][at]).cast()
        elif kind == CYCLE:
            values = (values - record["parameter"][at]).apply("Sin")
        elif kind == DAY_OF_MONTH:
            month, day = calendar(values)
            values = day / month.of(np.diff(_MONTHS) - 1)
        elif kind == NUMBER and growing:
            beyond = missing.where(0, filled - bounded) * record["gain"]
            values = values + beyond.columns(at).asinh()
        parts.append(values)
    U = side_by_side(parts).columns(np.argsort(np.argsort(kinds, kind="stable"))) * record["weight"]
    return U if record["mixing"] is None else U @ record["mixing"]
