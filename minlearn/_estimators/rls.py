"""Regularized Least Squares (Rifkin and Lippert, 2007), also known as kernel ridge regression."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from .._core.kernels import Custom, named
from .._fitting.fit import Fit
from .._fitting.plan import Settings
from .._inputs.parameters import unless_auto
from .._inputs.schema import Schema
from .batches import StreamingClassifier, StreamingRegressor
from .docstrings import documented
from .supervised import Outcome, Supervised, reference_rule

_documented = documented(
    rls="""
    {kernel}
    n_references : "auto", int or float, default="auto"
        K. ``"auto"`` takes all the distinct rows, up to 4,000. A float is a share of them, so 1.0
        is the exact model. Fewer than all give the Nyström model, which still fits every row.
    {references}
    {common}"""
)


@dataclass(eq=False, repr=False)
class KernelModel(Supervised):
    """The parameters that RLS and Laplacian RLS share."""

    kernel: Any = "rbf"
    _: KW_ONLY
    gamma: str | float = "auto"
    degree: int = 3
    coef0: float = 1.0
    alpha: Any = "auto"
    fit_intercept: bool = True
    n_references: str | int | float = "auto"
    references: Any = "auto"
    scaling: str | None = "auto"
    categorical_features: Any = "auto"
    random_state: Any = 0
    verbose: bool = False

    @property
    def _pairwise(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    def _settings(self, outcome: Outcome, schema: Schema) -> Settings:
        numbers = unless_auto(self.gamma, float) or 1.0, int(self.degree), float(self.coef0)
        return self._basic_settings(
            outcome,
            schema,
            Custom(self.kernel) if callable(self.kernel) else named(self.kernel, *numbers),
            self.gamma,
            references=reference_rule(self.n_references, self.references),
            intercept=bool(self.fit_intercept),
            alpha_per_target=bool(getattr(self, "alpha_per_target", False)),
        )

    def _attributes(self, fits: list[Fit]) -> dict[str, Any]:
        return {"gamma_": fits[0].model.basis.kernel.gamma}


@_documented
@dataclass(eq=False, repr=False, kw_only=True)
class RLSRegressor(StreamingRegressor, KernelModel):
    """Regularized Least Squares for regression.

    It fits f(x) = Σⱼ cⱼ k(x, zⱼ) + b to::

        minimise  Σᵢ wᵢ (yᵢ − f(xᵢ))² + λ cᵀKc

    which is (K + λI) c = y when every row is a reference and there is no intercept. Fitting takes
    O(NK²) time and O(K²) memory, and a prediction O(K(d + S)).

    Parameters
    ----------
    {rls}
    alpha_per_target : bool, default=False
        Whether each target chooses its own λ, at a shared γ, as in scikit-learn's ``RidgeCV``.
        `alpha_` is then an array, and each target costs a solve of its own.

    Attributes
    ----------
    gamma_ : float or None
        The γ that was used, on the scaled features; None if the kernel has none.
    {attributes}

    Examples
    --------
    >>> from math import log
    >>> from minlearn import RLSRegressor
    >>> model = RLSRegressor(gamma=log(2), alpha=1, fit_intercept=False).fit([[0], [1]], [0, 3])
    >>> model.predict([[0], [1], [2]]).round(3).tolist()
    [0.4, 1.4, 0.775]
    """

    alpha_per_target: bool = False


@_documented
@dataclass(eq=False, repr=False, kw_only=True)
class RLSClassifier(StreamingClassifier, KernelModel):
    """Regularized Least Squares for classification.

    It is `RLSRegressor` on one-hot codes, (K + λI) c = Y, and the highest score wins. Fitting
    takes O(NK²) time and O(K²) memory, and a prediction O(K(d + C)).

    Parameters
    ----------
    {rls}
    {class_weight}

    Attributes
    ----------
    {classes}
    gamma_ : float or None
        The γ that was used, on the scaled features; None if the kernel has none.
    {attributes}

    Examples
    --------
    >>> from minlearn import RLSClassifier, datasets
    >>> X, y = datasets.make_two_moons(noise=0.1, n_angles=61)
    >>> RLSClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95
    True
    """

    class_weight: Any = None
