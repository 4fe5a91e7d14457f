"""What a fitted model can show of itself: its reasons, its effects, its nearest rows, a summary."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._data import arrays, frames
from .._data.data import map_rows
from .._data.lazy import AnyArray
from .._data.parameters import COUNT, check_parameters
from .._inspect import partial_dependence, plots, summary
from .._inspect.importances import importances
from .._inspect.neighbors import nearest
from .._numerics import Array
from .._numerics.memory import check_memory, dense, spans
from .._progress import showing_progress, track
from .base import Estimator, FittedState, TableLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EXPLAINED_ROWS = 256  # between reports of progress
_MOST_MEASURED = 30  # columns of a wide table, whose importances are measured in full
_LEADING = 6  # columns that are plotted unasked


class Explanation(NamedTuple):
    """The reasons for some predictions, as ``explain`` gives them.

    ``shap.Explanation(**explanation._asdict())`` feeds shap's plots.

    Attributes
    ----------
    values : ndarray of shape (n, d), or (n, d, S) for several outputs
        What each column adds to each row's prediction.
    base_values : ndarray of shape (n,) or (n, S)
        The mean prediction for the training rows, to which `values` add.
    data : ndarray of shape (n, d)
        The rows that are explained.
    feature_names : list of str

    Examples
    --------
    >>> from minlearn import MLMRegressor
    >>> MLMRegressor().fit([[0], [1], [2]], [0, 2, 4]).explain([[1]]).feature_names
    ['x0']
    """

    values: Array
    base_values: Array
    data: Array
    feature_names: list[str]


class Effect(NamedTuple):
    """How the mean prediction depends on one column, as ``effect`` gives it.

    Attributes
    ----------
    values : ndarray of shape (m,)
        Numbers, dates or levels. If the column had missing values, the last is NaN, NaT or None.
    response : ndarray of shape (m,), or (m, S) for several outputs

    Examples
    --------
    >>> from minlearn import MLMRegressor
    >>> MLMRegressor().fit([[0], [1], [2]], [0, 2, 4]).effect(0).values
    array([0, 1, 2])
    """

    values: Array
    response: Array


class InspectionMixin(Estimator):
    """The methods that show what a supervised model has learned."""

    def _with_columns(self, method: str, error: type[Exception] = ValueError) -> FittedState:
        """Return the fitted state, unless its input has no columns to speak of."""
        if self._state.precomputed:
            raise error(
                f"{method} needs X's columns, but this model's input is precomputed. Fit on the "
                "features instead."
            )
        return self._state

    def _outputs(self, values: Array) -> Array:
        """Drop the last axis if there is one target, or there are two classes."""
        return values[..., 0] if values.shape[-1] == 1 else values

    def explain(self, X: TableLike) -> Explanation:
        """Share each prediction among the columns, by Shapley values against the training rows.

        A column's value is the mean change in the response when it takes the row's own value, over
        all orders of the columns and all training rows from which to start::

            φⱼ(x) = E[f(x on S and j, b elsewhere) − f(x on S, b elsewhere)]

        The response f is the prediction in y's units; for two classes, the log odds of
        ``classes_[1]``; for more, the log of each probability. The mean is estimated from a fixed
        few dozen orders, so a row's values are the same in any batch, and add up exactly. A row
        costs O(Kd) for a learned distance, as do a few dozen predictions.

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        Explanation

        Examples
        --------
        >>> import numpy as np
        >>> from minlearn import MLMRegressor, datasets
        >>> X, y = datasets.make_smoothed_parity(300)
        >>> model = MLMRegressor().fit(X, y)
        >>> reasons = model.explain(X[:5])
        >>> np.allclose(reasons.base_values + reasons.values.sum(axis=1), model.predict(X[:5]))
        True
        """
        state = self._with_columns("explain")
        schema = state.schema
        X = frames.as_table(arrays.in_memory(X, "explain"), schema.names)
        matrix = self._check_for_drift(X)
        base = np.hstack([each.base for each in state.explainers])
        shape = matrix.shape[0], schema.n_columns, len(base)
        size = math.prod(shape) + math.prod(matrix.shape)
        check_memory(size, "Explaining these rows", "Pass fewer at a time.")
        matrix = dense(matrix)
        values = np.empty(shape)
        with showing_progress(self.verbose):
            for rows in track(spans(len(values), _EXPLAINED_ROWS), "Explaining"):
                values[rows] = np.dstack([each(matrix[rows]) for each in state.explainers])
        base = self._outputs(np.tile(base, (len(values), 1)))
        return Explanation(self._outputs(values), base, schema.shown(X, matrix), schema.titles)

    def effect(self, column: str | int) -> Effect:
        """Return the partial dependence on a column: E f(x with that column set to each value).

        The mean is over a few hundred training rows, and f is as in `explain`. The values are a
        category's levels, or values that the column took, evenly spaced among its rows. Times with
        a zone come in UTC, and durations in seconds. It costs up to 40,000 predictions.

        Parameters
        ----------
        column : str or int
            A name or a position.

        Returns
        -------
        Effect

        Examples
        --------
        >>> from minlearn import MLMRegressor
        >>> rows = [{"size": size, "town": town} for size in range(30) for town in "ab"]
        >>> prices = [2 * row["size"] + 10 * (row["town"] == "b") for row in rows]
        >>> towns, mean_prices = MLMRegressor().fit(rows, prices).effect("town")
        >>> towns.tolist(), mean_prices.round().tolist()
        (['a', 'b'], [29.0, 39.0])
        """
        return self._effect(self._with_columns("effect").schema.position(column, "column"))

    def _effect(self, column: int) -> Effect:
        state = self._state
        grid = partial_dependence.grid(state.schema, state.models[0].training, column)
        responses = [partial_dependence.mean_responses(each, column, grid) for each in state.models]
        return Effect(state.schema.typed(column, grid), self._outputs(np.hstack(responses)))

    def kneighbors(self, X: TableLike, n_neighbors: int = 5) -> tuple[AnyArray, AnyArray]:
        """Find the training rows that are most like each row, by the model's own distance.

        The search is over the rows that the model keeps: all of them for a default MLM, and
        otherwise the references. With a distance for each target, it is by the first. A row costs
        O(d) for each row kept.

        Parameters
        ----------
        X : array-like of shape (n, d)
        n_neighbors : int, default=5

        Returns
        -------
        distances : ndarray of shape (n, n_neighbors)
            Nearest first.
        indices : ndarray of shape (n, n_neighbors)
            Positions in the X that was given to `fit`.

        Examples
        --------
        >>> from minlearn import MLMRegressor
        >>> MLMRegressor().fit([[0], [10], [20]], [1, 2, 3]).kneighbors([[18]], 2)[1]
        array([[2, 1]])
        """
        check_parameters({"n_neighbors": n_neighbors}, {"n_neighbors": COUNT})
        index = self._state.models[0].training.neighbors
        if self._state.precomputed and not index.basis.kernel.is_distance:
            raise ValueError(
                "kneighbors needs a distance, and a precomputed kernel has none. Fit again, on the "
                "features."
            )
        n_kept = len(np.unique(index.positions))
        if not n_kept:
            raise ValueError(
                "kneighbors needs training rows, and this model holds none: it is compact, or was "
                "saved without them. Ask the full model, or save that with training_rows=True."
            )
        if n_neighbors > n_kept:
            raise ValueError(
                f"n_neighbors is {n_neighbors}, but the model knows the positions of only {n_kept} "
                "training rows. Ask for fewer, fit it again with more references, or save it "
                "with training_rows=True."
            )
        found = map_rows(partial(nearest, index, n_neighbors), self._check_for_drift(X))
        return found[:, 0], found[:, 1].astype(np.intp)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the variation in the model's predictions.

        It is the mean squared change when that column alone is taken from another row. The shares
        sum to 1. They are computed when asked for, on a few hundred training rows.
        """
        return self._importances(_MOST_MEASURED)

    def _importances(self, most: int) -> Array:
        state = self._with_columns("feature_importances_", AttributeError)
        return np.mean([importances(m, state.schema.owners, most) for m in state.models], axis=0)

    def summary(self) -> str:
        """Say how the columns were read, what was fitted, how well, and which columns lead.

        A notebook shows the same for a fitted model. It costs under 10,000 predictions.

        Returns
        -------
        str

        Examples
        --------
        >>> from minlearn import MLMRegressor, datasets
        >>> print(MLMRegressor().fit(*datasets.make_smoothed_parity(300)).summary()[:14])
        MLMRegressor()
        """
        return summary.as_text(repr(self), self._facts())

    def _facts(self) -> list[tuple[str, str]]:
        state = self._state
        leading = None if state.precomputed else self._importances(summary.LEADING)
        return summary.facts(state.schema, state.attributes.get("classes_"), state.models, leading)

    def _repr_html_(self) -> str:
        return summary.as_html(repr(self), self._facts() if self.__sklearn_is_fitted__() else [])


