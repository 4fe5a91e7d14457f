"""The reader of format 1, which release 0.1.0 wrote. The keys read here are frozen.

Its records are read as plain fields, and built into today's types.
"""

from dataclasses import dataclass, replace
from itertools import zip_longest
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._core import kernels
from .._core.basis import Basis
from .._core.families import Family, Gaussian, Logistic
from .._core.features import ASINH, UNCHANGED, Features
from .._core.link import Link
from .._core.model import Model
from .._core.sample import Sample
from .._core.targets import Centered, OutputDistances, Targets
from .._core.terms import Expansion
from .._fitting.streaming import History
from .._inputs.schema import Schema
from .._numerics import Array
from .._solvers.reduced import Design, Equations
from .archive import Decode

_RECORDS = "Anchors Basis Calibration Centered Columns History Kernel Model Sample Scaler Sums"
_METRICS = ("euclidean", "manhattan", "chebyshev", "cosine", "precomputed_distance")


@dataclass(frozen=True)
class EvenErrors:
    """One width everywhere: the error bars of this format."""

    errors: Array  # (n, S) absolute
    weights: Array  # (n,)

    @property
    def count(self) -> float:
        """The number of errors."""
        return len(self.errors)

    def quantiles(self, X: Array, predictions: Array, levels: Array, doubt: Array) -> Array:
        """Return the prediction ± the error at the conformal rank, ⌈cover × (n + 1)⌉ of n."""
        n, order = len(self.errors), self.errors.argsort(axis=0)
        covered = np.cumsum(self.weights[order], axis=0) / self.weights.sum()
        wanted = np.abs(2 * levels - 1) * (n + 1) / n - 1e-12
        ranks = np.sum(covered[:, :, None] < wanted, axis=0).clip(max=n - 1)
        half = np.take_along_axis(np.sort(self.errors, axis=0).T, ranks, axis=1)
        return predictions[:, :, None] + np.sign(levels - 0.5) * half

    def deviations(self, X: Array, predictions: Array, doubt: Array) -> Array:
        """Return the root mean squared error, for every row."""
        return np.zeros_like(predictions) + np.sqrt(np.average(self.errors**2, 0, self.weights))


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


def targets(old: Any, family: Family) -> Targets:
    """Build the encoding of the targets, as this format and the next have it."""
    if hasattr(old, "center"):
        return Centered(family, old.center)
    keys = "points", "weights", "columns", "scale", "solver", "separate", "classes"
    return OutputDistances(family, *(getattr(old, key) for key in keys))


def _model(old: Any, past: Any, multilabel: bool) -> Model:
    features = _features(old.basis.scaler, past.sample.X) if past else UNCHANGED
    kernel, known = _kernel(old.basis.kernel), old.calibration
    basis = Basis(features, kernel, old.basis.points, old.basis.intercept, old.basis.penalty)
    n_classes = 2 if multilabel else known.errors.shape[1]
    links = tuple(Link.tempered(slope, n_classes) for slope in known.sharpness)
    family = Logistic(multilabel, False, links) if links else Gaussian()
    expansion = Expansion(basis, targets(old.coder, family), old.alpha, old.coef, old.intercept)
    errors = EvenErrors(known.errors, known.weights) if len(known.errors) and not links else None
    return Model(family, expansion, errors=errors)


def _history(model: Model, old: Any) -> History:
    rows, sums = old.sample, None
    sample = Sample(rows.X, rows.twin, rows.Y, rows.row_weights, rows.rows, rows.whole)
    if old.sums is not None:
        design = Design(old.columns.kept, old.columns.preconditioner)
        sums = Equations(design, old.sums.gram, old.sums.products)
        sums = sums.from_knots(model.expansion.targets)
    return History(sample, old.n_rows, old.optimism, sums)


def read(decode: Decode) -> dict[str, Any]:
    """Return the estimator's state."""
    attributes = decode("fitted", dict.fromkeys(_RECORDS.split(), SimpleNamespace))
    pasts, shape = attributes.pop("_histories", ()), attributes.pop("_target_shape", ())
    pairs = zip_longest(attributes.pop("_models", ()), pasts)
    models = tuple(_model(old, past, bool(shape)) for old, past in pairs)
    names = tuple(attributes.get("feature_names_in_", ()))
    return {
        "attributes": attributes,
        "schema": Schema.of_numbers(attributes["n_features_in_"], names),
        "target_shape": shape,
        "models": models,
        "histories": tuple(map(_history, models, pasts)),
    }
