"""Each kernel and term of format 4, by its formula in docs/file-format.md."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import add

import numpy as np

from ..._data.features import CODE_GAIN
from ..._numerics import Array
from ..._numerics.distances import directions
from ..archive import Content
from ..format4 import from_records
from .features import Columns, calendar, features
from .tensors import Tensor, side_by_side


def points_of(basis: Content, rows: Array) -> Array:
    """Return a basis's references as features."""
    return from_records("basis", basis, rows).points


def kernel(record: Content, Z: Tensor, points: Array, members: Tensor | None = None) -> Tensor:
    """Return the (rows, points) values; or each row's with its own `members` among the points.

    Features are taken one at a time, so that memory never goes as rows × points × features.
    """

    def differences() -> Iterator[Tensor]:
        for j, column in enumerate(points.T):
            yield abs(Z.columns([j]) - (members.of(column) if members else column))

    def decay(values: Tensor) -> Tensor:
        return (-values).apply("Exp")

    name = record.get("name") or record.get("metric") or record["type"]
    gamma = record.get("gamma", 1.0)
    if name == "learned":
        sums: list[list[Tensor]] = [[], [], []]
        for D, (w, v, p, q, cap) in zip(differences(), record["weights"].T, strict=True):
            D = D.at_most(cap) if np.isfinite(cap) else D
            parts = [D * D * w]
            if v or p or q or not sums[1]:  # a rotated feature has only the first
                parts += [D * v, D * (D * q + p)]
            for so_far, part in zip(sums, parts, strict=False):
                so_far[:] = [reduce(add, so_far, part)]
        (squares,), (lengths,), (rest,) = sums
        r = squares.apply("Sqrt")
        a1, a2, a3 = record["amplitudes"]
        return (r * a1 + (a1 + a2)) * decay(r) + decay(lengths) * a3 - (a1 + a2 + a3) - rest
    if name == "linear":
        return Z @ points.T
    if name == "polynomial":
        return (Z @ points.T * gamma + record["coef0"]) ** record["degree"]
    if name == "cosine":  # a row of zeros is at 1 from all but its like
        size = (Z * Z).reduce(keepdims=True).apply("Sqrt")
        is_zero = size.equals(0).cast()
        return side_by_side([Z / (size + is_zero), is_zero]) @ directions(points).T - 1
    if name == "chebyshev":
        return -reduce(Tensor.at_least, differences())
    if name in ("manhattan", "laplacian"):
        total = reduce(add, differences())
        return -total if name == "manhattan" else decay(total * gamma)
    squares = reduce(add, (D * D for D in differences()))
    if name == "rbf":
        return decay(squares * gamma)
    r = squares.apply("Sqrt")
    if name == "euclidean":
        return -r
    r = r * (gamma * np.sqrt(int(name[-2])))
    return (r * r * ((name == "matern52") / 3) + r + 1) * decay(r)


def interpolated(V: Tensor, knots: list[Array]) -> Tensor:
    """Return where each column lies among its knots: i + t is the fraction t past knot i."""
    starts = np.zeros((len(knots), max(map(len, knots))))
    rates = np.zeros_like(starts)
    for k, own in enumerate(knots):
        starts[k, : len(own) - 1] = own[:-1]
        rates[k, : len(own) - 1] = 1 / np.diff(own)
    return ((V.expanded() - starts) * rates).clip(0, 1).reduce()


def grid(record: Content, values: Array, V: Tensor) -> Tensor:
    """Return the sum of what features V read from each table."""
    axes = record["axes"]
    is_level = np.array([axis["categorical"] for axis in axes])
    sizes = np.array([len(axis["knots"]) for axis in axes]) + is_level
    V = V.columns([axis["feature"] for axis in axes])
    positions = interpolated(V, [np.zeros(1) if a["categorical"] else a["knots"] for a in axes])
    if is_level.any():
        codes = np.full((is_level.sum(), sizes[is_level].max()), np.nan)
        for row, k in zip(codes, np.flatnonzero(is_level), strict=True):
            row[: sizes[k] - 1] = axes[k]["knots"]
        matches = V.columns(np.flatnonzero(is_level)).expanded().equals(codes)
        found = matches.where(np.arange(codes.shape[1], dtype=float), sizes[is_level, None] - 1.0)
        index = np.where(is_level, len(axes) + np.cumsum(is_level) - 1, np.arange(len(axes)))
        positions = side_by_side([positions, found.reduce("Min")]).columns(index)

    def corners(side: Array) -> list[tuple[Tensor, Tensor]]:
        along = positions.columns(side)
        cell = along.apply("Floor")
        return [(cell, 1 - (along - cell)), ((cell + 1).at_most(sizes[side] - 1.0), along - cell)]

    first, second = record["sides"].T
    n_cells = 1.0 * sizes[first] * sizes[second]
    parts = (
        (a * (1.0 * sizes[second]) + b + (np.cumsum(n_cells) - n_cells)).of(values)
        * (s * t).expanded()
        for a, s in corners(first)
        for b, t in corners(second)
    )
    return reduce(add, parts).reduce(axis=1)


def place_among(keys: Array, source: Array, X: Columns) -> Tensor:
    """Return each row's place among the levels of one or two columns, or the place after them."""
    index = []
    codes = np.zeros(len(keys))
    for column, own in zip(source.tolist(), (keys.real, keys.imag), strict=False):
        x = X[column].apply("IsNaN").where(1e300, X[column]).columns(0)
        x = x.equals(x.apply("Floor")).where(x, x.cast("float32").cast())
        levels, level = np.unique(own, return_inverse=True)
        index.append(x.find(levels))
        codes = codes * (len(levels) + 1) + level
    return index[0] if len(index) == 1 else (index[0] * (len(levels) + 1) + index[1]).find(codes)