def plot_effects(
    model: InspectionMixin, columns: Sequence[str | int] | str | int | None = None
) -> "Figure":
    """Draw a panel for each column's ``effect``, all on one scale.

    Numbers and dates get a line, and levels get dots. A missing value is a dashed line, or a
    level of its own. This needs matplotlib, and costs one ``effect`` for each column.

    Parameters
    ----------
    model : estimator
        Any fitted regressor or classifier of minlearn.
    columns : list of names or positions, optional
        By default, the six with the greatest ``feature_importances_``.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from minlearn import MLMRegressor, datasets, plot_effects
    >>> model = MLMRegressor().fit(*datasets.make_smoothed_parity(300))
    >>> len(plot_effects(model, [0, 1]).axes)
    2
    """
    if not isinstance(model, InspectionMixin):
        raise TypeError(
            f"plot_effects takes a regressor or classifier of minlearn, not a "
            f"{type(model).__name__}. Of a pipeline, pass the last step."
        )
    state = model._with_columns("plot_effects")
    schema = state.schema
    if columns is None:
        order = np.argsort(-model.feature_importances_, kind="stable")
        plottable = ~np.isin(schema.kinds[order], ("text", "ignored", "empty"))
        index = order[plottable][:_LEADING].tolist()
    else:
        index = [schema.position(c, "columns") for c in np.atleast_1d(np.array(columns, object))]
    if not index:
        raise ValueError("There is no column to plot. Name numbers, dates or categories.")
    panels = [
        (schema.titles[j], schema.kinds[j] in ("number", "date"), model._effect(j)) for j in index
    ]
    classes = state.attributes.get("classes_")
    outputs = range(math.prod(state.target_shape))
    if classes is None:
        return plots.draw(panels, "mean prediction", [f"target {j}" for j in outputs])
    if state.target_shape:
        return plots.draw(panels, "log odds", [f"label {j}" for j in outputs])
    if len(classes) == 2:
        return plots.draw(panels, f"log odds of {classes[1]}", [])
    return plots.draw(panels, "log probability", list(classes))
