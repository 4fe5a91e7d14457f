"""Laplacian RLS (Belkin, Niyogi and Sindhwani, 2006): learning from a few labels and many rows."""

from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from .._data import arrays, labels, pairwise
from .._data.data import map_rows
from .._data.lazy import AnyArray
from .._data.parameters import unless_auto
from .._kernel.graph import GraphSolver
from .._kernel.pipeline import FitResult
from .._kernel.semi_supervised import fit_with_graph
from .._numerics import Array
from .._warnings import warn
from .base import TableLike
from .classifier import ClassifierMixin, ClassWeight
from .docstrings import documented
from .regressor import RegressorMixin
from .rls import KernelModel
from .supervised import Attributes, Job, fit_model, predicted

Self = TypeVar("Self", bound="_LapRLS")

_documented = documented(
    laplacian="""
    {kernel}
    n_references : "auto", int or float, default="auto"
        K. ``"auto"`` takes all the distinct rows, labelled or not, up to 2,000. A float is a share
        of them, so 1.0 is the exact model.
    {references}
    {common}
    graph_alpha : "auto" or float, default="auto"
        The weight of the graph's penalty. ``"auto"`` searches by leave-one-out over the labels,
        and gives 0 if plain RLS on the labels does clearly better. It is 0 too if every row has a
        label and ``fit`` is given no graph.
    n_neighbors : "auto" or int, default="auto"
        Two rows are joined when either is among the other's nearest. ``"auto"`` tries 5, 10 and
        50, or takes 10 above 5,000 rows.
    graph_power : "auto" or int, default="auto"
        p. ``"auto"`` tries 1, 2 and 5, or takes 1 above 5,000 rows.
    edge_weights : {"heat", "binary"}, default="heat"
        exp(−d²/2σ²), where σ is the mean length of an edge; or 1.
    normalize_graph : bool, default=True
        Whether L is D^(−1/2) (D − W) D^(−1/2), rather than D − W.""",
    laplacian_attributes="""
    transduction_ : ndarray, shaped as y
        The predictions for the training rows.
    unreached_ : ndarray of bool, of shape (N,)
        The rows that no path in the graph joins to a labelled row.
    gamma_, graph_alpha_, n_neighbors_, graph_power_
        The values that were used.
    {attributes}""",
)


@dataclass(eq=False, repr=False, kw_only=True)
class _LapRLS(KernelModel):
    graph_alpha: str | float = "auto"
    n_neighbors: str | int = "auto"
    graph_power: str | int = "auto"
    edge_weights: str = "heat"
    normalize_graph: bool = True

    def fit(
        self: Self,
        X: TableLike,
        y: TableLike,
        sample_weight: TableLike = None,
        graph: TableLike = None,
        *,
        groups: TableLike = None,
    ) -> Self:
        """Fit the model. If that fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like of shape (N, d)
            All the rows, labelled or not.
        y : array-like of shape (N,), or (N, S) for a regressor
            NaN, None or pandas' NA for a row with no label; see also `unlabeled`.
        sample_weight : array-like of shape (N,), optional
            The weights of the labels. The graph counts every row once.
        graph : array-like or sparse matrix of shape (N, N), optional
            Edge weights of at least 0, in place of the neighbour graph. An edge runs both ways,
            with the larger of its two weights.
        groups : array-like of shape (N,), optional
            A label for each row. Choices are then judged on the labels of whole groups left out.

        Returns
        -------
        self
        """
        job = self._job(arrays.in_memory(X, "Laplacian RLS"), y, sample_weight, groups)
        return self._fit(job, partial(self._run_on_graph, graph))

    def _run_on_graph(self, graph: TableLike, job: Job) -> tuple[list[FitResult], Attributes]:
        settings = self._kernel_settings(job)
        solver = GraphSolver(
            unless_auto(self.graph_alpha, float),
            unless_auto(self.n_neighbors, int),
            unless_auto(self.graph_power, int),
            self.edge_weights == "heat",
            bool(self.normalize_graph),
            None if graph is None else pairwise.adjacency(graph, len(job.data)),
        )
        if solver.graph_alpha != 0 and 0 in settings.alphas.values:
            raise ValueError("alpha must be above 0 when a graph is used. Try 1e-6, or 'auto'.")
        fit, attributes = fit_with_graph(fit_model, solver, job.data, settings, job.rng)
        n_unreached = np.count_nonzero(attributes["unreached_"])
        if attributes["graph_alpha_"] and n_unreached:
            warn(
                f"{n_unreached} rows are unreached: no path in the graph joins them to a labelled "
                "row, so their predictions are guesses. They are marked in unreached_. Label one "
                "of them, or raise n_neighbors."
            )
        transduction = map_rows(partial(predicted, (fit.model,), job.target), job.data.X)
        gamma = fit.model.basis.kernel.gamma
        return [fit], attributes | {"gamma_": gamma, "transduction_": transduction}