def _expansion(record: Content, X: Columns, rows: Array) -> Tensor:
    basis = record["basis"]
    K = kernel(basis["kernel"], features(basis["features"], X), points_of(basis, rows))
    return K @ record["coef"] + record["intercept"] + record["center"]


def _table(record: Content, X: Columns, rows: Array) -> Tensor:
    return grid(record["grid"], record["values"], features(record["features"], X))


def _lookup(record: Content, X: Columns, rows: Array) -> Tensor:
    means = np.pad(record["means"], ((0, 1), (0, 0)))
    return place_among(record["keys"], record["source"], X).of(means)


def _offset(record: Content, X: Columns, rows: Array) -> Tensor:
    return X.graph.tensor(record["excess"])


def _local(record: Content, X: Columns, rows: Array) -> Tensor:
    forest = record["forest"]
    Z = features(record["basis"]["features"], X)
    w, v, _, _, caps = record["kernel"]["weights"]
    a = record["kernel"]["amplitudes"]
    is_code = np.isfinite(caps)
    turns = Z * (0.6180339887498949 / CODE_GAIN)
    scattered = (turns - turns.apply("Floor")) * np.where(is_code, 2.5 * caps, 0)
    scales = np.sqrt((a[:2].sum() * w + a[2] * v**2) / a.sum())
    E = X.graph.tensor(is_code).where(scattered, Z) * scales

    at = Z.columns([0]).apply("IsNaN").cast() + 1.0 * forest["roots"]
    for _ in range(len(forest["thresholds"]).bit_length()):
        node = at.at_least(0)
        along = (node.of(forest["directions"]) * E.expanded(1)).reduce()
        is_right = along > node.of(forest["thresholds"])
        at = (at < 0).where(at, (node * 2 + is_right.cast()).of(forest["children"].ravel()))
    leaf = -1 - at

    edges = forest["edges"]
    places = leaf.of(edges).expanded() + np.arange(np.diff(edges).max(), dtype=float)
    is_member = (places < (leaf + 1).of(edges).expanded()).cast()
    places = places.at_most(edges[-1] - 1.0)
    points = points_of(record["basis"], rows)
    K = kernel(record["kernel"], Z.expanded(), points, places.of(forest["members"]))
    answers = ((K * is_member).expanded() * places.of(record["coef"])).reduce(axis=2)
    answers += leaf.of(record["intercepts"])
    closeness = ((record["nugget"] - K) ** -4 * is_member).reduce(keepdims=True)
    weights = closeness.apply("Sqrt") + 1e-300
    return (answers * weights).reduce(axis=1) / weights.reduce(axis=1)


TERMS: dict[str, Callable[[Content, Columns, Array], Tensor]] = {
    "kernel": _expansion,
    "table": _table,
    "lookup": _lookup,
    "offset": _offset,
    "local": _local,
}


class Trend:
    """A trend's part in the prediction, and in its variance."""

    def __init__(self, record: Content, X: Columns, n_targets: int) -> None:
        self.record = record
        self.X = X
        self.is_own = np.arange(n_targets) == record["target"]
        times = X[record["column"]]
        is_time = self._is_time(times)
        self.steps = is_time.where(times - self.clip(times), 0) / record["span"]
        self.times = is_time.where(times, 0)

    def _is_time(self, times: Tensor) -> Tensor:
        return (times >= self.record["earliest"]) & (times < self.record["limit"])

    def clip(self, times: Tensor) -> Tensor:
        """Move later and earlier times to the ends of the data."""
        record = self.record
        return self._is_time(times).where(times.clip(record["first"], record["last"]), times)

    def _carried(self, values: Tensor, drifts: Tensor) -> Tensor:
        change = self.steps * drifts
        if not self.record["relative"]:
            return values + change
        bend = self.record["bend"]
        tail = ((change + bend) / (1 - bend)).clip(-50, 0).apply("Exp") * (1 - bend)
        return values * (change > -bend).where(change + 1, tail)

    def extrapolate(self, means: Tensor) -> Tensor:
        """Carry the predictions on to the rows' times."""
        record = self.record
        series = season = self.steps * 0
        if len(record["keys"]):
            series = place_among(record["keys"], record["source"], self.X).expanded()
        n_seasons = record["offsets"].shape[1]
        if n_seasons > 1:
            month, day = calendar(self.times)
            season = month - (month / 12).apply("Floor") * 12
            season = season if n_seasons == 12 else season * 31 + day
        is_later = (self.steps > 0).cast()
        offset = is_later * (series * n_seasons + season).of(record["offsets"].ravel())
        start = means * (offset + 1) if record["relative"] else means + offset
        ours = self._carried(start, series.of(record["drifts"]))

        known = series.at_most(len(record["baselines"]) - 1)
        cell = known * n_seasons + season
        start = cell.of(record["baselines"].ravel())
        baseline = self._carried(start, known.of(record["baseline_drifts"]))
        weight = (
            is_later * series.equals(known).cast() * cell.of(record["baseline_weights"].ravel())
        )
        return means.graph.tensor(self.is_own).where(ours + (baseline - ours) * weight, means)

    def variance(self, means: Tensor) -> Tensor:
        """Return the variance that the horizon adds."""
        leaving, each, squared = self.record["variances"]
        steps = abs(self.steps)
        variance = (steps > 0).cast() * ((steps * squared + each) * steps + leaving).at_least(0)
        return variance * abs(means) ** (2 * self.record["power"]) * (1.0 * self.is_own)
