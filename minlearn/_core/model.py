"""A fitted model: plain arrays, and what can be computed from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._numerics import Array
from . import Cached
from .basis import Basis
from .calibration import Calibration
from .kernels import Expansion
from .targets import Targets


@dataclass(frozen=True)
class Model(Cached):
    """All that prediction needs."""

    basis: Basis
    targets: Targets
    alpha: float
    coef: Array  # (K, columns)
    intercept: Array  # (columns,)
    calibration: Calibration

    def __post_init__(self) -> None:
        # The compiled loops check no bounds, so the parts of a loaded model must fit together.
        if self.coef.shape != (shape := (len(self.basis.points), self.targets.width)):
            raise ValueError(f"There are {self.coef.shape} coefficients where {shape} are needed.")

    @cached_property
    def _expansion(self) -> Expansion:
        return self.basis.kernel.expansion(self.basis.points, self.coef)

    def encoded(self, X: Array) -> Array:
        """Predict the encoded targets; for the MLM, the output distances δ = dB of Eq. 4."""
        values = self._expansion(self.basis.features(X))
        values += self.intercept
        return values

    def predict(self, X: Array) -> Array:
        """Predict the (n, S) targets, or the classes' scores."""
        predictions = self.targets.decode(self.encoded(X))
        if not np.isfinite(predictions).all():
            raise ValueError(
                "A prediction overflowed, because a row of X is astronomically far from the "
                "training rows. Check the units of X."
            )
        return predictions
