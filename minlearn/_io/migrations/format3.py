"""From format 3, which version 0.3 wrote, to format 4. Keys that stay the same pass through."""

from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .format1 import plain_features
from .format2_intervals import ramp_values

Array = NDArray[Any]
Fields = dict[str, Any]

_POINT = {"feature": 0, "knots": np.zeros(1), "categorical": False, "fractions": np.ones(1)}
_NOTHING = np.arange(0)
_NOISE = 1e100  # beside so much, a Gaussian process's variance is the same everywhere


def migrate(content: Fields) -> Fields:
    """Return the content as format 4 has it."""
    state = content["state"]
    attributes = state["attributes"]
    models = state["models"]
    shown = [
        name for name in ("references_", "cluster_centers_") if attributes.get(name, 0) is None
    ]
    for vocabulary in state["schema"]["texts"].values():
        rarities = vocabulary["rarities"]  # the rarest word was in two texts at least
        counts = np.floor(3 * np.exp(rarities.max() - rarities) - 1 + 1e-6)
        vocabulary |= {"type": "vocabulary", "splitting": "letters", "counts": counts}
    if content["class"] in ("MLMRegressor", "RLSRegressor", "KMeansRLSRegressor"):
        names = attributes.get("feature_names_in_", range(attributes["n_features_in_"]))
        attributes["time_feature_"] = next((names[t["column"]] for t in models[0]["trends"]), None)
    state |= {
        "columns": state["schema"] | {"spellings": {}},
        "target_spellings": {},
        "rows": models[0]["expansion"]["basis"]["rows"] if shown else None,
        "shown": shown,
        "models": [
            _model(*pair, state["schema"]["kinds"])
            for pair in zip_longest(models, state["histories"])
        ],
    }
    return content


def _model(old: Fields, history: Fields | None, kinds: Array) -> Fields:
    family = old["family"]
    expansion = old["expansion"]
    basis = _basis(expansion["basis"])
    targets = expansion["targets"]
    width = len(targets["center"]) if "center" in targets else targets["points"].shape[1]
    is_classifier = "links" in family
    stacked = old["stacked"]
    has_tables = bool(old["linked"]) and "grid" in old["linked"][0]

    # Terms on the link's scale shared their scores with the others only under the squared error.
    if family["record"] in ("gaussian", "box-cox"):
        linked_weight = family["blend"]
        direct_weight = 1 - linked_weight + stacked
        first = 0
    else:
        linked_weight = 1.0
        direct_weight = stacked if family["alone"] else 1.0
        first = width + (is_classifier and stacked > 0)
    loss = {"logistic": "log_loss", "poisson": "poisson"}.get(family["record"], "squared_error")
    route = old["report"].get("route", "")
    direct = [_expansion(expansion, history and history["equations"], route, has_tables)]
    direct += [_term(term, basis) for term in old["corrections"]]
    place = {"weight": np.full(width, direct_weight), "first": first if stacked else 0}
    terms = [place | {"term": term, "fixed": stacked > 0} for term in direct]
    for term in old["linked"]:
        n_outputs = term.get("values", term.get("effects", term.get("coef"))).shape[1]
        place = {
            "weight": np.full(n_outputs, linked_weight),
            "first": first,
            "fixed": not has_tables,
        }
        parts = _parts(term, None, route) if "coef" in term else [_term(term, basis)]
        terms += [place | {"term": {"loss": loss} | part} for part in parts]
    for trend in old["trends"]:
        parts = [_trend(trend, target) for target in range(len(trend["drift"]))]
        terms += [{"term": t, "weight": np.empty(0), "first": 0, "fixed": False} for t in parts]

    report = old["report"]
    uncertainty = _uncertainty(old["errors"], basis) | {"target_range": old["calibrated_on"]}
    return {
        "terms": terms,
        "link": _link(family),
        "training": _training(old, history, basis, width, kinds),
        "uncertainty": None if is_classifier else uncertainty,
        "report": _report(report, "log loss" if is_classifier else "RMSE"),
    }


def _trend(old: Fields, target: int) -> Fields:
    """Every date had one drift for each target, and a random walk."""
    variances = np.array([0, old["wander"][target], old["drift_error"][target]]) ** 2
    series = {"source": _NOTHING, "keys": _NOTHING, "drifts": old["drift"][[target]]}
    shape = {"offsets": np.zeros((1, 1)), "bend": 0.0, "power": 0.0}
    shape |= {"earliest": -np.inf, "limit": np.inf}
    new = {"type": "trend", "target": target, "variances": variances, "later_excess": None}
    baseline: Fields = {"baselines": np.zeros((1, 1)), "baseline_weights": np.zeros((1, 1))}
    baseline["baseline_drifts"] = np.zeros(1)
    return old | series | shape | baseline | new


