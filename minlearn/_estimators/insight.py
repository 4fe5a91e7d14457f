"""What a fitted model can show of itself: its reasons, its effects, its nearest rows, a summary."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._core import limits
from .._core.data import map_rows
from .._core.importances import importances
from .._core.kernels import EUCLIDEAN, Distance
from .._core.sample import Kept
from .._core.shapley import representatives
from .._core.terms import Leaves
from .._inputs import arrays, frames
from .._inputs.parameters import COUNT, check_parameters
from .._numerics import Array
from .._numerics.distances import ABSOLUTES
from .._numerics.memory import blocks, dense, require, spans
from .._numerics.neighbors import least
from .._progress import showing_progress, track
from . import summaries
from .base import Estimator, Fitted

_EXPLAINED_ROWS = 256  # between reports of progress
_GRID = {"number": 100, "ordered": 1000, "category": 1000, "code": 1000, "date": 200}  # at most
_GRID_WORK = 40_000  # predictions for one effect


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
        Numbers, dates or levels. If the column had gaps, the last is one: NaN, NaT or None.
    response : ndarray of shape (m,), or (m, S) for several outputs

    Examples
    --------
    >>> from minlearn import MLMRegressor
    >>> MLMRegressor().fit([[0], [1], [2]], [0, 2, 4]).effect(0).values
    array([0, 1, 2])
    """

    values: Array
    response: Array


