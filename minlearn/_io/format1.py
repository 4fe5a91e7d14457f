"""The reader of format 1, which release 0.1.0 wrote. The keys read here are frozen.

Its records are read as plain fields, and built into today's types.
"""

from dataclasses import replace
from itertools import zip_longest
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._core import kernels
from .._core.basis import Basis
from .._core.features import ASINH, UNCHANGED, Features
from .._core.intervals import EvenErrors
from .._core.link import Link, Probabilities
from .._core.model import Model
from .._core.sample import Sample
from .._core.targets import Centered, OutputDistances, Targets
from .._core.warp import Readout
from .._fitting.streaming import History
from .._inputs.schema import Schema
from .._numerics import Array
from .._solvers.reduced import Design, Equations
from .archive import Decode

_RECORDS = "Anchors Basis Calibration Centered Columns History Kernel Model Sample Scaler Sums"
_METRICS = ("euclidean", "manhattan", "chebyshev", "cosine", "precomputed_distance")


def _kernel(old: Any) -> kernels.Kernel:
    if old.name in _METRICS:
        return kernels.for_metric(old.name.removesuffix("_distance"))
    return kernels.named(old.name, old.gamma, old.degree, old.coef0)


def _features(old: Any, rows: Array) -> Features:
    columns, fill = np.arange(rows.shape[1]), np.median(rows, axis=0)
    if old.center is None:
        return Features.of(columns, fill=fill)
    features = Features.of(columns, fill=fill, center=old.center, gain=old.gains)
    if old.bent is not None:
        at, gain = old.bent, old.gains[old.bent] * old.steepness
        steps = {"center": old.center[at], "gain": gain, "parameter": old.origins * old.steepness}
        features += Features.of(at, ASINH, fill=fill[at], **steps)
    weight = features.weight if old.weights is None else old.weights
    return replace(features, weight=weight, mixing=old.mixing, scaling=old.kind)


def _targets(old: Any) -> Targets:
    if hasattr(old, "center"):
        return Centered(old.center)
    return OutputDistances(
        old.points, old.weights, old.columns, old.scale, old.solver, old.separate, old.classes
    )


def _model(old: Any, history: History | None, multilabel: bool) -> Model:
    features = _features(old.basis.scaler, history.sample.X) if history else UNCHANGED
    kernel = _kernel(old.basis.kernel)
    basis = Basis(features, kernel, old.basis.points, old.basis.intercept, old.basis.penalty)
    known = old.calibration
    width = known.errors.shape[1]
    links = tuple(Link.tempered(t, 2 if multilabel else width) for t in known.sharpness)
    errors = EvenErrors(known.errors, known.weights)
    calibration = Probabilities(links, multilabel) if links else errors
    targets, readout = _targets(old.coder), Readout(np.full(width, -np.inf))
    return Model(basis, targets, old.alpha, old.coef, old.intercept, readout, calibration)


def _history(old: Any) -> History:
    rows, equations = old.sample, None
    sample = Sample(rows.X, rows.twin, rows.Y, rows.row_weights, rows.rows, rows.whole)
    if old.sums is not None:
        design = Design(old.columns.kept, old.columns.preconditioner)
        equations = Equations(design, old.sums.gram, old.sums.products)
    return History(sample, old.n_rows, old.optimism, equations)


def read(decode: Decode) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Return the estimator's name, its parameters and its state."""
    content = decode(dict.fromkeys(_RECORDS.split(), SimpleNamespace))
    attributes = content["fitted"]
    histories = tuple(map(_history, attributes.pop("_histories", ())))
    old = zip_longest(attributes.pop("_models", ()), histories)
    shape, names = attributes.pop("_target_shape", ()), attributes.get("feature_names_in_", ())
    state = {
        "schema": Schema.of_numbers(attributes["n_features_in_"], tuple(names)),
        "target_shape": shape,
        "models": tuple(_model(model, history, bool(shape)) for model, history in old),
        "histories": histories,
        "attributes": attributes,
    }
    return content["class"], content["params"], state
