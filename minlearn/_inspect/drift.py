"""The one check for drift: new rows, or a batch, that are unlike the training rows.

A cell of which the training rows say nothing widens its row's interval, by as much as its column
moves the prediction. When such cells are a good part of the rows, there is a warning as well.
"""

from dataclasses import dataclass, field

import numpy as np

from .._data import limits
from .._data.data import Data
from .._data.lazy import AnyArray
from .._data.schema import Schema
from .._model.model import Model
from .._numerics import Array
from .._numerics.memory import dense, scattered
from .._warnings import warn
from .importances import swap_changes

_UNLIKE = 0.2  # of the rows; a shuffled stream brings far fewer that are new in kind
_MATTERS = 0.04  # a column's mean squared change over the predictions' variance
_CHECKED_CELLS = 2**18  # of more, scattered rows stand for all


@dataclass(frozen=True)
class DriftCheck:
    """Compares rows with the training ranges. A column's effect is measured when first needed."""

    schema: Schema
    models: tuple[Model, ...]
    _effects: dict[int, Array] = field(default_factory=dict)

    def _effect(self, column: int) -> Array:
        """Return each output's mean squared change when the column is swapped, and its variance."""
        if column not in self._effects:
            X = self.models[0].training.background.X[-limits.INSPECTION_ROWS :]
            pairs = [(model, model.predict(X)) for model in self.models]
            found = [[swap_changes(model, X, y, column), y.var(axis=0)] for model, y in pairs]
            self._effects[column] = np.hstack(found)
        return self._effects[column]

    def effects(self) -> Array:
        """Return the (columns, outputs) variances that an unknown cell adds."""
        used = np.hstack([model.columns for model in self.models])
        size = len(self._effect(0)[0])
        columns = range(len(self.schema.kinds))
        return np.array([self._effect(j)[0] if j in used else np.zeros(size) for j in columns])

    def extra_variances(self, X: Array) -> list[Array]:
        """Return, for each model, the variance that unknown cells add to its predictions."""
        total = np.zeros((len(X), 1))
        if not self.models[0].basis.kernel.precomputed:
            unknown = self.models[0].training.ranges.unknown(X, self.schema.kinds != "date")
            for column in np.flatnonzero(unknown.any(axis=0)).tolist():
                total = total + unknown[:, [column]] * self._effect(column)[0]
        count = len(self.models)
        return np.array_split(total, count, axis=1) if total.shape[1] > 1 else [total] * count

    def _drifted(self, X: Array, ranged: Array) -> dict[int, str]:
        """Say what is new in each column where many rows are unlike the training rows."""
        ranges = self.models[0].training.ranges
        by_chance = max(len(X) * 12 / ranges.n_rows + 4, 7)
        outside = ranged & ranges.outside(X)
        outside &= ranges.constant | (outside.sum(axis=0) > by_chance)
        unlike = ranges.unknown(X, ranged) | outside
        found = {}
        for column in np.flatnonzero(unlike.sum(axis=0) >= _UNLIKE * len(X)).tolist():
            value = X[unlike[:, column].argmax(), column]
            if np.isnan(value):
                what = "has missing values, but had none at fit"
            elif ranges.closed[column]:
                what = "has levels that it did not have at fit"
            elif ranges.constant[column]:
                what = "was constant at fit"
            else:
                values = np.array([value, ranges.low[column], ranges.high[column]])
                is_date = self.schema.kinds[column] == "date"
                dates = self.schema.typed(column, values)
                value, low, high = dates if is_date else map("{:g}".format, values)
                what = f"has values such as {value}, but ran from {low} to {high} at fit"
            found[column] = f"X's {self.schema.label(column)} {what}"
        return found

    def check_rows(self, X: AnyArray) -> None:
        """Warn of the first such column that matters to the predictions. Dates may run on."""
        X = dense(X[scattered(X.shape[0], _CHECKED_CELLS // X.shape[1] + 1)])
        for column, what in self._drifted(X, self.schema.kinds != "date").items():
            change, variance = self._effect(column)
            if np.any(change > _MATTERS * variance):
                return warn(
                    f"{what}, so those rows' predictions are guesses. Check its cells, their "
                    "spelling and their units, or fit on rows like them."
                )

    def check_batch(self, data: Data, classes: Array | None) -> None:
        """Warn of what a batch holds that the model, as the first batch fixed it, cannot learn."""
        X, Y, _ = data.some(_CHECKED_CELLS // data.X.shape[1] + 1).read()
        found = list(self._drifted(X, self.schema.kinds != "ignored").values())[:3]
        if classes is not None and data.n_classes:
            new = ~self.models[0].training.background.Y.any(axis=0) & (Y.mean(axis=0) > _UNLIKE)
            found += [f"The class {c!r} was not in the first batch" for c in classes[new].tolist()]
        if found:
            warn(
                f"{'. '.join(found)}. The first batch fixed the references and the scaling, so the "
                "model cannot learn this well. Start again from a large, shuffled batch, or use "
                "fit."
            )
