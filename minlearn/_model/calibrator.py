"""Probability calibration: a multinomial regression on the out-of-fold scores of each class.

The work is done on (classes, rows) arrays, since NumPy is slow along a short last axis.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._numerics import Array, linalg
from .._records import record
from .losses import POISSON
from .stacking import ADDITIVE_WEIGHT, stack

# Least-squares scores level off near 0, where a probability should keep falling. The log of a
# softplus is log(score) above 0 and a steep line below it; these are its sharpnesses.
_SHARPNESS = (8, 30)
_RARE = 0.01  # a class is rare below both this fraction of the rows and a quarter of an even one
_MOST_BOOSTED = 8  # rare classes that get a slope of their own
_MOST_CELLS = 2**21  # rows × classes; each curve takes 16 MB
_LEAST_SLOPE = 0.2  # of a blend, whose parts are about calibrated already
_ROWS_FOR_BIAS = 200  # fewer would mostly teach the biases their own chance proportions


def log_softplus(values: Array) -> Array:
    """Return log(log(1 + eᵛ)), which far below 0 is v itself."""
    within = values.clip(-30, 40)
    return np.log(np.log1p(np.exp(within)) + (values - 40).clip(0)) + (values + 30).clip(max=0)


def _curves(scores: Array) -> Array:
    """Return the (curves, C, n) rising functions of the scores."""
    scores = scores.T.copy()
    return np.array([scores, *(log_softplus(k * scores) for k in _SHARPNESS)])


def softmax(logits: Array) -> Array:
    """Return the probabilities along the first axis. scipy's would underflow to 0."""
    odds = np.exp((logits - logits.max(axis=0)).clip(-700))
    return odds / odds.sum(axis=0)


def _softmax_of_rows(logits: Array) -> Array:
    return softmax(logits.T.copy()).T.copy()


