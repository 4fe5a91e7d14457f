"""Regularized Least Squares (Rifkin and Lippert, 2007), also known as kernel ridge regression."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from .._data.parameters import unless_auto
from .._kernel.kernels import Custom, named
from .._kernel.pipeline import FitResult
from .._kernel.settings import Settings
from .._numerics import Array
from .base import Seed, TableLike
from .batches import IncrementalClassifier, IncrementalRegressor
from .classifier import ClassWeight
from .docstrings import documented
from .supervised import Alpha, Attributes, Job, Supervised, fit_model, reference_rule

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

    kernel: str | Callable[[Array, Array], Array] = "rbf"
    _: KW_ONLY
    gamma: str | float = "auto"
    degree: int = 3
    coef0: float = 1.0
    alpha: Alpha = "auto"
    fit_intercept: bool = True
    n_references: str | int | float = "auto"
    references: TableLike = "auto"
    scaling: str | None = "auto"
    categorical_features: TableLike = "auto"
    random_state: Seed = 0
    verbose: bool = False

    @property
    def _pairwise(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    def _kernel_settings(self, job: Job, alpha_per_target: bool = False) -> Settings:
        numbers = unless_auto(self.gamma, float) or 1.0, int(self.degree), float(self.coef0)
        return self._settings(
            job,
            Custom(self.kernel) if callable(self.kernel) else named(self.kernel, *numbers),
            self.gamma,
            references=reference_rule(self.n_references, self.references),
            intercept=bool(self.fit_intercept),
            alpha_per_target=alpha_per_target,
        )

    def _run(self, job: Job, alpha_per_target: bool = False) -> tuple[list[FitResult], Attributes]:
        fit = fit_model(job.data, self._kernel_settings(job, alpha_per_target), job.rng)
        return [fit], {"gamma_": fit.model.basis.kernel.gamma}


@_documented
@dataclass(eq=False, repr=False, kw_only=True)
class RLSRegressor(IncrementalRegressor, KernelModel):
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
    {time_feature}

    Attributes
    ----------
    {time_feature_}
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
    time_feature: str | int | None = "auto"

    def _run(self, job: Job, alpha_per_target: bool = False) -> tuple[list[FitResult], Attributes]:
        fits, attributes = super()._run(job, self.alpha_per_target)
        if self.alpha_per_target:
            attributes["alpha_"] = np.array(fits[0].kernel.alphas)
        return fits, attributes


@_documented
@dataclass(eq=False, repr=False, kw_only=True)
class RLSClassifier(IncrementalClassifier, KernelModel):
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

    class_weight: ClassWeight = None
