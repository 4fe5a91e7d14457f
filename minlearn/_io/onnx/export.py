"""From a model's records to its graph: the scores, the link, and the intervals or the labels."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ..._numerics import Array, linalg
from ..archive import Content
from ..format4 import from_records
from . import terms
from .features import Columns, features
from .tensors import Graph, Tensor, side_by_side

_REFUSED = {
    "multilateration": "multilateration, which explicit settings of the MLM ask for. Pass "
    "model.compact(), which fits the targets directly",
    "precomputed": "precomputed input. Fit on the features instead",
    "callable": "a callable kernel. Use a named one",
}


def check(state: Content) -> None:
    """Raise for what a graph cannot hold."""
    columns = state["columns"]
    for j in columns["texts"]:
        name = repr(columns["names"][j]) if columns["names"] else j
        raise ValueError(
            f"to_onnx cannot export free text, since ONNX cannot split words. Fit without column "
            f"{name}, or turn it into numbers first."
        )
    for model in state["models"]:
        kernel = model["training"]["neighbors"]["basis"]["kernel"]
        used = [kernel["type"] if isinstance(kernel, dict) else "callable"]
        used += [each["term"]["type"] for each in model["terms"]]
        for name in filter(_REFUSED.__contains__, used):
            raise ValueError(f"to_onnx cannot export {_REFUSED[name]}.")


def graph(content: Content, level: float, effects: Array | None) -> Any:
    """Return the ONNX model. A regressor's `effects` are the variances that unknown cells add."""
    state = content["state"]
    rows = content["rows"]
    X = Columns(Graph(), state["columns"])
    shape = tuple(state["target_shape"])
    order = ["X"] if X.is_array else X.names
    if effects is None:
        return X.graph.model(_classes(state, X, rows), order)
    parts = np.array_split(effects, len(state["models"]), axis=1)
    found = [
        _targets(m, X, rows, level, own) for m, own in zip(state["models"], parts, strict=True)
    ]
    outputs = {}
    for name, each in zip(("prediction", "lower", "upper"), zip(*found, strict=True), strict=True):
        values = side_by_side(list(each))
        outputs[name] = values if shape else values.columns(0), float, shape
    return X.graph.model(outputs, order)


def _scores(model: Content, X: Columns, rows: Array) -> tuple[Tensor, int]:
    """Return the sums of the terms, and their number."""
    used = [each for each in model["terms"] if len(each["weight"])]
    width = max(each["first"] + len(each["weight"]) for each in used)
    parts = (
        terms.TERMS[each["term"]["type"]](each["term"], X, rows)
        @ (each["weight"][:, None] * np.eye(len(each["weight"]), width, each["first"]))
        for each in used
    )
    return reduce(add, parts), width


def _mean(link: Content, scores: Tensor, width: int) -> Tensor:
    bounds = link["floor"], link["ceiling"]
    if link.get("type") == "log":
        n_direct = width - len(link["weight"])
        direct = _mean(link["link"], scores.columns(range(n_direct)), n_direct).at_least(0)
        logs = scores.columns(range(n_direct, width)).clip(-600, 600)
        return (direct * (1 - link["weight"]) + logs.apply("Exp") * link["weight"]) * link["factor"]
    if link.get("type") == "box-cox":
        position = terms.interpolated(scores.columns([1]), [link["knots"]])
        knot = position.apply("Floor")
        slopes = np.r_[np.diff(link["means"]), 0]
        smeared = knot.of(link["means"]) + (position - knot) * knot.of(slopes)
        scores = scores.columns([0]).clip(*bounds) * (1 - link["weight"]) + smeared * link["weight"]
    return scores.clip(*bounds)


def _targets(model: Content, X: Columns, rows: Array, level: float, effects: Array) -> list[Tensor]:
    """Return the predictions and the two ends of the intervals, each (rows, targets)."""
    link = model["link"]
    means = _mean(link, *_scores(model, X, rows))
    records = [each["term"] for each in model["terms"] if each["term"]["type"] == "trend"]
    trends = [terms.Trend(record, X, effects.shape[1]) for record in records]
    for trend in trends:
        means = trend.extrapolate(means)
    means = means.clip(link["floor"], link["ceiling"])

    extra = sum((trend.variance(means) for trend in trends), _unknown(model, X, effects))
    for trend in trends:
        column = trend.record["column"]
        X = X.replacing(column, trend.clip(X[column]))
    uncertainty = model["uncertainty"]
    if uncertainty["scale"] is None:
        raise ValueError(
            "to_onnx needs error bars, and no row could be held out. Fit on more rows."
        )
    scales = _scales(uncertainty, X, rows, means, extra)
    levels = np.array([1 - level, 1 + level]) / 2
    ratios = from_records("scale", uncertainty["scale"], rows).ratio_quantiles(levels)
    if uncertainty["target_range"] is not None:
        widened = from_records("link", link, rows).widen_bounds(uncertainty["target_range"])
        link = link | vars(widened)
    ends = []
    for level, ratio in zip(levels, ratios, strict=True):
        values = means + scales * ratio
        values = values.apply("Round") if link.get("is_integer") else values
        values = values.clip(link["floor"], link["ceiling"])
        if "event" in link:
            values = (means > -np.log(level) * link["event"]).where(values, 0)
        ends.append(values)
    return [means, *ends]


