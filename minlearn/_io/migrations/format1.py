"""From format 1, which version 0.1 wrote, to format 2."""

from typing import Any

import numpy as np

Fields = dict[str, Any]

NO_RAMPS = {"feature": np.arange(0), "start": np.empty(0), "width": np.empty(0)}
_KERNELS = {
    "linear": "linear kernel",
    "poly": "polynomial kernel",
    "cosine": "cosine distance",
    "precomputed": "precomputed kernel",
    "precomputed_distance": "precomputed kernel",
} | dict.fromkeys(("distance", "euclidean", "manhattan", "chebyshev"), "distance")


def migrate(content: Fields) -> Fields:
    """Return the content as format 2 has it."""
    attributes = content["fitted"]
    shape = attributes.pop("_target_shape", ())
    histories = [_history(old) for old in attributes.pop("_histories", ())]
    models = [
        _model(old, histories[j]["sample"]["X"] if histories else np.empty((1, 0)), bool(shape))
        for j, old in enumerate(attributes.pop("_models", ()))
    ]
    schema = {
        "kinds": np.full(attributes["n_features_in_"], "number", dtype="U8"),
        "levels": {},
        "names": tuple(attributes.get("feature_names_in_", ())),
    }
    state = {"attributes": attributes, "schema": schema, "target_shape": shape}
    return content | {"state": state | {"models": models, "histories": histories}}


def plain_features(source: Any) -> Fields:
    """Return features that are these columns as they are."""
    zeros = np.zeros(len(source))
    return dict.fromkeys(("fill", "center", "parameter"), zeros) | {
        "source": source,
        "kind": zeros.astype(int),
        "low": zeros - np.inf,
        "high": zeros + np.inf,
        "gain": zeros + 1,
        "weight": zeros + 1,
        "mixing": None,
        "scaling": None,
    }


def _features(scaler: Fields, rows: Any) -> Fields:
    """Each column is a feature; those that were "bent" come again, through an asinh."""
    n_columns = rows.shape[1]
    bent = np.arange(0) if scaler["bent"] is None else scaler["bent"]
    source = np.r_[:n_columns, bent]
    features = plain_features(source) | {"mixing": scaler["mixing"], "scaling": scaler["kind"]}
    features["fill"] = np.median(rows, axis=0)[source]
    if scaler["center"] is not None:
        features |= {"center": scaler["center"][source], "gain": scaler["gains"][source]}
    if len(bent):
        features["kind"][n_columns:] = 1
        features["gain"][n_columns:] *= scaler["steepness"]
        features["parameter"] = np.r_[np.zeros(n_columns), scaler["origins"] * scaler["steepness"]]
    if scaler["weights"] is not None:
        features["weight"] = scaler["weights"]
    return features


def _model(old: Fields, rows: Any, multilabel: bool) -> Fields:
    basis = old["basis"]
    name = basis["kernel"]["name"]
    basis["kernel"] |= {
        "record": _KERNELS.get(name, "radial kernel"),
        "metric": name.replace("distance", "euclidean"),
        "is_distance": name == "precomputed_distance",
    }
    basis |= {"features": _features(basis["scaler"], rows), "ramps": NO_RAMPS}
    known = old["calibration"] | {"record": "even errors"}
    if len(known["sharpness"]):
        zeros = np.zeros(2 if multilabel else known["errors"].shape[1])
        links = [
            {"slopes": np.array([slope, 0, 0]), "bias": zeros, "boost": zeros}
            for slope in known["sharpness"]
        ]
        known = {"record": "probabilities", "links": links, "multilabel": multilabel}
    rest = {"readout": {"floor": -np.inf}, "warp": None, "corrections": ()}
    return old | rest | {"targets": old["coder"], "calibration": known}


def _history(old: Fields) -> Fields:
    sample = old["sample"] | {"place": old["sample"]["twin"], "groups": None, "replicates": False}
    equations = old["sums"] and old["sums"] | {"design": old["columns"]}
    return old | {"sample": sample, "equations": equations, "recalibrate": True}