def _report(old: Fields, name: str) -> Fields | None:
    if "error" not in old:
        return None
    errors = {"errors": {name: old["error"]}, "constant": {name: old["constant"]}}
    return old | errors | {"n_rows": old["rows"]}


def _basis(old: Fields) -> Fields:
    return {"points": None} | old | {"kernel": _kernel(old["kernel"])}


def _kernel(old: Fields) -> Fields:
    return old | {"type": old["record"].split()[0]}


def _link(old: Fields) -> Fields:
    match old["record"]:
        case "gaussian":
            return old | {"type": "identity"}
        case "box-cox":
            return old | {"type": "box-cox", "weight": old["share"]}
        case "poisson":
            new = {"type": "log", "link": _link(old["base"]), "ceiling": np.inf}
            return old | new | {"weight": old["blend"], "is_integer": old["whole"]}
    new = {"type": "softmax", "has_bias": old["biased"], "one_vs_rest": not old["alone"]}
    return old | new | {"calibrators": old["links"], "log_odds": False, "class_weights": None}


def _expansion(old: Fields, equations: Fields | None, route: str, has_tables: bool) -> Fields:
    parts = _parts(old, equations, route)
    targets = old["targets"]
    if "center" in targets:
        return parts[0]
    own_codes = np.array_equal(targets["points"], np.eye(len(targets["points"])))
    if not (has_tables and own_codes and targets["classes"] and targets["solver"] == "nearest"):
        return {"type": "multilateration", "distances": parts, "anchors": targets}
    # The default classifier's distances were √2 (1 − its one-hot codes), so it fitted their mean.
    (term,) = parts
    if equations:
        term["sums"][-len(term["center"]) :] /= -np.sqrt(2)
    scaled = {key: term[key] / -np.sqrt(2) for key in ("coef", "intercept")}
    return term | scaled | {"center": term["center"] + 1}


def _parts(old: Fields, equations: Fields | None, route: str) -> list[Fields]:
    """Return an expansion's kernel term, and a table for the ramps that format 2 had beside it."""
    basis = old["basis"]
    ramps = basis["ramps"]
    coef, of_ramps = np.split(old["coef"], [len(old["coef"]) - len(ramps["feature"])])
    design = basis | {"kept": _NOTHING, "preconditioner": None}
    sums = None
    if equations:  # take the ramps' columns out of the sums, and their fit off the targets
        design |= equations["design"]
        m = len(design["kept"])
        gram = np.tril(equations["gram"]) + np.tril(equations["gram"], -1).T
        factor = np.eye(len(gram))
        if design["preconditioner"] is not None:
            factor = np.tril(design["preconditioner"])
            design["preconditioner"] = factor[:m, :m].copy()
        sums = np.r_[gram[:m], equations["products"] - of_ramps.T @ factor[m:] @ gram][:, :m]
    term = old | {
        "type": "kernel",
        "basis": _basis(basis),
        "coef": coef,
        "center": old["targets"].get("center", 0 * old["intercept"]),
        "route": route if route in ("exact", "graph") else "nystroem",
        "design": design,
        "sums": sums,
    }
    if not len(of_ramps):
        return [term]
    table = _tables(ramps, 0 * old["intercept"], of_ramps)
    table |= {"type": "table", "features": basis["features"], "loss": "squared_error"}
    return [term, table | {"signs": np.zeros(len(table["grid"]["axes"])), "strengths": None}]


def _tables(ramps: Fields, intercept: Array, coef: Array) -> Fields:
    """Write a sum of ramps as the tables that give the same values."""
    axes = [_POINT]
    values = [intercept]
    for feature in np.unique(ramps["feature"]):
        own = ramps["feature"] == feature
        start = ramps["start"][own]
        width = ramps["width"][own]
        knots = np.union1d(start, start + width)
        cells = knots if width.any() else np.r_[knots, np.inf]  # and one for any other level
        values.append(ramp_values(cells[:, None], start, width) @ coef[own])
        axes.append(
            _POINT | {"feature": int(feature), "knots": knots, "categorical": not width.any()}
        )
    grid = {"axes": axes, "sides": np.outer(np.arange(len(axes)), [1, 0])}
    return {"grid": grid, "values": np.vstack(values)}


