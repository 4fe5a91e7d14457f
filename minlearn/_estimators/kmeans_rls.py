"""k-means + RLS (Gadsden, Mohammed and Al-Shabi): k-means centres as a Gaussian hidden layer."""

from dataclasses import KW_ONLY, dataclass

from .._data import limits
from .._data.parameters import unless_auto
from .._kernel.kernels import Radial
from .._kernel.pipeline import FitResult
from .._kernel.references import ReferenceRule
from .base import Seed, TableLike
from .batches import IncrementalClassifier, IncrementalRegressor
from .classifier import ClassWeight
from .docstrings import documented
from .supervised import Alpha, Attributes, Job, Supervised, fit_model

_documented = documented(
    kmeans_rls="""
    n_clusters : "auto" or int, default="auto"
        K, the total number of centres. ``"auto"`` is 10√N, up to 1,000 or all the distinct rows.
    {gamma}
    {alpha}
    n_init : "auto" or int, default="auto"
        Runs of k-means, of which the best is kept. ``"auto"`` is 3, or 1 for over 100 centres.
    {common}""",
    kmeans_rls_attributes="""
    cluster_centers_ : ndarray of shape (K, d)
        The centres, in X's units.
    n_clusters_, gamma_
        The values that were used; γ applies to the scaled features.
    {attributes}""",
)


@dataclass(eq=False, repr=False)
class _KMeansRLS(Supervised):
    n_clusters: str | int = "auto"
    _: KW_ONLY
    gamma: str | float = "auto"
    alpha: Alpha = "auto"
    n_init: str | int = "auto"
    scaling: str | None = "auto"
    categorical_features: TableLike = "auto"
    random_state: Seed = 0
    verbose: bool = False

    _row_attributes = "references_", "cluster_centers_"

    def _run(self, job: Job) -> tuple[list[FitResult], Attributes]:
        count = unless_auto(self.n_clusters, int)
        is_one_hot = job.target.is_one_hot
        rule = ReferenceRule(
            "centers",
            "count" if count else "auto",
            count or limits.MOST_CLUSTERS,
            n_init=unless_auto(self.n_init, int),
            per_class=is_one_hot and self.get_params()["per_class"],
        )
        kernel = Radial("rbf", unless_auto(self.gamma, float) or 1.0)
        mistakes = is_one_hot and not isinstance(self.alpha, str)
        settings = self._settings(job, kernel, self.gamma, references=rule, count_mistakes=mistakes)
        fit = fit_model(job.data, settings, job.rng)
        basis = fit.kernel.problem.basis
        return [fit], {"n_clusters_": len(basis.points), "gamma_": basis.kernel.gamma}


@_documented
@dataclass(eq=False, repr=False, kw_only=True)
class KMeansRLSRegressor(IncrementalRegressor, _KMeansRLS):
    """A small Gaussian network for regression: k-means centres, and an RLS output layer.

    It fits f(x) = Σⱼ cⱼ exp(−γ‖x − μⱼ‖²) + b as `RLSRegressor` does, with the centres μ as the
    references. Fitting takes O(NK²) time and O(K²) memory, and a prediction O(K(d + S)).

    Parameters
    ----------
    {kmeans_rls}
    {time_feature}

    Attributes
    ----------
    {time_feature_}
    {kmeans_rls_attributes}

    Examples
    --------
    >>> from minlearn import KMeansRLSRegressor, datasets
    >>> X, y = datasets.make_smoothed_parity(600)
    >>> model = KMeansRLSRegressor(30).fit(X[:400], y[:400])
    >>> model.score(X[400:], y[400:]) > 0.9
    True
    """

    time_feature: str | int | None = "auto"


@_documented
@dataclass(eq=False, repr=False, kw_only=True)
class KMeansRLSClassifier(IncrementalClassifier, _KMeansRLS):
    """A small Gaussian network for classification: k-means centres, and an RLS output layer.

    Each class's score is Σⱼ cⱼ exp(−γ‖x − μⱼ‖²) + b. γ and λ are chosen by leave-one-out: for the
    least squared error or, when `alpha` is given or listed, for the fewest mistakes. Fitting takes
    O(NK²) time and O(K²) memory, and a prediction O(K(d + C)).

    Parameters
    ----------
    {kmeans_rls}
    {class_weight}
    per_class : bool, default=True
        Whether to cluster each class on its own, with equal shares of the centres, as in the paper.
        With fewer centres than classes, all the rows are clustered together.

    Attributes
    ----------
    {classes}
    {kmeans_rls_attributes}

    Examples
    --------
    >>> from minlearn import KMeansRLSClassifier, datasets
    >>> X, y = datasets.make_two_moons(noise=0.05, n_angles=40)
    >>> model = KMeansRLSClassifier(34).fit(X, y)
    >>> model.cluster_centers_.shape, model.score(X, y) > 0.98
    ((34, 2), True)
    """

    class_weight: ClassWeight = None
    per_class: bool = True
