"""The similarity k(x, z) between a row and a reference.

Distances count as kernels here, with their sign turned: −‖x − z‖ is *conditionally* positive
definite, that is, definite on coefficients that sum to zero. So one core serves MLM and RLS.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._numerics import Array, distances, learned_sum, linalg, threads
from .._numerics.dispatch import frozen
from .._numerics.distances import ABSOLUTES, KERNELS, METRICS, SQUARES, Form, distance_matrix
from .._numerics.memory import blocks, spans


class Kernel:
    """What every kernel can do, given only `_block`, and the facts that a fit asks of it."""

    is_distance = False  # a negated distance, whose null space is the constants
    precomputed = False  # rows hold their values already, and references are column numbers
    scalable = True  # rescaling the columns does not defeat its purpose
    gamma: float | None = None  # its width, if it has one

    @property
    def definite(self) -> bool | None:
        """Whether it is semidefinite (conditionally, for a distance); None if only a test tells."""
        return None

    @property
    def norm(self) -> int | None:
        """The norm of x − z on which it depends, if it depends on nothing else."""
        return None

    def _block(self, X: Array, Z: Array) -> Array:
        raise NotImplementedError

    def matrix(self, X: Array, Z: Array, lower: bool = False) -> Array:
        """Return a new (n, K) array of k(x, z); `lower` may leave the upper triangle out."""
        out = np.empty((len(X), len(Z)))
        for rows in blocks(len(X), len(Z)):
            out[rows] = self._block(X[rows], Z)
        return out

    def expansion(self, Z: Array, coef: Array) -> Callable[[Array], Array]:
        """Prepare the function X ↦ ``matrix(X, Z) @ coef``, which never builds that matrix."""
        return lambda X: np.vstack(
            [linalg.matmul(self.matrix(X[rows], Z), coef) for rows in blocks(len(X), len(Z))]
        )

    def gradient(self, X: Array, Z: Array, coef: Array) -> Array:
        """Return the expansion's (targets, n, columns) slopes; here, by central differences."""
        f, sizes = self.expansion(Z, coef), 1e-4 * np.where(np.ptp(Z, axis=0) > 0, Z.std(axis=0), 1)
        steps = (np.where(np.arange(len(sizes)) == j, sizes, 0) for j in range(len(sizes)))
        return np.transpose([f(X + step) - f(X - step) for step in steps]) / (2 * sizes)


def _finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise ValueError("The kernel gave NaN or inf. Scale X, or change the kernel.")
    return values


def zero_tolerance(differences: Array) -> float:
    """Return the size below which a difference is rounding, and so has no direction."""
    return 1e-9 * float(np.abs(differences).mean())


class _OfDistance(Kernel):
    """A function of a norm of x − z, which the compiled loop evaluates."""

    @property
    def _form(self) -> Form:
        raise NotImplementedError

    def slope(self, r: Array) -> Array:
        """Return k′(r)."""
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

    def gradient(self, X: Array, Z: Array, coef: Array) -> Array:
        if self.norm == SQUARES:
            return radial_gradient(self.slope, X, Z, coef)
        if self.norm != ABSOLUTES:
            return super().gradient(X, Z, coef)
        slope = self.slope(distance_matrix(X, Z, "manhattan"))
        steps = (x[:, None] - z for x, z in zip(X.T, Z.T, strict=True))
        signs = (np.sign(step) * (np.abs(step) > zero_tolerance(step)) for step in steps)
        return np.transpose([linalg.matmul(slope * sign, coef) for sign in signs])


def radial_gradient(slope: Callable[[Array], Array], X: Array, Z: Array, coef: Array) -> Array:
    """Return the slopes of Σ cⱼ k(‖x − zⱼ‖), given k′, leaving out references that coincide."""
    r = distance_matrix(X, Z)
    slopes = slope(r)
    r[r <= zero_tolerance(r)] = np.inf
    pull = np.divide(slopes, r, out=r)
    X, Z = X - Z[0], Z - Z[0]
    pairs = zip(linalg.matmul(pull, coef).T, coef.T, strict=True)
    return np.array([X * t[:, None] - linalg.matmul(pull, Z * c[:, None]) for t, c in pairs])


