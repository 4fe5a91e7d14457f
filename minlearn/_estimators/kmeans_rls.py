"""k-means + RLS (Gadsden, Mohammed and Al-Shabi): k-means centres as a Gaussian hidden layer."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from .._core import limits
from .._core.kernels import Radial
from .._fitting.fit import Fit
from .._fitting.plan import Settings
from .._fitting.references import ReferenceRule
from .._inputs.parameters import unless_auto
from .._inputs.schema import Schema
from .batches import StreamingClassifier, StreamingRegressor
from .docstrings import documented
from .supervised import Outcome, Supervised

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
    alpha: Any = "auto"
    n_init: str | int = "auto"
    scaling: str | None = "auto"
    categorical_features: Any = "auto"
    random_state: Any = 0
    verbose: bool = False

    def _settings(self, outcome: Outcome, schema: Schema) -> Settings:
        count = unless_auto(self.n_clusters, int)
        classes = outcome.classes is not None and not outcome.shape
        rule = ReferenceRule(
            "centers",
            "count" if count else "auto",
            count or limits.MOST_CLUSTERS,
            n_init=unless_auto(self.n_init, int),
            per_class=classes and getattr(self, "per_class", False),
        )
        kernel = Radial("rbf", unless_auto(self.gamma, float) or 1.0)
        return self._basic_settings(
            outcome,
            schema,
            kernel,
            self.gamma,
            references=rule,
            count_mistakes=classes and not isinstance(self.alpha, str),
        )

    def _attributes(self, fits: list[Fit]) -> dict[str, Any]:
        basis = fits[0].model.basis
        return {"n_clusters_": len(basis.points), "gamma_": basis.kernel.gamma}


@_documented
class KMeansRLSRegressor(StreamingRegressor, _KMeansRLS):
    """A small Gaussian network for regression: k-means centres, and an RLS output layer.

    It fits f(x) = Σⱼ cⱼ exp(−γ‖x − μⱼ‖²) + b as `RLSRegressor` does, with the centres μ as the
    references. Fitting takes O(NK²) time and O(K²) memory, and a prediction O(K(d + S)).

    Parameters
    ----------
    {kmeans_rls}

    Attributes
    ----------
    {kmeans_rls_attributes}

    Examples
    --------
    >>> from minlearn import KMeansRLSRegressor, datasets
    >>> X, y = datasets.make_smoothed_parity(600)
    >>> model = KMeansRLSRegressor(30).fit(X[:400], y[:400])
    >>> model.score(X[400:], y[400:]) > 0.9
    True
    """


@_documented
@dataclass(eq=False, repr=False, kw_only=True)
class KMeansRLSClassifier(StreamingClassifier, _KMeansRLS):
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

    class_weight: Any = None
    per_class: bool = True
