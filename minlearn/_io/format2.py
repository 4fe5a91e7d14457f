"""Format 2, which `save` writes: the records that a file may hold, and the keys of each.

Nothing else of an object is written, so the classes are free to change around these keys. To
change the keys, freeze this reader as `format1` is frozen, and add a format.
"""

from typing import Any

from .._core import kernels
from .._core.basis import Basis
from .._core.corrections import Leaves, LevelEffects
from .._core.features import Features
from .._core.intervals import EvenErrors, Residuals
from .._core.link import Link, Probabilities
from .._core.model import Model
from .._core.ramps import Ramps
from .._core.sample import Sample
from .._core.targets import Centered, OutputDistances
from .._core.variance import Variance
from .._core.warp import BoxCox, Readout
from .._fitting.streaming import History
from .._inputs.schema import Schema
from .._numerics.forest import Forest
from .._solvers.reduced import Design, Equations
from .archive import Decode

VERSION = 2
STATE = ("attributes", "schema", "target_shape", "models", "histories")
SCHEMA: dict[str, tuple[type, str]] = {
    "schema": (Schema, "kinds levels names"),
    "model": (Model, "basis targets alpha coef intercept readout calibration warp corrections"),
    "basis": (Basis, "features kernel points intercept penalty ramps ramp_variances"),
    "ramps": (Ramps, "feature start width"),
    "features": (Features, "source kind fill low high center gain parameter weight mixing scaling"),
    "radial kernel": (kernels.Radial, "name gamma"),
    "linear kernel": (kernels.Linear, ""),
    "polynomial kernel": (kernels.Polynomial, "gamma degree coef0"),
    "precomputed kernel": (kernels.Precomputed, "is_distance"),
    "distance": (kernels.Distance, "metric"),
    "cosine distance": (kernels.Cosine, ""),
    "learned distance": (kernels.Learned, "weights amplitudes"),
    "centered targets": (Centered, "center"),
    "output distances": (OutputDistances, "points weights columns scale solver separate classes"),
    "box-cox warp": (BoxCox, "power unit shift"),
    "readout": (Readout, "floor share knots means"),
    "level effects": (LevelEffects, "columns keys effects"),
    "leaves": (Leaves, "kernel forest Z coef intercepts nugget"),
    "forest": (Forest, "roots directions thresholds children members edges"),
    "probabilities": (Probabilities, "links multilabel"),
    "link": (Link, "slopes bias boost"),
    "residuals": (Residuals, "Z predictions errors weights groups variance support_groups"),
    "variance": (Variance, "features kernel support weights noise"),
    "even errors": (EvenErrors, "errors weights"),
    "history": (History, "sample n_rows optimism equations biased_link recalibrate"),
    "sample": (Sample, "X place Y row_weights rows whole groups replicates"),
    "equations": (Equations, "design gram products"),
    "design": (Design, "kept preconditioner"),
}


def record(value: Any) -> tuple[str, dict[str, Any]] | None:
    """Return an object's name and fields in the schema, or None if it has no place there."""
    for name, (cls, keys) in SCHEMA.items():
        if type(value) is cls:
            return name, {key: getattr(value, key) for key in keys.split()}
    return None


def read(decode: Decode) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Return the estimator's name, its parameters and its state."""
    content = decode({name: cls for name, (cls, _) in SCHEMA.items()})
    return content["class"], content["params"], content["state"]
