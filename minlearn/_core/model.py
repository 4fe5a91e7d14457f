"""A fitted model: plain arrays, and what can be computed from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from .._numerics import Array, linalg, threads
from . import Cached
from .basis import Basis
from .intervals import EvenErrors, Residuals
from .kernels import Expansion, Learned
from .link import Probabilities
from .targets import Targets
from .warp import BoxCox, Readout


class Correction(Protocol):
    """A further stage, fitted to what the stages before it got wrong."""

    def __call__(self, X: Array, Z: Array) -> Array:
        """Return what to add to the scores of the rows X, whose features are Z."""


def encoder(basis: Basis, coef: Array, intercept: Array) -> Expansion:
    """Prepare the map from features to encoded targets; for the MLM, δ = dB, which is Eq. 4."""
    ramps, n_points = basis.ramps, len(basis.points)
    expansion = basis.kernel.expansion(basis.points, coef[:n_points])

    def encode(Z: Array) -> Array:
        values = expansion(Z)
        if len(ramps):
            linalg.matmul(ramps(Z), coef[n_points:], add_to=values)
        values += intercept
        return values

    return encode


@dataclass(frozen=True)
class Model(Cached):
    """All that prediction needs: encoded targets → scores → predictions."""

    basis: Basis
    targets: Targets
    alpha: float
    coef: Array  # (references + ramps, columns); after the targets' may come one of log odds
    intercept: Array  # (columns,)
    readout: Readout | Probabilities  # the second, when it is the probabilities that pick a class
    calibration: Residuals | EvenErrors | Probabilities
    warp: BoxCox | None = None  # with one, there are scores for the target and for its warp
    corrections: tuple[Correction, ...] = ()

    def __post_init__(self) -> None:
        # The compiled loops check no bounds, so the parts of a loaded model must fit together.
        shape = len(self.basis.points) + len(self.basis.ramps), len(self.intercept)
        if self.coef.shape != shape:
            raise ValueError(f"There are {self.coef.shape} coefficients where {shape} are needed.")
        features, points, kernel = self.basis.features, self.basis.points, self.basis.kernel
        if not kernel.precomputed:
            widths = {len(features.source) if features.mixing is None else features.mixing.shape[1]}
            widths |= {kernel.weights.shape[1]} if isinstance(kernel, Learned) else set()
            if widths != {points.shape[1]}:
                raise ValueError("The references do not match the features and their weights.")

    @cached_property
    def _encoder(self) -> Expansion:
        return encoder(self.basis, self.coef, self.intercept)

    def encoded(self, X: Array) -> Array:
        """Predict the encoded targets, without corrections."""
        return self._encoder(self.basis.features(X))[:, : self.targets.width]

    def scores(self, X: Array) -> Array:
        """Return the decoded and corrected values, and then the log odds if those were fitted."""
        with threads.one_blas_thread(len(X) > 256 and isinstance(self.basis.kernel, Learned)):
            Z = self.basis.features(X)
            values, width = self._encoder(Z), self.targets.width
            scores = self.targets.decode(values[:, :width])
            for correction in self.corrections:
                scores += correction(X, Z)
        if values.shape[1] > width:
            scores = np.hstack([scores, values[:, width:]])
        if not np.isfinite(scores).all():
            raise ValueError(
                "A prediction overflowed, because a row of X is astronomically far from the "
                "training rows. Check the units of X."
            )
        return scores

    def predict(self, X: Array) -> Array:
        """Predict the (n, S) targets, or an estimate of each class's one-hot code."""
        return self.readout(self.scores(X))

    def probabilities(self, X: Array) -> Array:
        """Return a classifier's (n, C) probabilities."""
        assert isinstance(self.calibration, Probabilities)
        return self.calibration(self.scores(X))

    @property
    def errors(self) -> Residuals | EvenErrors:
        """A regressor's held-out errors."""
        assert not isinstance(self.calibration, Probabilities)
        if not len(self.calibration.errors):
            raise ValueError(
                "There are no out-of-sample errors to build an interval from, because no row "
                "could be left out. Fit on more distinct rows, or with alpha above 0."
            )
        return self.calibration

    def quantiles(self, X: Array, levels: Array) -> Array:
        """Return a regressor's (n, S, Q) quantiles."""
        assert isinstance(self.readout, Readout)
        return self.errors.quantiles(X, self.predict(X), levels).clip(self.readout.floor[:, None])
