"""Beyond a date's training range the terms go flat, and its `Trend` takes over."""

from dataclasses import dataclass

import numpy as np

from .._numerics import Array


@dataclass(frozen=True)
class Trend:
    """A drift and a random walk, in steps of `span` seconds from the nearer end of the data."""

    column: int
    first: float
    last: float
    span: float
    relative: bool  # whether the drift is a share of the prediction, or is added to it
    drift: Array  # (S,) for each step
    drift_error: Array  # (S,) its standard error, in y's units
    wander: Array  # (S,) the walk's standard deviation after one step

    def _steps(self, X: Array) -> Array:
        times = X[:, [self.column]]
        return np.nan_to_num(times - times.clip(self.first, self.last)) / self.span

    def __call__(self, X: Array, values: Array, direction: int = 1) -> Array:
        """Carry (n, S) values on to the rows' dates; or back, with a `direction` of −1."""
        change = self._steps(X) * self.drift
        if not self.relative:
            return values + direction * change
        # A rise goes on in a straight line, and a fall levels off above 0.
        return values * np.where(change > 0, 1 + change, np.exp(change.clip(-50, 0))) ** direction

    def doubt(self, X: Array) -> Array:
        """Return the (n, S) variance that the horizon adds."""
        steps = np.abs(self._steps(X))
        return steps * self.wander**2 + (steps * self.drift_error) ** 2