def _term(old: Fields, basis: Fields) -> Fields:
    if old["record"] == "level effects":
        parts = np.array([old["keys"].real, old["keys"].imag])  # fractions are now float32
        parts[parts % 1 != 0] = parts[parts % 1 != 0].astype(np.float32)
        keys = parts[0] + 1j * parts[1] if len(old["columns"]) > 1 else parts[0]
        order = np.argsort(keys, kind="stable")
        lookup = {"type": "lookup", "source": np.array(old["columns"])}
        return lookup | {"keys": keys[order], "means": old["effects"][order]}
    if old["record"] == "leaves":
        basis = basis | {"rows": None, "points": old["Z"]}
        return old | {"type": "local", "basis": basis, "kernel": _kernel(old["kernel"])}
    grid = old["grid"]
    for axis in grid["axes"]:
        axis |= {"categorical": axis["levels"], "fractions": axis["shares"]}
    return old | {
        "type": "table",
        "features": grid["features"],
        "signs": np.array([axis["sign"] for axis in grid["axes"]]),
        "strengths": np.median(old["penalties"], axis=0, keepdims=True),
    }


def _uncertainty(old: Fields | None, basis: Fields) -> Fields:
    if old and old["record"] == "spread":
        variance = old["variance"] | {"basis": _basis(old["variance"]["basis"])}
        scale = old | _tables(old["ramps"], old["coef"][0], old["coef"][1:])
        return {"variance": variance, "scale": scale | {"floor": old["least"]}}
    features = (
        basis["features"] if len(basis["features"]["source"]) else plain_features(np.arange(1))
    )
    width = len(features["source"] if features["mixing"] is None else features["mixing"].T)
    flat: Fields = {"features": features, "kernel": {"type": "linear"}, "rows": None}
    flat["points"] = np.zeros((1, width))
    variance = {"basis": flat, "weights": np.ones(1), "noise": _NOISE}
    return {"variance": variance, "scale": old and _even_scale(old)}


def _even_scale(old: Fields) -> Fields:
    """Format 1 gave the prediction ± the error at the conformal rank, ⌈cover × (n + 1)⌉ of n."""
    errors = old["errors"]
    weights = old["weights"]
    n = len(errors)
    covered = np.cumsum(weights[errors.argsort(axis=0)], axis=0) / weights.sum()
    # Each error holds from the end of the last one's stretch of levels to the end of its own.
    ends = (covered[:-1] + 1e-12) * n / (n + 1) / 2
    zero = 0 * errors[:1]
    offsets = np.r_[zero + 1e-15, ends.repeat(2, axis=0), zero + 0.5]
    ratios = np.sort(errors, axis=0).repeat(2, axis=0)
    return {
        "least_variance": 0.0,
        "most_variance": np.inf,
        "grid": {"axes": [_POINT], "sides": np.zeros((1, 2), dtype=int)},
        "values": zero,
        "floor": zero[0] + _NOISE**-0.25,
        "ratios": np.r_[-ratios[::-1], zero, ratios],
        "levels": 0.5 + np.r_[-offsets[::-1], zero, offsets],
        "size": np.sqrt(np.average(errors**2, 0, weights)),
        "count": n,
    }


def _training(
    old: Fields, history: Fields | None, basis: Fields, width: int, kinds: Array
) -> Fields:
    """Precomputed input had no history, and formats 1 and 2 kept neither ranges nor neighbours."""
    sample: Fields = dict.fromkeys(("X", "place", "rows", "row_weights"), _NOTHING)
    sample |= {"Y": np.empty((0, width)), "whole": False, "groups": None, "replicates": False}
    history = history or {"sample": sample, "n_rows": 0, "recalibrate": False}
    kept = old["kept"] or (history["sample"] if history["sample"]["whole"] else sample)
    if kept["X"] is not None:
        basis = basis | {"rows": kept["X"], "points": None}
    elif old["corrections"]:
        basis = _term(old["corrections"][-1], basis)["basis"]
    n_columns = len(kinds)
    anything = np.full(n_columns, np.inf)
    ranges = {
        "low": -anything,
        "high": anything,
        "closed": anything < 0,
        "gaps": -np.ones(n_columns),
    }
    ranges = history.get("ranges") or ranges | {"n_rows": 1}
    sample = history["sample"]
    renamed = {
        "rows": "X",
        "inverse": "place",
        "targets": "Y",
        "weights": "row_weights",
        "positions": "rows",
        "is_full_data": "whole",
    }
    sample = sample | {new: sample[key] for new, key in renamed.items()}
    return history | {
        "sample": sample,
        "background": sample | {"type": "sample"},
        "is_level": np.isin(kinds, ("category", "code")),
        "n_needed": max(len(kept["rows"]), len(sample["positions"]), len(old["expansion"]["coef"])),
        "needs_all": True,
        "is_compact": False,
        "ranges": ranges | {"n_missing": ranges["gaps"].astype(int)},
        "neighbors": {"basis": basis, "inverse": kept["place"], "positions": kept["rows"]},
        "alpha": old["expansion"]["alpha"],
        "n_fitted": history["n_rows"],
        "is_sampled": False,
    }
