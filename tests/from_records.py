"""A saved model's predictions in plain NumPy, from the formulas in docs/file-format.md alone."""

import json

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import log_expit, softmax


def _refuse(constant):
    raise ValueError(f"{constant} is not strict JSON.")


def read(path):
    """Return a file's state, and its table of rows."""
    with np.load(path) as file:
        arrays = dict(file)

    def untag(value):
        match value:
            case {"type": "array", "value": name}:
                return arrays[name]
            case {"type": "float", "value": text}:
                return float(text)
        return value

    text = arrays["header"].item()
    content = json.loads(text, object_hook=untag, parse_constant=_refuse)["content"]
    return content["state"], content["rows"]


def features(f, X):
    missing = np.isnan(X[:, f["source"]])
    x = np.where(missing, f["fill"], X[:, f["source"]])
    v = (x.clip(f["low"], f["high"]) - f["center"]) * f["gain"]
    p = f["parameter"]
    day = (v.clip(-1e15, 1e15) // 86400).astype("M8[D]")
    first = day.astype("M8[M]").astype("M8[D]")
    last = (day.astype("M8[M]") + np.timedelta64(1, "M")).astype("M8[D]") - np.timedelta64(1, "D")
    kinds = [
        v,
        np.arcsinh(v - p),
        missing,
        v,
        v == p,
        np.sin(v - p),
        (day - first) / (last - first),
    ]
    U = np.choose(f["kind"], kinds) * f["weight"]
    return U if f["mixing"] is None else U @ f["mixing"]


def kernel(k, A, B):
    match k:
        case {"type": "learned", "weights": weights, "amplitudes": a}:
            w, v, p, q, cap = weights
            D = np.minimum(np.abs(A[:, None] - B), cap)
            r = np.sqrt(D**2 @ w)
            rises = [1 - (1 + r) * np.exp(-r), 1 - np.exp(-r), 1 - np.exp(-D @ v)]
            return -(np.tensordot(a, rises, 1) + D @ p + D**2 @ q)
        case {"type": "radial", "name": "rbf"}:
            return np.exp(-k["gamma"] * cdist(A, B, "sqeuclidean"))
        case {"type": "distance", "metric": "euclidean"}:
            return -cdist(A, B)
        case {"type": "polynomial"}:
            return (k["gamma"] * A @ B.T + k["coef0"]) ** k["degree"]
    raise NotImplementedError(k)


def cells(axis, V):
    """Return how much each row reads from each cell of an axis."""
    v = V[:, axis["feature"]]
    knots = axis["knots"]
    if axis["categorical"]:
        known = v[:, None] == knots
        return np.c_[known, ~known.any(axis=1)]
    return np.column_stack([np.interp(v, knots, unit) for unit in np.eye(len(knots))])


def table(t, X):
    axes = [cells(axis, features(t["features"], X)) for axis in t["grid"]["axes"]]
    pairs = [axes[a][:, :, None] * axes[b][:, None] for a, b in t["grid"]["sides"]]
    return np.hstack([pair.reshape(len(X), -1) for pair in pairs]) @ t["values"]


def keys(t, X):
    x = np.nan_to_num(X[:, t["source"]], nan=1e300)
    x = np.where(x % 1, x.clip(-1e30, 1e30).astype(np.float32), x)
    return x[:, 0] + (1j * x[:, 1] if x.shape[1] == 2 else 0)


def local(t, X, rows):
    forest = t["forest"]
    Z = features(t["basis"]["features"], X)
    points = features(t["basis"]["features"], rows[t["basis"]["rows"]])
    w, v, _, _, cap = t["kernel"]["weights"]
    a = t["kernel"]["amplitudes"]
    codes = np.isfinite(cap)
    E = Z.copy()
    E[:, codes] = 2.5 * cap[codes] * (Z[:, codes] / 2**30 * (5**0.5 - 1) / 2 % 1)
    E *= np.sqrt(((a[0] + a[1]) * w + a[2] * v**2) / a.sum())
    values = []
    for z, e in zip(Z, E, strict=True):
        answers = []
        weights = []
        for node in forest["roots"]:
            while node >= 0:
                side = forest["directions"][node] @ e > forest["thresholds"][node]
                node = forest["children"][node, int(side)]
            leaf = -node - 1
            own = slice(*forest["edges"][leaf : leaf + 2])
            k = kernel(t["kernel"], z[None], points[forest["members"][own]])[0]
            answers.append(k @ t["coef"][own] + t["intercepts"][leaf])
            weights.append(np.sqrt(np.sum((t["nugget"] - k) ** -4)))
        values.append(np.average(answers, 0, weights))
    return np.array(values)


def term(t, X, rows):
    match t["type"]:
        case "kernel":
            basis = t["basis"]
            A, B = (features(basis["features"], each) for each in (X, rows[basis["rows"]]))
            return kernel(basis["kernel"], A, B) @ t["coef"] + t["intercept"] + t["center"]
        case "table":
            return table(t, X)
        case "lookup":
            return (keys(t, X)[:, None] == t["keys"]) @ t["means"]
        case "offset":
            return t["excess"]
        case "local":
            return local(t, X, rows)
        case "trend":
            return np.empty((len(X), 0))
    raise NotImplementedError(t["type"])


def probabilities(f, scores):
    (calibrator,) = f["calibrators"]
    s, odds = np.hsplit(scores, [len(calibrator["bias"])])
    slopes = calibrator["slopes"]
    logits = (slopes[0] + calibrator["boost"]) * s + calibrator["bias"]
    for slope, sharpness in zip(slopes[1:3], (8, 30), strict=True):
        logits += slope * np.log(np.logaddexp(0, sharpness * s))
    if odds.size:
        logits += slopes[3] * (odds * [-0.5, 0.5] if odds.shape[1] == 1 else log_expit(odds))
    return softmax(logits, axis=1)


def link(f, s):
    match f["type"]:
        case "identity":
            return s.clip(f["floor"], f["ceiling"])
        case "box-cox":
            plain = (1 - f["weight"]) * s[:, :1].clip(f["floor"], f["ceiling"])
            smeared = f["weight"] * np.interp(s[:, 1:], f["knots"], f["means"])
            return (plain + smeared).clip(f["floor"], f["ceiling"])
        case "log":
            others, logs = np.hsplit(s, [-len(f["weight"])])
            plain = (1 - f["weight"]) * link(f["link"], others).clip(0)
            return f["factor"] * (plain + f["weight"] * np.exp(logs))
    return probabilities(f, s)


def carried_on(t, X, means):
    times = X[:, t["column"]]
    is_time = (t["earliest"] <= times) & (times < t["limit"])
    h = np.where(is_time, times - times.clip(t["first"], t["last"]), 0) / t["span"]
    i = np.zeros(len(X), dtype=int)
    if len(t["keys"]):
        i = np.c_[keys(t, X)[:, None] == t["keys"], np.ones(len(X))].argmax(axis=1)
    dates = pd.to_datetime(times, unit="s")
    s = {1: 0, 12: dates.month - 1, 372: 31 * dates.month + dates.day - 32}[t["offsets"].shape[1]]

    def carry(value, c):
        b = t["bend"]
        growth = np.where(c > -b, 1 + c, (1 - b) * np.exp((c + b) / (1 - b)))
        return value * growth if t["relative"] else value + c

    p = means[:, t["target"]]
    offset = (h > 0) * t["offsets"][i, s]
    own = carry(p * (1 + offset) if t["relative"] else p + offset, h * t["drifts"][i])
    j = np.minimum(i, len(t["baselines"]) - 1)
    w = (h > 0) * (i == j) * t["baseline_weights"][j, s]
    p[:] = (1 - w) * own + w * carry(t["baselines"][j, s], h * t["baseline_drifts"][j])
    return means


def predict(path, X):
    """Return the (n, S) predictions or the (n, C) probabilities, for rows of numbers."""
    state, rows = read(path)
    (model,) = state["models"]
    ends = [each["first"] + len(each["weight"]) for each in model["terms"]]
    scores = np.zeros((len(X), max(ends)))
    for each, end in zip(model["terms"], ends, strict=True):
        scores[:, each["first"] : end] += each["weight"] * term(each["term"], X, rows)
    means = link(model["link"], scores)
    for each in model["terms"]:
        if each["term"]["type"] == "trend":
            means = carried_on(each["term"], X, means)
    return means.clip(model["link"].get("floor", 0), model["link"].get("ceiling", 1))
