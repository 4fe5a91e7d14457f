"""New rows that are unlike the training rows, in a column that the model uses.

A cell of which the training rows say nothing widens its row's interval, by as much as its column
moves the prediction. When such cells are a good share of a batch, there is a warning as well.
"""

from dataclasses import dataclass, field

import numpy as np

from .._core.importances import swap_energy
from .._core.model import Model
from .._core.ranges import Ranges
from .._inputs.schema import Schema
from .._numerics import Array
from .._numerics.memory import dense
from .._warnings import warn

_GOOD_SHARE = 0.2  # of a batch
_MATTERS = 0.04  # a column's energy over the predictions' variance: twice its share of that
_CHECKED_CELLS = 2**18  # of a larger batch, evenly spaced rows stand for all


@dataclass(frozen=True)
class Watch:
    """Compares new rows with the `ranges`. A column's effect is measured when first needed."""

    ranges: Ranges
    schema: Schema
    models: tuple[Model, ...]
    rows: Array  # some of the training rows
    _energies: dict[int, Array] = field(default_factory=dict)

    def _energy(self, column: int) -> Array:
        """Return each output's mean squared change when the column is swapped, and its variance."""
        if column not in self._energies:
            guesses = [(model, model.predict(self.rows)) for model in self.models]
            found = [[swap_energy(m, self.rows, y, column), y.var(axis=0)] for m, y in guesses]
            self._energies[column] = np.hstack(found)
        return self._energies[column]

    def doubt(self, X: Array) -> Array:
        """Return the (n, S) variance that unknown cells add to the predictions, or one of 0."""
        unknown, total = self.ranges.unknown(X), np.zeros((len(X), 1))
        for column in np.flatnonzero(unknown.any(axis=0)).tolist():
            total = total + unknown[:, [column]] * self._energy(column)[0]
        return total

    def check(self, X: Array) -> None:
        """Warn of the first column in which a batch is unlike the training rows."""
        n_rows, n_columns = X.shape
        X = dense(X[:: n_rows * n_columns // _CHECKED_CELLS + 1])
        odd = self.ranges.unknown(X)
        if len(X) >= 8:
            outside = self.ranges.outside(X)
            by_chance = len(X) * 12 / self.ranges.n_rows + 4
            odd |= outside & (np.count_nonzero(outside, axis=0) > by_chance)
        if not odd.any():
            return
        for column in np.flatnonzero(odd.mean(axis=0) >= _GOOD_SHARE).tolist():
            energy, variance = self._energy(column)
            if np.any(energy > _MATTERS * variance):
                return warn(self._message(column, X[odd[:, column], column][0]))

    def _message(self, column: int, value: float) -> str:
        low, high = self.ranges.low[column], self.ranges.high[column]
        if np.isnan(value):
            found, remedy = "gaps, but had none at fit", "Fill them in"
        elif self.ranges.closed[column]:
            found, remedy = "levels that it did not have at fit", "Check their spelling"
        else:
            found = f"values such as {value:g}, but ran from {low:g} to {high:g} at fit"
            remedy = "Check its units"
        return (
            f"X's {self.schema.label(column)} has {found}, so those rows' predictions are guesses. "
            f"{remedy}, or fit on rows like them."
        )
