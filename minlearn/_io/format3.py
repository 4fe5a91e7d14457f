"""Format 3, which `save` writes: the records that a file may hold, and the keys of each.

Nothing else of an object is written, so the classes are free to change around these keys. To
change the keys, freeze this reader as `format2` is frozen, and add a format.

A training row is written once, however many parts hold it, and its features are made on loading.
"""

from typing import Any

import numpy as np

from .._core import kernels
from .._core.basis import Basis
from .._core.effects import Axis, Effects, Grid
from .._core.families import BoxCox, Gaussian, Logistic, Poisson
from .._core.features import Features
from .._core.intervals import Residuals, Spread, Variance
from .._core.link import Link
from .._core.model import Model
from .._core.ramps import Ramps
from .._core.ranges import Ranges
from .._core.sample import Kept, Sample, distinct
from .._core.targets import Centered, OutputDistances
from .._core.terms import Expansion, Leaves, LevelEffects
from .._core.trend import Trend
from .._fitting.streaming import History
from .._inputs.schema import Schema
from .._inputs.text import Vocabulary
from .._numerics.forest import Forest
from .._solvers.reduced import Design, Equations
from .archive import Decode
from .format1 import EvenErrors

VERSION = 3
STATE = ("attributes", "schema", "target_shape", "models", "histories")
SCHEMA: dict[str, tuple[type, str]] = {
    "schema": (Schema, "kinds levels names zoned texts"),
    "vocabulary": (Vocabulary, "words rarities components"),
    "model": (
        Model,
        "family expansion corrections linked errors calibrated_on stacked trends kept report",
    ),
    "gaussian": (Gaussian, "floor ceiling blend alone"),
    "box-cox": (BoxCox, "floor ceiling blend power unit shift share knots means"),
    "poisson": (Poisson, "floor blend alone base factor whole event"),
    "logistic": (Logistic, "multilabel biased links alone cutoffs"),
    "link": (Link, "slopes bias boost"),
    "expansion": (Expansion, "basis targets alpha coef intercept"),
    "basis": (Basis, "features kernel points intercept penalty ramps ramp_variances rows"),
    "ramps": (Ramps, "feature start width"),
    "features": (Features, "source kind fill low high center gain parameter weight mixing scaling"),
    "radial kernel": (kernels.Radial, "name gamma"),
    "linear kernel": (kernels.Linear, ""),
    "polynomial kernel": (kernels.Polynomial, "gamma degree coef0"),
    "precomputed kernel": (kernels.Precomputed, "is_distance"),
    "distance": (kernels.Distance, "metric"),
    "cosine distance": (kernels.Cosine, ""),
    "learned distance": (kernels.Learned, "weights amplitudes"),
    "centered targets": (Centered, "family center"),
    "output distances": (
        OutputDistances,
        "family points weights columns scale solver separate classes",
    ),
    "effects": (Effects, "grid values penalties"),
    "kept": (Kept, "X place rows"),
    "grid": (Grid, "features axes sides"),
    "axis": (Axis, "feature knots levels shares sign"),
    "trend": (Trend, "column first last span relative drift drift_error wander"),
    "level effects": (LevelEffects, "columns keys effects"),
    "leaves": (Leaves, "kernel forest Z coef intercepts nugget"),
    "forest": (Forest, "roots directions thresholds children members edges"),
    "spread": (
        Spread,
        "variance least_variance most_variance ramps coef least ratios levels size count",
    ),
    "variance": (Variance, "basis weights noise"),
    "even errors": (EvenErrors, "errors weights"),
    "history": (History, "sample n_rows optimism equations recalibrate ranges"),
    "ranges": (Ranges, "low high gaps closed n_rows"),
    "sample": (Sample, "X place Y row_weights rows whole groups replicates"),
    "equations": (Equations, "design gram products"),
    "design": (Design, "kept preconditioner"),
}
_NAMES = {cls: name for name, (cls, _) in SCHEMA.items()}
_ROWS = {"basis": "rows", "sample": "X", "kept": "X"}  # places in the file's one table of rows
_SHOWN = ("references_", "cluster_centers_")  # attributes that are the references' rows


def write(name: str, params: dict[str, Any], fitted: Any) -> tuple[dict[str, Any], Any]:
    """Return the file's content, and the function that describes each record in it."""
    state = {key: getattr(fitted, key) for key in STATE}
    bases = [model.basis for model in fitted.models]
    if bases and bases[0].rows is not None:
        state["attributes"] = {k: None if k in _SHOWN else v for k, v in fitted.attributes.items()}
    bases += [m.errors.variance.basis for m in fitted.models if hasattr(m.errors, "variance")]
    tables = [basis.rows for basis in bases if basis.rows is not None]
    tables += [history.sample.X for history in fitted.histories]
    tables += [m.kept.X for m in fitted.models if m.kept and m.kept.X is not None]
    first, same = distinct(rows := np.vstack(tables or [np.zeros((1, 1))]))
    places = dict(
        zip(map(id, tables), np.split(same, np.cumsum([*map(len, tables)])), strict=False)
    )

    def record(value: Any) -> tuple[str, dict[str, Any]] | None:
        value = value.spread if isinstance(value, Residuals) else value
        if (kind := _NAMES.get(type(value))) is None:
            return None
        fields = {key: getattr(value, key) for key in SCHEMA[kind][1].split()}
        if kind in _ROWS and (table := fields[_ROWS[kind]]) is not None:
            fields[_ROWS[kind]] = places[id(table)]
            fields.pop("points", None)
        return kind, fields

    return {"class": name, "params": params, "rows": rows[first], "state": state}, record


def read(decode: Decode) -> dict[str, Any]:
    """Return the estimator's state."""
    table = decode("rows", {})

    def basis(rows: Any, features: Features, **rest: Any) -> Basis:
        if rows is not None:
            rest |= {"rows": table[rows], "points": features(table[rows])}
        return Basis(features, **rest)

    def sample(X: Any, **rest: Any) -> Sample:
        return Sample(table[X], **rest)

    def kept(X: Any, **rest: Any) -> Kept:
        return Kept(None if X is None else table[X], **rest)

    builders = {name: cls for name, (cls, _) in SCHEMA.items()}
    state = decode("state", builders | {"basis": basis, "sample": sample, "kept": kept})
    for name in _SHOWN:
        if state["attributes"].get(name, 0) is None:
            state["attributes"][name] = state["schema"].restore(state["models"][0].basis.rows)
    return state