@_documented
class LapRLSRegressor(RegressorMixin, _LapRLS):
    """Laplacian RLS for regression, where y is NaN for the unlabelled rows.

    It is `RLSRegressor` with a further penalty on changes along the edges of a graph::

        minimise  Σ_labelled w (y − f)² + alpha ‖f‖² + graph_alpha fᵀLᵖf

    Each graph tried takes O(NK²) time. With a graph, ``scaling="auto"`` learns nothing from the
    labels, and ``gamma="auto"`` follows the spacing of the rows. When the graph is dropped,
    the model is `RLSRegressor` on the labelled rows.

    Parameters
    ----------
    {laplacian}

    Attributes
    ----------
    {laplacian_attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from minlearn import LapRLSRegressor
    >>> X = np.linspace(0, 3, 100)[:, None]
    >>> y = np.where(np.arange(100) % 11 == 0, np.sin(X[:, 0]), np.nan)
    >>> model = LapRLSRegressor().fit(X, y)
    >>> bool(np.abs(model.transduction_ - np.sin(X[:, 0])).max() < 0.05)
    True
    """

    _semi_supervised = True


@_documented
@dataclass(eq=False, repr=False, kw_only=True)
class LapRLSClassifier(ClassifierMixin, _LapRLS):
    """Laplacian RLS for classification, from a few labelled rows among many.

    It is `LapRLSRegressor` on one-hot codes::

        minimise  Σ_labelled w ‖Y − f‖² + alpha ‖f‖² + graph_alpha tr(fᵀLᵖf)

    Each graph tried takes O(NK²) time. `score` counts only the labelled rows.

    Parameters
    ----------
    {laplacian}
    {class_weight}
    unlabeled : "auto", None or a label, default="auto"
        The mark of a row with no label, besides NaN, None and pandas' NA, which always are.
        ``"auto"`` takes −1, but only when none of those is present and there are at least two
        other classes, none negative; so the labels −1 and +1 stay two classes.

    Attributes
    ----------
    {classes}
    {laplacian_attributes}

    Examples
    --------
    >>> from minlearn import LapRLSClassifier
    >>> model = LapRLSClassifier().fit([[0], [1], [9], [10]], ["lo", None, None, "hi"])
    >>> model.transduction_.tolist()
    ['lo', 'lo', 'hi', 'hi']
    """

    class_weight: ClassWeight = None
    unlabeled: object = "auto"

    _semi_supervised = True

    def _labels(
        self, X: TableLike, y: TableLike, weights: AnyArray, known: Array | None = None
    ) -> tuple[AnyArray, AnyArray]:
        y = labels.read(y, X)
        if y.ndim > 1:
            raise ValueError("LapRLSClassifier takes one label for each row, so y must be 1-D.")
        marker = self.unlabeled
        if marker == "auto" and known is not None:  # the fit has settled what −1 means
            marker = None if -1 in known.tolist() else -1
        absent = labels.unlabeled(y, marker)
        weights = arrays.labeled_weights(absent, weights)
        return np.where(absent, y[np.argmin(absent)], y), weights  # any label, at zero weight