def _unknown(model: Content, X: Columns, effects: Array) -> Tensor:
    """Return the variance of the cells that are unlike any in training."""
    ranges = from_records("ranges", model["training"]["ranges"], np.empty(0))
    used = np.flatnonzero(effects.any(axis=1))
    if not len(used):
        return X.graph.tensor(0)
    V = X.take(used)
    is_date = X.kinds[used] == "date"
    below = np.where(is_date, -np.inf, ranges.far[0][used])
    above = np.where(is_date, np.inf, ranges.far[1][used])
    is_unknown = (below > V) | (above < V) | (V.apply("IsNaN") & (ranges.n_missing[used] == 0))
    return is_unknown.cast() @ effects[used]


def _scales(uncertainty: Content, X: Columns, rows: Array, means: Tensor, extra: Tensor) -> Tensor:
    record = uncertainty["variance"]
    basis = record["basis"]
    process = from_records("variance", record, rows)
    support = process.basis.points
    first = process.basis.kernel.matrix(support[:1], support)[0]
    level = first[0] + 1000 * (np.abs(first - first[0]).mean() or 1.0)
    L, of_support = process.factor

    Z = features(basis["features"], X, growing=True)
    K = terms.kernel(basis["kernel"], Z, support)
    own: Any = first[0]
    if basis["kernel"]["type"] in ("linear", "polynomial"):
        own = terms.kernel(basis["kernel"], (Z * Z).reduce(keepdims=True), np.ones((1, 1)))
    own = K.columns([0]) * -2 + own + level
    K = K - K.columns([0]) - first + level
    if L is None:
        left = (own + of_support - K * 2).reduce("Min", keepdims=True)
    else:
        V = K @ linalg.invert(L.copy()).T
        left = own - (V * V).reduce(keepdims=True)

    scale = uncertainty["scale"]
    noise = record["noise"] + 1e-13 * of_support.mean()
    variance = (left.at_least(0) + noise).at_least(scale["least_variance"])
    inputs = side_by_side([means, variance.apply("Log"), Z])
    factors = terms.grid(scale["grid"], scale["values"], inputs).at_least(scale["floor"])
    caution = (variance / scale["most_variance"]).clip(1, 25)
    squares = factors**4 * variance * caution
    size = np.where(scale["size"] > 0, scale["size"], np.inf)
    return (squares + extra * size**-2.0).apply("Sqrt")


def _log_softplus(values: Tensor) -> Tensor:
    odds = values.clip(-30, 40).apply("Exp")
    log1p = (odds < 1e-5).where(odds * (1 - odds / 2), (odds + 1).apply("Log"))
    return (log1p + (values - 40).at_least(0)).apply("Log") + (values + 30).at_most(0)


def _calibrated(record: Content, scores: Tensor, logs: Tensor | None) -> Tensor:
    slopes = record["slopes"]
    logits = scores * (slopes[0] + record["boost"]) + record["bias"]
    logits += _log_softplus(scores * 8) * slopes[1] + _log_softplus(scores * 30) * slopes[2]
    return (logits + logs * slopes[-1] if logs else logits).apply("Softmax")


def _classes(state: Content, X: Columns, rows: Array) -> dict[str, Any]:
    """Return a classifier's outputs."""
    (model,) = state["models"]
    link = model["link"]
    classes = state["attributes"]["classes_"]
    count = len(classes)
    scores, width = _scores(model, X, rows)
    direct = scores.columns(range(count))
    odds = scores.columns(range(count, width)) if width > count else None
    counted = direct if link["one_vs_rest"] or not odds else direct * 0
    halves = np.array([-0.5, 0.5])
    if link["multilabel"]:
        parts = []
        for j, calibrator in enumerate(link["calibrators"]):
            both = side_by_side([1 - direct.columns([j]), direct.columns([j])])
            both = both if counted is direct else both * 0
            parts.append(
                _calibrated(calibrator, both, odds and odds.columns([j]) * halves).columns([1])
            )
        P = side_by_side(parts)
        flags = ((P if link["has_bias"] else direct) > 0.5).cast("int64")
        return {"label": (flags, np.int64, (count,)), "probabilities": (P, float, (count,))}
    logs = odds
    if odds and width == count + 1:
        logs = odds * halves
    elif odds and link["one_vs_rest"]:
        logs = odds.at_most(0) - ((-abs(odds)).apply("Exp") + 1).apply("Log")
    P = _calibrated(link["calibrators"][0], counted, logs)
    best = (P if link["has_bias"] else direct).apply("ArgMax", axis=1, keepdims=0)
    if classes.dtype.kind not in "biuf":
        classes = np.array(list(map(str, classes.tolist())), dtype=object)
    label = X.graph("Gather", classes, best), classes.dtype, ()
    return {"label": label, "probabilities": (P, float, (count,))}
