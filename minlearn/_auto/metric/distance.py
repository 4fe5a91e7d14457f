"""The learned distance as a kernel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._data.features import CODE_GAIN, Features
from ..._model.basis import Kernel
from ..._model.paths import Paths
from ..._numerics import Array, learned_sum, linalg, threads
from ..._numerics.dispatch import frozen
from ..._numerics.memory import spans
from ..._numerics.walks import Walker
from ..._records import record

_MOST_CANCELLING = 1000  # the coefficients' norm over the expansion's spread


@record("learned", "weights amplitudes")
@dataclass(frozen=True)
class LearnedDistance(Kernel):
    """Minus the sum of five terms that `learned_sum` describes."""

    weights: Array  # (5, features)
    amplitudes: Array  # (3,)
    is_distance = definite = is_costly = True

    @property
    def parts(self) -> tuple[Kernel, ...]:
        """Its two radial terms."""
        return (LearnedDistance(self.weights * np.c_[[1, 0, 0, 0, 1]], self.amplitudes),)

    def _fill(self, X: Array, tiles: Array, count: int, lower: bool = False) -> Array:
        """Return `matrix` against `count` references that are already tiled."""
        if self.weights.shape != (5, X.shape[1]):  # the compiled loop checks no bounds
            raise ValueError("The distance's weights do not match the features.")
        out = (np.zeros if lower else np.empty)((1, len(X), count))
        return learned_sum.fill(X, tiles, self.weights, self.amplitudes, lower, out)

    def matrix(self, X: Array, Z: Array, lower: bool = False) -> Array:
        """Return a new (n, K) array of −δ; `lower` leaves the upper triangle out."""
        return self._fill(X, learned_sum.tiles_of(Z), len(Z), lower)

    def expansion(self, Z: Array, coef: Array) -> Callable[[Array], Array]:
        """Prepare the function X ↦ ``matrix(X, Z) @ coef``."""
        tiles = frozen(learned_sum.tiles_of(Z))

        def block(X: Array) -> Array:
            return linalg.matmul(self._fill(X, tiles, len(Z)), coef)

        return lambda X: np.vstack(threads.parallel_map(block, [X[i] for i in spans(len(X), 256)]))

    def walker(
        self, features: Features, Z: Array, coef: Array, starts: Array
    ) -> Callable[[Paths], Array]:
        """Prepare the expansion for paths: in single precision, unless its terms cancel too far."""
        spread = self.expansion(Z, coef)(features(starts)).std(axis=0)
        if np.any(np.linalg.norm(coef, axis=0) > _MOST_CANCELLING * spread):
            return super().walker(features, Z, coef, starts)
        U = features.unmixed(starts)
        walk = Walker(U, Z, features.mixing, self.weights, self.amplitudes, coef)

        def along(paths: Paths) -> Array:
            changes = (paths.changes[:, features.source] - paths.steps[0]).clip(0)
            return walk(features.unmixed(paths.ends), changes, paths.origins, len(paths.steps))

        return along

    def coordinates(self, Z: Array) -> Array:
        """Place rows in a space where splitting by planes keeps close rows together.

        A category's levels are scattered along an axis of their own, by the golden ratio.
        """
        squares, lengths, *_, caps = self.weights
        is_code = np.isfinite(caps)
        E = Z.copy()
        turns = Z[:, is_code] * (0.6180339887498949 / CODE_GAIN)
        E[:, is_code] = (turns - np.floor(turns)) * 2.5 * caps[is_code]
        radial = self.amplitudes[:2].sum()
        tree = self.amplitudes[2]
        return E * np.sqrt((radial * squares + tree * lengths**2) / (radial + tree))
