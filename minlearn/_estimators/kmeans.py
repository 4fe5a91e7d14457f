"""k-means clustering."""

import importlib
import sys
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from scipy.sparse import issparse

from .._data import arrays, frames
from .._data.data import map_rows
from .._data.parameters import COUNT, Rule, check_parameters
from .._numerics import Array, clustering
from .._numerics.distances import distance_matrix
from .._numerics.memory import check_memory, dense
from .._progress import report, showing_progress, track
from .._warnings import like_sklearn, warn
from .base import Estimator, FittedState, Seed, TableLike
from .docstrings import documented


def _nearest(centers: Array, X: Array) -> Array:
    return clustering.nearest(X, centers)[0]


class _Clusterer(Estimator):
    """Declares the fitted attributes, which a dataclass would take for parameters."""

    _estimator_type = "clusterer"
    cluster_centers_: Array
    labels_: Array
    inertia_: float
    n_iter_: int


@documented()
@dataclass(eq=False, repr=False)
class KMeans(_Clusterer):
    """k-means clustering, which seeks the centres μ with the least Σᵢ wᵢ minⱼ ‖xᵢ − μⱼ‖².

    It gives the clusters of Lloyd's iteration. A step costs at most O(Nkd), and far less on
    clustered data, where distance bounds skip most rows. An empty cluster restarts at the row
    that lies farthest from its centre.

    Parameters
    ----------
    n_clusters : int, default=8
        k. With fewer distinct rows than that it warns, and returns a centre for each.
    init : {"k-means++", "random"} or array-like of shape (k, d), default="k-means++"
        The first centres.
    n_init : "auto" or int, default="auto"
        Runs, of which the best is kept. ``"auto"`` is 3 for k-means++ and 10 for random starts,
        or 1 when N × k is above a million. Given centres run once.
    max_iter : int, default=300
        The most steps in a run.
    tol : float, default=1e-4
        A run stops when the centres' squared moves sum to this share of the features' variance.
    {seed}

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (k, d)
    labels_ : ndarray of shape (N,)
        Each training row's cluster.
    inertia_ : float
        The weighted sum of squared distances to the centres.
    n_iter_ : int
        The steps that the best run took.
    {inputs}

    Examples
    --------
    >>> from minlearn import KMeans
    >>> model = KMeans(2).fit([[0], [2], [10], [12]])
    >>> sorted(model.cluster_centers_[:, 0].tolist()), model.inertia_
    ([1.0, 11.0], 4.0)
    """

    n_clusters: int = 8
    _: KW_ONLY
    init: str | TableLike = "k-means++"
    n_init: str | int = "auto"
    max_iter: int = 300
    tol: float = 1e-4
    random_state: Seed = 0
    verbose: bool = False

    _rules: ClassVar[dict[str, Rule]] = {"n_clusters": COUNT}

    def fit(self, X: TableLike, y: object = None, sample_weight: TableLike = None) -> "KMeans":
        """Find the clusters of X, of shape (N, d), with optional weights (N,). y is ignored."""
        X, schema, fitted, rng = self._start_fit(arrays.in_memory(X, "KMeans"))
        weights = arrays.sample_weights(sample_weight, X)
        weights = np.ones(X.shape[0]) if weights is None else dense(weights)
        floats = not issparse(X) and X.dtype in (np.float32, np.float64)
        if not (floats and X.flags.c_contiguous):
            remedy = "Pass a C-ordered float32 or float64 array, which is read in place."
            check_memory(X.shape[0] * X.shape[1], "A dense copy of X", remedy)
            X = dense(X)
        tolerance = self.tol * clustering.mean_variance(X)
        with showing_progress(self.verbose):
            centers, labels, inertia, n_iter = clustering.best(
                clustering.lloyd(X, weights, self._start(X, weights, rng), self.max_iter, tolerance)
                for _ in track(range(self._n_runs(len(X))), "Running k-means")
            )
        used = np.bincount(labels, weights, len(centers)) > 0
        if used.sum() < self.n_clusters:
            warn(
                f"Found only {used.sum()} distinct clusters in n_samples={len(X)}. There may be "
                f"too few distinct rows for n_clusters={self.n_clusters}; lower it.",
                like_sklearn("ConvergenceWarning", UserWarning),
            )
            centers = centers[used]
            labels = _nearest(centers, X)
        fitted |= {"cluster_centers_": centers, "labels_": labels}
        fitted |= {"inertia_": inertia, "n_iter_": n_iter}
        if self.verbose:
            report(type(self).__name__, fitted)
        self._adopt(FittedState(fitted, schema))
        return self

    def _n_runs(self, n_rows: int) -> int:
        if not isinstance(self.init, str):
            return 1
        if self.n_init != "auto":
            return int(self.n_init)
        return 1 if n_rows * self.n_clusters > 10**6 else 10 if self.init == "random" else 3

    def _start(self, X: Array, weights: Array, rng: np.random.Generator) -> Array:
        k = min(self.n_clusters, int(np.count_nonzero(weights)))
        if not isinstance(self.init, str):
            centers = dense(arrays.matrix(self.init, "init"))
            shape = self.n_clusters, X.shape[1]
            if centers.shape != shape:
                raise ValueError(f"init has shape {centers.shape}, not (n_clusters, d) = {shape}.")
            return centers
        if self.init == "random":
            return dense(X[rng.choice(len(X), k, replace=False, p=weights / weights.sum())])
        return clustering.seed(X, weights, k, rng)

    def predict(self, X: TableLike) -> TableLike:
        """Return the number of the nearest centre to each row: (n, d) gives (n,)."""
        X = self._check_query(X)
        return map_rows(partial(_nearest, self.cluster_centers_), X)

    def transform(self, X: TableLike) -> TableLike:
        """Return each row's distance to each centre: (n, d) gives (n, k)."""
        rows = self._check_query(X)
        centers = self.cluster_centers_
        D = map_rows(partial(distance_matrix, Z=centers), rows, len(centers))
        sklearn = sys.modules.get("sklearn")
        usual = sklearn.get_config()["transform_output"] if sklearn else "default"
        library = vars(self).get("_sklearn_output_config", {}).get("transform", usual)
        if library == "default":
            return D
        names = list(self.get_feature_names_out())
        Frame = importlib.import_module(library).DataFrame
        if library == "polars":
            return Frame(np.asarray(D), schema=names, orient="row")
        return Frame(np.asarray(D), X.index if isinstance(X, Frame) else None, names)

    def get_feature_names_out(self, input_features: TableLike = None) -> Array:
        """Return the names of `transform`'s columns: ``kmeans0``, ``kmeans1`` and so on."""
        frames.check_input_features(input_features, self._state.attributes)
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{j}" for j in range(len(self.cluster_centers_))], dtype=object)

    def set_output(self, *, transform: str | None = None) -> "KMeans":
        """Make `transform` give a ``"pandas"`` or ``"polars"`` frame, or a ``"default"`` array."""
        check_parameters({"transform": transform})
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}  # the name that clone copies
        return self

    def fit_predict(self, X: TableLike, y: object = None, sample_weight: TableLike = None) -> Array:
        """Fit, and return `labels_`."""
        return self.fit(X, y, sample_weight).labels_

    def fit_transform(
        self, X: TableLike, y: object = None, sample_weight: TableLike = None
    ) -> Array:
        """Fit, and return ``transform(X)``."""
        return self.fit(X, y, sample_weight).transform(X)

    def score(self, X: TableLike, y: object = None, sample_weight: TableLike = None) -> float:
        """Return minus the inertia of X, so that higher is better."""
        X = self._check_query(X)
        centers = self.cluster_centers_
        distances = np.asarray(map_rows(lambda rows: clustering.nearest(rows, centers)[1], X))
        weights = arrays.sample_weights(sample_weight, distances)
        return -float(np.sum(distances**2 * (1 if weights is None else weights)))
