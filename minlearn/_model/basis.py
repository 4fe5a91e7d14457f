"""Rows as a kernel sees them: a feature map, a kernel, and the references to compare rows with."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._caching import Cached, cached
from .._data.data import map_rows
from .._data.features import Features
from .._data.sample import Sample
from .._numerics import Array, linalg
from .._numerics.memory import blocks
from .._records import record
from .paths import Paths


class Kernel:
    """The similarity k(x, z): what every kernel can do, given only `_block`.

    Distances count as kernels, with their sign turned: −‖x − z‖ is *conditionally* positive
    definite, that is, definite on coefficients that sum to zero. So one core serves MLM and RLS.
    """

    is_distance = False  # a negated distance, whose null space is the constants
    precomputed = False  # rows hold their values already, and references are column numbers
    scalable = True  # rescaling the columns does not defeat its purpose
    is_costly = False  # its values cost more than their products, so each core takes its own rows
    gamma: float | None = None  # its width, if it has one
    power = 0  # gamma's unit is 1 / length to this power; 0 if it multiplies a dot product

    @property
    def definite(self) -> bool | None:
        """Whether it is semidefinite (conditionally, for a distance); None if only a test tells."""
        return None

    @property
    def norm(self) -> int | None:
        """The norm of x − z on which it depends, if it depends on nothing else."""
        return None

    @property
    def parts(self) -> tuple["Kernel", ...]:
        """Terms of its sum that would add detail, if they had coefficients of their own."""
        return ()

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
        return lambda X: map_rows(lambda rows: linalg.matmul(self.matrix(rows, Z), coef), X, len(Z))

    def coordinates(self, Z: Array) -> Array:
        """Place rows in a space where splitting by planes keeps close rows together."""
        return Z

    def walker(
        self, features: Features, Z: Array, coef: Array, starts: Array
    ) -> Callable[[Paths], Array]:
        """Prepare the `expansion` for paths from a few starts."""
        expansion = self.expansion(Z, coef)
        return lambda paths: expansion(paths.features(features))


@record("basis", "features kernel rows points")
@dataclass(frozen=True)
class Basis(Cached):
    """The functions x ↦ k(features(x), pointⱼ). The points are given as rows of X, or directly."""

    features: Features
    kernel: Kernel
    rows: Array | None
    given_points: Array | None = None  # features; or, in precomputed input, column numbers

    @cached
    def points(self) -> Array:
        """The references, as the kernel takes them."""
        points = self.given_points if self.rows is None else map_rows(self.features, self.rows)
        assert points is not None
        # The compiled loops check no bounds, so the parts of a loaded model must fit together.
        if not self.kernel.precomputed and points.shape[1] != self.features.width:
            raise ValueError("The references do not match the features.")
        return points

    def on(self, rows: Array) -> "Basis":
        """Return this basis with these rows for its references."""
        return self if rows is self.rows else Basis(self.features, self.kernel, rows)

    def on_sample(self, sample: Sample) -> "Basis":
        """Do the same for a sample's distinct rows, which in precomputed input are columns too."""
        if self.kernel.precomputed:
            return Basis(self.features, self.kernel, None, sample.rows[sample.first])
        return self.on(sample.X)