@record("calibrators", "slopes bias boost")
@dataclass(frozen=True)
class ProbabilityCalibrator:
    """softmax(Σ slope × curve(score) + bias). Without a bias, the best score is the likeliest."""

    slopes: Array  # (curves,) and one more for the log probabilities, if there are any
    bias: Array  # (C,)
    boost: Array  # (C,) a further slope for single classes

    def __call__(self, scores: Array, logs: Array | None) -> Array:
        """Return the (n, C) probabilities."""
        if not (self.bias.any() or self.boost.any() or self.slopes[1:].any()):
            P = _softmax_of_rows(self.slopes[0] * scores)
            P[np.arange(len(P)), scores.argmax(axis=1)] *= 1 + 1e-15  # no tie may change the winner
            return P
        logits = self._logits(scores)
        return _softmax_of_rows(logits if logs is None else logits + self.slopes[-1] * logs)

    def _logits(self, scores: Array) -> Array:
        curves = _curves(scores)
        logits = np.einsum("t,tci->ci", self.slopes[: len(curves)], curves)
        return logits.T + self.boost * scores + self.bias

    @classmethod
    def fit(
        cls, scores: Array, logs: Array | None, Y: Array, weights: Array, has_bias: bool
    ) -> "ProbabilityCalibrator":
        """Find the calibrator of least log loss, or just a temperature. The weights count rows."""
        if has_bias and logs is None and Y.size > _MOST_CELLS:  # thin each class alike
            kept = np.argsort(Y.argmax(axis=1), kind="stable")[:: Y.size // _MOST_CELLS + 1]
            scores = scores[kept]
            Y = Y[kept]
            weights = weights[kept]
        n_rows = weights.sum()
        n_classes = Y.shape[1]
        plain = cls(np.array([1.0, 0, 0]), *np.zeros((2, n_classes)))
        if not n_rows:
            return plain if logs is None else replace(plain, slopes=np.r_[plain.slopes, 1.0])
        fractions = np.average(Y, axis=0, weights=weights)
        # Label smoothing by half a row keeps the slopes finite when no row is wrong.
        Y = Y + (1 / n_classes - Y) / (2 * n_rows + 2)
        if not has_bias:
            return replace(plain, slopes=plain.slopes * _temperature(scores, Y, weights))

        # A rare class's scores are shrunk the most, so it gets a slope of its own. Since no row of
        # it may have been held out, a prior stands for two, for which it scored ½.
        rare = np.argsort(fractions, kind="stable")[:_MOST_BOOSTED]
        codes = np.eye(n_classes)[rare[fractions[rare] < min(_RARE, 0.25 / n_classes)]]
        curves = _curves(np.r_[scores, (codes + fractions) / 2])
        slopes, bias = _regress(
            np.r_[curves, codes[:, :, None] * curves[0]],
            np.r_[Y, codes],
            np.r_[weights, np.full(len(codes), 2.0)],
            1.0,
        )
        shared, boosts = np.split(slopes, [len(curves)])
        own = cls(shared, bias, np.einsum("r,rc->c", boosts, codes))
        return own if logs is None else own._blend(scores, logs, Y, weights)

    def _blend(
        self, scores: Array, logs: Array, Y: Array, weights: Array
    ) -> "ProbabilityCalibrator":
        """Give the log probabilities their weight in the logits, and calibrate the blend."""
        own = self._logits(scores)
        least = 0.0 if scores.any() else 1.0
        # Counts of classes that add up to 1 have the Poisson's likelihood.
        (weight,) = stack(
            POISSON, Y, weights, own, [logs - own], ADDITIVE_WEIGHT, least, _softmax_of_rows
        )
        blend = own + weight * (logs - own)
        (slope,), bias = _regress(blend.T.copy()[None], Y, weights, _LEAST_SLOPE)
        kept = slope * (1 - weight)
        slopes = np.r_[kept * self.slopes, slope * weight]
        return ProbabilityCalibrator(slopes, kept * self.bias + bias, kept * self.boost)


def _regress(curves: Array, Y: Array, weights: Array, least: float) -> list[Array]:
    """Return the slopes and biases of least log loss; the first slope is at least `least`.

    scipy's L-BFGS stops some digits short, and the answer would then depend on the rows' order.
    """
    k = len(curves)
    Y = Y.T.copy()
    # However the held-out rows fall, a higher score never means a lower probability.
    low = np.r_[least, np.zeros(k - 1), np.full(len(Y), -np.inf)]
    on_biases = max(1.0, (_ROWS_FOR_BIAS / weights.sum()) ** 2)
    prior = np.repeat([1e-3, on_biases], [k, len(Y)])

    def log_loss(x: Array) -> tuple[float, Array]:
        P = softmax(np.einsum("t,tci->ci", x[:k], curves) + x[k:, None])
        return np.sum(prior * x * x) / 2 - np.einsum("i,ci,ci->", weights, Y, np.log(P)), P

    x = low.clip(0)
    value, P = log_loss(x)
    for _ in range(50):
        excess = weights * (P - Y)
        mass = weights * P
        gradient = np.r_[np.einsum("tci,ci->t", curves, excess), excess.sum(axis=1)] + prior * x
        centered = curves - np.einsum("tci,ci->ti", curves, P)[:, None]
        across = np.einsum("tci,ci->tc", centered, mass)
        along = linalg.matmul((centered * mass).reshape(k, -1), centered.reshape(k, -1).T)
        among = np.diag(mass.sum(axis=1)) - linalg.matmul(mass, P.T)
        hessian = np.block([[along, across], [across.T, among]]) + np.diag(prior)
        free = (x > low) | (gradient < 0)
        while True:  # hold at its bound any slope that the step would push past it
            step = np.zeros(len(x))
            factor = linalg.shifted_cholesky(hessian[free][:, free])
            step[free] = linalg.solve(factor, -gradient[free, None])[:, 0]
            blocked = (x <= low) & (step < 0)
            if not blocked.any():
                break
            free &= ~blocked
        if np.abs(step).max() < 1e-10:
            break
        # Go no further than the first bound, and back off until the loss falls.
        step *= np.min((low - x)[step < 0] / step[step < 0], initial=1.0)
        before = value
        while True:
            moved = np.where(x + step < low + 1e-12, low, x + step)
            value, P = log_loss(moved)
            if not value > before * (1 + 1e-12):
                break
            step /= 2
        x = moved
    return np.split(x, [k])


def _temperature(scores: Array, Y: Array, weights: Array) -> float:
    """Find the factor at which the expected score, which rises with it, meets the true one."""
    factor = 10.0  # halfway from 0.01 to 10,000
    for reach in 3 / 2 ** np.arange(1, 21):  # in powers of ten
        excess = np.einsum("i,ic,ic->", weights, _softmax_of_rows(factor * scores) - Y, scores)
        factor *= 10 ** (reach if excess < 0 else -reach)
    return factor
