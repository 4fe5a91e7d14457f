"""The family of functions that is fitted."""

from dataclasses import dataclass, field, replace

import numpy as np

from .._numerics import Array, linalg
from .features import Features
from .kernels import Kernel, Learned
from .ramps import NO_RAMPS, Ramps


@dataclass(frozen=True)
class Basis:
    """f(x) = Σ cⱼ k(features(x), pointsⱼ), perhaps plus a free intercept.

    `penalty` says what ``alpha`` multiplies: ``"kernel"`` is cᵀKc; ``"spline"`` is cᵀKc with
    Σc = 0, which a negated distance needs; ``"ridge"`` is cᵀc, for when K is not definite at all.
    """

    features: Features
    kernel: Kernel
    points: Array  # the scaled references, or their column numbers in precomputed input
    intercept: bool
    penalty: str
    ramps: Ramps = NO_RAMPS  # further columns of the features, beside the kernel's
    ramp_variances: Array = field(default_factory=lambda: np.empty(0))  # 1 / their penalties
    rows: Array | None = None  # the references in the user's units, if `points` are their features

    def __post_init__(self) -> None:
        # The compiled loops check no bounds, so the parts of a loaded model must fit together.
        features, kernel = self.features, self.kernel
        widths = {len(features.source) if features.mixing is None else features.mixing.shape[1]}
        widths |= {kernel.weights.shape[1]} if isinstance(kernel, Learned) else set()
        if not kernel.precomputed and widths != {self.points.shape[1]}:
            raise ValueError("The references do not match the features and their weights.")

    def on(self, rows: Array) -> "Basis":
        """Return this basis with these references."""
        return replace(self, points=self.features(rows), rows=rows)


def penalty_for(kernel: Kernel, intercept: bool, Z: Array, points: Array) -> str:
    """Find the penalty that suits a kernel, testing it on the references Z where it is unknown."""
    if kernel.is_distance and not intercept:
        return "ridge"
    definite = kernel.definite
    if definite is None:
        K = kernel.matrix(Z, points)
        corner = K[:200, :200]  # a function that is not symmetric shows it at once
        symmetric = np.abs(corner - corner.T).max() <= 1e-5 * np.abs(K[:200]).max()
        if kernel.is_distance:
            linalg.make_definite(K)
        slack = 1e-6 * np.sqrt(len(K)) * np.abs(K.diagonal()).max()  # for values rounded to float32
        definite = symmetric and linalg.cholesky(linalg.add_to_diagonal(K, slack or 1e-300))
    if kernel.is_distance:
        return "spline" if definite else "ridge"
    if not definite:
        raise ValueError(
            "The kernel matrix is indefinite or not symmetric, and RLS needs a symmetric "
            "positive semidefinite one. Use another kernel, or set the negative eigenvalues "
            "to zero. For dissimilarities, use the MLM with metric='precomputed'."
        )
    return "kernel"
