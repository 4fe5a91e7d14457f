"""A fitted model: plain arrays, and what can be computed from them."""

from dataclasses import dataclass

import numpy as np

from .._numerics import Array, linalg
from .._numerics.gradients import gradients
from .._numerics.memory import blocks
from .basis import Basis, Solution
from .calibration import Calibration, calibrate
from .data import Sample, distinct
from .targets import Anchors, Coder

CALIBRATION_ROWS = 600  # left out when no search has done it already
_IMPORTANCE_ROWS = 400


@dataclass(frozen=True)
class Model:
    """All that prediction needs."""

    basis: Basis
    coder: Coder
    alpha: float
    coef: Array
    intercept: Array
    calibration: Calibration

    @classmethod
    def calibrated(
        cls,
        basis: Basis,
        coder: Coder,
        solution: Solution,
        held: Sample,
        task: str,
        optimism: float,
    ) -> "Model":
        """Build a model from a solution that left out the rows `held`."""
        known = np.flatnonzero(np.isfinite(solution.held_out).all(axis=1))
        held = held[known]
        guess = coder.decode(solution.held_out[known]) if len(known) else held.Y
        first, same = distinct(np.c_[held.twin, held.Y])  # so that weights equal repeats
        weights = np.bincount(same, held.row_weights)
        calibration = calibrate(guess[held.twin[first]], held.Y[first], weights, task, optimism)
        coef = np.ascontiguousarray(solution.coef)
        return cls(basis, coder, float(solution.alpha), coef, solution.intercept, calibration)

    def columns(self, X: Array) -> Array:
        """Predict the coder's columns."""
        values = self.basis.apply(X, self.coef)
        values += self.intercept
        return values

    def predict(self, X: Array) -> Array:
        """Predict the (n, S) targets, or the classes' scores."""
        predictions = self.coder.decode(self.columns(X))
        if not np.isfinite(predictions).all():
            raise ValueError(
                "A prediction overflowed, because a row of X is astronomically far from the "
                "training rows. Check the units of X."
            )
        return predictions

    def importances(self, sample: Sample) -> Array:
        """Return each feature's share of the mean squared gradient, per standard deviation."""
        X, coef, scaler = sample.last(_IMPORTANCE_ROWS).X, self.coef, self.basis.scaler
        guess = self.predict(X)
        guess -= guess.mean(axis=0)
        if isinstance(self.coder, Anchors):  # stand a linear map in for the multilateration
            T = self.columns(X)
            T -= T.mean(axis=0)
            G = linalg.matmul(T.T, T)
            linalg.add_to_diagonal(G, 1e-6 * G.diagonal().mean())
            readout = linalg.solve(linalg.shifted_cholesky(G), linalg.matmul(T.T, guess))
            coef = linalg.matmul(coef, readout)
        spread = guess.std(axis=0)
        coef = coef / np.where(spread > 0, spread, np.inf)
        U = scaler.unmixed(X)
        deviations, energy = (U - U[0]).std(axis=0), np.zeros(X.shape[1])
        for part in blocks(coef.shape[1], U.size):
            for slopes in gradients(self.basis.kernel, scaler(X), self.basis.points, coef[:, part]):
                if scaler.mixing is not None:
                    slopes = linalg.matmul(slopes, scaler.mixing.T)
                energy += linalg.squared_norms(scaler.by_feature(slopes * deviations).T)
        return energy / energy.sum() if energy.any() else np.full(len(energy), 1 / len(energy))
