"""The named kernels and distances."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._model.basis import Kernel
from .._numerics import Array, distances, linalg
from .._numerics.distances import ABSOLUTES, KERNELS, METRICS, SQUARES, Form, distance_matrix
from .._records import record


def _finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise ValueError("The kernel gave NaN or inf. Scale X, or change the kernel.")
    return values


class _OfDistance(Kernel):
    """A function of a norm of x − z, which the compiled loop evaluates."""

    @property
    def _form(self) -> Form:
        raise NotImplementedError

    @property
    def definite(self) -> bool:
        return self.norm in (SQUARES, ABSOLUTES)

    @property
    def norm(self) -> int:
        return self._form.norm

    def matrix(self, X: Array, Z: Array, lower: bool = False) -> Array:
        return distances.fill(X, Z, self._form, lower, before_blas=True)

    def expansion(self, Z: Array, coef: Array) -> Callable[[Array], Array]:
        return distances.expansion(Z, self._form, coef)


@record("radial", "name gamma")
@dataclass(frozen=True)
class Radial(_OfDistance):
    """One of `distances.KERNELS`."""

    name: str
    gamma: float = 1.0

    @property
    def power(self) -> int:  # type: ignore[override]
        """The power of 1 / length that is gamma's unit."""
        return KERNELS[self.name].power

    @property
    def _form(self) -> Form:
        return Form(KERNELS[self.name].norm, KERNELS[self.name].shape, float(self.gamma))


@record("distance", "metric")
@dataclass(frozen=True)
class Distance(_OfDistance):
    """Minus the Euclidean, Manhattan or Chebyshev distance."""

    metric: str
    is_distance = True

    @property
    def _form(self) -> Form:
        return METRICS[self.metric]._replace(gamma=-1.0)


@record("cosine", "")
@dataclass(frozen=True)
class Cosine(Kernel):
    """Minus the cosine distance."""

    is_distance = definite = True
    scalable = False

    def _block(self, X: Array, Z: Array) -> Array:
        return -distance_matrix(X, Z, "cosine")

    def expansion(self, Z: Array, coef: Array) -> Callable[[Array], Array]:
        """Prepare the function X ↦ ``matrix(X, Z) @ coef``."""
        on_sphere = distances.expansion(distances.directions(Z), METRICS["cosine"], -coef)
        return lambda X: on_sphere(distances.directions(X))


@record("linear", "")
@dataclass(frozen=True)
class Linear(Kernel):
    """x·z."""

    definite = True

    def _block(self, X: Array, Z: Array) -> Array:
        return _finite(linalg.matmul(X, Z.T))

    def expansion(self, Z: Array, coef: Array) -> Callable[[Array], Array]:
        """Prepare the function X ↦ ``matrix(X, Z) @ coef``."""
        slopes = linalg.matmul(Z.T, coef)
        return lambda X: linalg.matmul(X, slopes)


@record("polynomial", "gamma degree coef0")
@dataclass(frozen=True)
class Polynomial(Kernel):
    """(γ x·z + coef0)^degree."""

    gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0

    @property
    def definite(self) -> bool | None:
        """Only a negative constant can make it indefinite."""
        return None if self.coef0 < 0 else True

    def _block(self, X: Array, Z: Array) -> Array:
        with np.errstate(over="ignore"):
            return _finite((self.gamma * linalg.matmul(X, Z.T) + self.coef0) ** self.degree)


@record("precomputed", "is_distance")
@dataclass(frozen=True)
class Precomputed(Kernel):
    """Values that the user worked out, against every training row."""

    is_distance: bool
    precomputed = True
    scalable = False

    def _block(self, X: Array, Z: Array) -> Array:
        return -X[:, Z] if self.is_distance else X[:, Z]


@dataclass(frozen=True)
class Custom(Kernel):
    """The user's function of two blocks of rows."""

    function: Callable[[Array, Array], Array]
    scalable = False

    def _block(self, X: Array, Z: Array) -> Array:
        # On copies, in case it writes to its arguments.
        values = np.asarray(self.function(X.copy(), Z.copy()), dtype=np.float64)
        if values.shape != (len(X), len(Z)):
            raise ValueError(
                f"The kernel returned shape {values.shape} for blocks of {len(X)} and "
                f"{len(Z)} rows. It must return one value for each pair of rows."
            )
        return _finite(values)


EUCLIDEAN = Distance("euclidean")


def for_metric(metric: str) -> Kernel:
    """Return the kernel that the MLM's ``metric`` names."""
    others = {"precomputed": Precomputed(True), "cosine": Cosine()}
    return others.get(metric, Distance(metric))


def named(name: str, gamma: float = 1.0, degree: int = 3, coef0: float = 1.0) -> Kernel:
    """Return the kernel that RLS's ``kernel`` names."""
    others = {
        "linear": Linear(),
        "poly": Polynomial(gamma, degree, coef0),
        "distance": EUCLIDEAN,
        "precomputed": Precomputed(False),
    }
    return others.get(name, Radial(name, gamma))