@dataclass(frozen=True)
class Radial(_OfDistance):
    """One of `distances.KERNELS`."""

    name: str
    gamma: float = 1.0

    @property
    def power(self) -> int:
        """The power of 1 / length that is gamma's unit."""
        return KERNELS[self.name].power

    @property
    def _form(self) -> Form:
        return Form(KERNELS[self.name].norm, KERNELS[self.name].shape, float(self.gamma))

    def slope(self, r: Array) -> Array:
        """Return k′(r)."""
        rate = self.gamma ** (1 / self.power)
        return rate * KERNELS[self.name].slope(rate * r)


@dataclass(frozen=True)
class Distance(_OfDistance):
    """Minus the Euclidean, Manhattan or Chebyshev distance."""

    metric: str
    is_distance = True

    @property
    def _form(self) -> Form:
        return METRICS[self.metric]._replace(gamma=-1.0)

    def slope(self, r: Array) -> Array:
        """Return k′(r)."""
        return np.array(-1.0)


@dataclass(frozen=True)
class Cosine(Kernel):
    """Minus the cosine distance."""

    is_distance, scalable, definite = True, False, True

    def _block(self, X: Array, Z: Array) -> Array:
        return -distance_matrix(X, Z, "cosine")

    def expansion(self, Z: Array, coef: Array) -> Callable[[Array], Array]:
        """Prepare the function X ↦ ``matrix(X, Z) @ coef``."""
        on_sphere = distances.expansion(distances.directions(Z), METRICS["cosine"], -coef)
        return lambda X: on_sphere(distances.directions(X))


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

    def gradient(self, X: Array, Z: Array, coef: Array) -> Array:
        """Return the expansion's (targets, n, columns) slopes."""
        return np.repeat(linalg.matmul(coef.T, Z)[:, None], len(X), axis=1)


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

    def _power(self, X: Array, Z: Array, degree: int) -> Array:
        with np.errstate(over="ignore"):
            return _finite((self.gamma * linalg.matmul(X, Z.T) + self.coef0) ** degree)

    def _block(self, X: Array, Z: Array) -> Array:
        return self._power(X, Z, self.degree)

    def gradient(self, X: Array, Z: Array, coef: Array) -> Array:
        """Return the expansion's (targets, n, columns) slopes."""
        slope = self.gamma * self.degree * self._power(X, Z, self.degree - 1)
        return np.array([linalg.matmul(slope, Z * column[:, None]) for column in coef.T])


@dataclass(frozen=True)
class Precomputed(Kernel):
    """Values that the user worked out, against every training row."""

    is_distance: bool
    precomputed, scalable = True, False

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


@dataclass(frozen=True)
class Learned(Kernel):
    """Minus the learned distance, whose terms `learned_sum` describes."""

    weights: Array  # (5, features)
    amplitudes: Array  # (3,)
    is_distance, definite = True, True

    def _fill(self, X: Array, tiles: Array, count: int, lower: bool = False) -> Array:
        """Return `matrix` against `count` references that are already tiled."""
        out = (np.zeros if lower else np.empty)((1, len(X), count))
        return learned_sum.fill(X, tiles, self.weights, self.amplitudes, lower, out)

    def matrix(self, X: Array, Z: Array, lower: bool = False) -> Array:
        """Return a new (n, K) array of −δ; `lower` leaves the upper triangle out."""
        return self._fill(X, distances.tiled(Z), len(Z), lower)

    def expansion(self, Z: Array, coef: Array) -> Callable[[Array], Array]:
        """Prepare the function X ↦ ``matrix(X, Z) @ coef``."""
        tiles = frozen(distances.tiled(Z))

        def block(X: Array) -> Array:
            return linalg.matmul(self._fill(X, tiles, len(Z)), coef)

        def in_blocks(X: Array) -> Array:
            parts = [X[rows] for rows in spans(len(X), 256)]
            return np.vstack(threads.each(block, parts)) if len(parts) > 1 else block(X)

        return in_blocks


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