class Insight(Estimator):
    """The methods that show what a supervised model has learned."""

    def _with_rows(self, method: str) -> Fitted:
        """Return the fitted state, which must include some training rows."""
        self._check_fitted()
        if not self._fitted.histories:
            raise ValueError(
                f"{method} needs X's columns, but this model's input is precomputed. Fit on the "
                "features instead."
            )
        return self._fitted

    def _outputs(self, values: Array) -> Array:
        """Drop the last axis if there is one target, or there are two classes."""
        return values[..., 0] if values.shape[-1] == 1 else values

    def explain(self, X: Any) -> Explanation:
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
        fitted = self._with_rows("explain")
        X = frames.as_table(arrays.in_memory(X, "explain"), fitted.schema.names)
        matrix, schema = self._watched(X), fitted.schema
        base = np.hstack([each.base for each in fitted._shapley])
        shape = matrix.shape[0], schema.n_columns, len(base)
        size = np.prod(shape, dtype=float) + np.prod(matrix.shape, dtype=float)
        require(size, "Explaining these rows", "Pass fewer at a time.")
        values = np.empty(shape)
        with showing_progress(self.verbose):
            for rows in track(spans(len(values), _EXPLAINED_ROWS), "Explaining"):
                values[rows] = np.dstack([each(dense(matrix[rows])) for each in fitted._shapley])
        base, data = np.tile(base, (len(values), 1)), schema.shown(X, dense(matrix))
        return Explanation(self._outputs(values), self._outputs(base), data, schema.titles)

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
        fitted = self._with_rows("effect")
        grid = _grid(fitted, column := fitted.schema.position(column, "column"))
        responses, is_column = [], np.arange(len(fitted.schema.kinds)) == column
        for model, past in zip(fitted.models, fitted.histories, strict=True):
            count = min(len(past.sample.rows), limits.IMPORTANCE_ROWS, _GRID_WORK // len(grid))
            (X,) = representatives(model, past.sample, count)
            responses.append([model.response(np.where(is_column, v, X)).mean(axis=0) for v in grid])
        return Effect(fitted.schema.typed(column, grid), self._outputs(np.hstack(responses)))

    def kneighbors(self, X: Any, n_neighbors: int = 5) -> tuple[Any, Any]:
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
        self._check_fitted()
        model, histories = self._fitted.models[0], self._fitted.histories
        basis, kept = model.basis, model.kept
        if kept is None and histories and histories[0].sample.whole:
            kept = Kept.of(histories[0].sample)
        if kept is None or (basis.kernel.precomputed and not basis.kernel.is_distance):
            raise ValueError(
                "kneighbors needs a distance and the rows' positions. A precomputed kernel has no "
                "distance, and an older file may lack the positions. Fit again, on the features."
            )
        if n_neighbors > len(kept.rows):
            raise ValueError(
                f"n_neighbors is {n_neighbors}, but the model keeps only {len(kept.rows)} training "
                "rows. Ask for fewer."
            )
        points = next((t.Z for t in model.corrections if isinstance(t, Leaves)), basis.points)
        points = points if kept.X is None else map_rows(basis.features, kept.X)
        found = map_rows(partial(_nearest, kept, basis, points, n_neighbors), self._watched(X))
        return found[:, 0], found[:, 1].astype(np.intp)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the variation in the model's predictions.

        It is the mean squared change when that column alone is taken from another row; for a
        fixed kernel on numbers, the mean squared slope per standard deviation.

        The shares sum to 1. They are computed when asked for, on a few hundred training rows.
        """
        self._check_fitted()
        if not self._fitted.histories:
            raise AttributeError("feature_importances_ needs features, not precomputed input.")
        pairs = zip(self._fitted.models, self._fitted.histories, strict=True)
        owners = self._fitted.schema.owners
        return np.mean([importances(model, past.sample, owners) for model, past in pairs], axis=0)

    def summary(self) -> str:
        """Say how the columns were read, what was fitted, how well, and which columns lead.

        A notebook shows the same for a fitted model. It costs what `feature_importances_` does.

        Returns
        -------
        str

        Examples
        --------
        >>> from minlearn import MLMRegressor, datasets
        >>> print(MLMRegressor().fit(*datasets.make_smoothed_parity(300)).summary()[:14])
        MLMRegressor()
        """
        return summaries.as_text(repr(self), self._facts())

    def _facts(self) -> list[tuple[str, str]]:
        self._check_fitted()
        importances = self.feature_importances_ if self._fitted.histories else None
        return summaries.facts(self._fitted, importances)

    def _repr_html_(self) -> str:
        return summaries.as_html(repr(self), self._facts() if self.__sklearn_is_fitted__() else [])


def _nearest(kept: Kept, basis: Any, points: Array, count: int, X: Array) -> Array:
    """Return the (n, 2, count) distances and positions. A kernel's distance is its norm."""
    norm = Distance("manhattan") if basis.kernel.norm == ABSOLUTES else EUCLIDEAN
    kernel, Z = basis.kernel if basis.kernel.is_distance else norm, basis.features(X)
    order, found = np.argsort(kept.rows, kind="stable"), np.empty((len(Z), 2, count))
    place, rows = kept.place[order], kept.rows[order]  # so that ties go to the earliest row
    for part in blocks(len(Z), len(rows)):
        D = np.abs(kernel.matrix(Z[part], points)).take(place, axis=1)
        near, found[part, 0] = least(D, count)
        found[part, 1] = rows[near]
    return found


def _grid(fitted: Fitted, column: int) -> Array:
    """Return the values at which to show a column's effect, with a gap last if it had any."""
    schema, past = fitted.schema, fitted.histories[0]
    if (kind := schema.kinds[column]) not in _GRID:
        raise ValueError(
            f"X's {schema.label(column)} is free text, empty or left out, so it has no values to "
            "show an effect at. Use explain."
        )
    values = past.sample.X[past.sample.place, column]
    gaps = past.ranges.gaps[column] if past.ranges else np.isnan(values).any()
    values = values[~np.isnan(values)]
    if past.ranges and kind == "number":
        ends = np.array([past.ranges.low[column], past.ranges.high[column]])
        values = np.r_[values, ends[np.isfinite(ends)]]
    if 0 < (n_levels := len(schema.levels.get(column, ()))) <= _GRID[kind]:
        values = np.arange(n_levels)
    if len(grid := np.unique(values)) > _GRID[kind]:
        grid = np.unique(np.quantile(values, np.linspace(0, 1, _GRID[kind]), method="nearest"))
    return np.r_[grid, [np.nan] * int(gaps)]
