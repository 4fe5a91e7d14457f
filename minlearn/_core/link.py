"""From class scores to probabilities, learned from the scores of held-out rows.

The work is done on (classes, rows) arrays, since NumPy is slow along a short last axis.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._numerics import Array, linalg
from .blend import likeliest_share

# Least-squares scores level off near 0, where a probability should keep falling. The log of a
# softplus is log(score) above 0 and a steep line below it; these are its sharpnesses.
_SHARPNESS = (8, 30)
# A class is rare below both this share and a quarter of an even one. So many get their own slope.
_RARE, _MOST_BOOSTED = 0.01, 8
_MOST_CELLS = 2**21  # rows × classes; each term takes 16 MB
_LEAST_SLOPE = 0.2  # of a blend, whose parts are about calibrated already
_ROWS_FOR_BIAS = 200  # fewer would mostly teach the biases their own chance proportions


def log_softplus(values: Array) -> Array:
    """Return log(log(1 + eᵛ)), which far below 0 is v itself."""
    within = values.clip(-30, 40)
    return np.log(np.log1p(np.exp(within)) + (values - 40).clip(0)) + (values + 30).clip(max=0)


def _terms(scores: Array) -> Array:
    """Return the (terms, C, n) rising functions of the scores."""
    scores = scores.T.copy()
    return np.array([scores, *(log_softplus(k * scores) for k in _SHARPNESS)])


def softmax(logits: Array) -> Array:
    """Return the probabilities along the first axis. scipy's would underflow to 0."""
    odds = np.exp((logits - logits.max(axis=0)).clip(-700))
    return odds / odds.sum(axis=0)


@dataclass(frozen=True)
class Link:
    """softmax(Σ slope × term(score) + bias). Without a bias, the best score is the likeliest."""

    slopes: Array  # (terms,) and one more for the effects, if there are any
    bias: Array  # (C,)
    boost: Array  # (C,) a further slope for single classes

    def __call__(self, scores: Array, effects: Array | None) -> Array:
        """Return the (n, C) probabilities."""
        if not (self.bias.any() or self.boost.any() or self.slopes[1:].any()):
            P = softmax(self.slopes[0] * scores.T.copy()).T.copy()
            P[np.arange(len(P)), scores.argmax(axis=1)] *= 1 + 1e-15  # no tie may change the winner
            return P
        logits = self._logits(scores)
        return softmax(logits if effects is None else logits + self.slopes[-1] * effects.T).T.copy()

    def _logits(self, scores: Array) -> Array:
        terms = _terms(scores)
        logits = np.einsum("t,tci->ci", self.slopes[: len(terms)], terms) + self.bias[:, None]
        return logits + self.boost[:, None] * terms[0]

    @classmethod
    def tempered(cls, slope: float, n_classes: int) -> "Link":
        """Return softmax(slope × scores)."""
        return cls(np.r_[slope, np.zeros(len(_SHARPNESS))], *np.zeros((2, n_classes)))

    @classmethod
    def fit(
        cls, scores: Array, effects: Array | None, Y: Array, weights: Array, biased: bool,
        optimism: float,
    ) -> "Link":  # fmt: skip
        """Find the link of least log loss, or just a temperature. The weights count rows."""
        if biased and effects is None and Y.size > _MOST_CELLS:  # thin each class alike
            kept = np.argsort(Y.argmax(axis=1), kind="stable")[:: Y.size // _MOST_CELLS + 1]
            scores, Y, weights = scores[kept], Y[kept], weights[kept]
        n, n_classes = weights.sum(), Y.shape[1]
        if not n:
            link = cls.tempered(1.0, n_classes)
            return link if effects is None else replace(link, slopes=np.r_[link.slopes, 1.0])
        # Label smoothing by half a row keeps the slopes finite when no row is wrong.
        shares, Y = np.average(Y, axis=0, weights=weights), Y + (1 / n_classes - Y) / (2 * n + 2)
        if not biased:
            return cls.tempered(_temperature(scores.T.copy(), Y.T, weights) / optimism, n_classes)

        # A rare class's scores are shrunk the most, so it gets a slope of its own. Since no row of
        # it may have been held out, two are imagined, for which it scored ½.
        rare = np.argsort(shares, kind="stable")[:_MOST_BOOSTED]
        codes = np.eye(n_classes)[rare[shares[rare] < min(_RARE, 0.25 / n_classes)]]
        terms = _terms(np.r_[scores, (codes + shares) / 2])
        n_shared, terms = len(terms), np.r_[terms, codes[:, :, None] * terms[0]]
        rows = np.r_[Y, codes].T.copy(), np.r_[weights, np.full(len(codes), 2.0)]
        slopes, bias = _regress(terms, *rows, 1.0, optimism if effects is None else 1.0)
        link = cls(slopes[:n_shared], bias, np.einsum("r,rc->c", slopes[n_shared:], codes))
        return link if effects is None else link._blended(scores, effects, Y.T, weights, optimism)

    def _blended(
        self, scores: Array, effects: Array, Y: Array, weights: Array, optimism: float
    ) -> "Link":
        """Give the effects their share of the logits, and find the blend's own temperature."""
        own = self._logits(scores)

        def logits(share: float) -> Array:
            return (1 - share) * own + share * effects.T

        def cost(share: float) -> float:
            return -np.einsum("i,ci,ci->", weights, Y, np.log(softmax(logits(share))))

        share = likeliest_share(cost) if scores.any() else 1.0
        (slope,), bias = _regress(logits(share)[None], Y, weights, _LEAST_SLOPE, optimism)
        kept = slope * (1 - share)
        slopes = np.r_[kept * self.slopes, slope * share]
        return Link(slopes, kept * self.bias + bias, kept * self.boost)


def _regress(
    terms: Array, Y: Array, weights: Array, least: float, optimism: float
) -> tuple[Array, Array]:
    """Return the terms' slopes, the first of which is at least `least`, and the biases."""
    # However the held-out rows fall, a higher score never means a lower chance.
    low = np.r_[least, np.zeros(len(terms) - 1), np.full(len(Y), -np.inf)]
    x = _newton(terms, Y, weights, low, np.full(len(low), np.inf))
    if optimism > 1:  # flatten the slopes, and let the biases restore the classes' shares
        low[: len(terms)] = x[: len(terms)] / optimism
        x = _newton(terms, Y, weights, low, np.where(np.isfinite(low), low, np.inf))
    return x[: len(terms)], x[len(terms) :]


def _newton(terms: Array, Y: Array, weights: Array, low: Array, high: Array) -> Array:
    """Minimise the log loss over the slopes and biases, within bounds.

    scipy's L-BFGS stops some digits short, and the answer would then depend on the rows' order.
    """
    k, n, n_classes = len(terms), weights.sum(), len(Y)
    prior = np.r_[np.full(k, 1e-3), np.full(n_classes, max(1.0, (_ROWS_FOR_BIAS / n) ** 2))]

    def loss(x: Array) -> tuple[float, Array]:
        P = softmax(np.einsum("t,tci->ci", x[:k], terms) + x[k:, None])
        return np.sum(prior * x * x) / 2 - np.einsum("i,ci,ci->", weights, Y, np.log(P)), P

    x = np.zeros(len(low)).clip(low, high)
    value, P = loss(x)
    for _ in range(50):
        excess, spread = weights * (P - Y), weights * P
        slopes = np.r_[np.einsum("tci,ci->t", terms, excess), excess.sum(axis=1)] + prior * x
        centered = terms - np.einsum("tci,ci->ti", terms, P)[:, None]
        across = np.einsum("tci,ci->tc", centered, spread)
        along = linalg.matmul((centered * spread).reshape(k, -1), centered.reshape(k, -1).T)
        among = np.diag(spread.sum(axis=1)) - linalg.matmul(spread, P.T)
        H = np.block([[along, across], [across.T, among]]) + np.diag(prior)
        free = (low < high) & ((x > low) | (slopes < 0))
        while True:  # hold at its bound any slope that the step would push past it
            step, L = np.zeros(len(x)), linalg.shifted_cholesky(H[free][:, free])
            step[free] = linalg.solve(L, -slopes[free, None])[:, 0]
            if not np.any(blocked := (x <= low) & (step < 0)):
                break
            free &= ~blocked
        if np.abs(step).max() < 1e-10:
            break
        # Go no further than the first bound, and back off until the loss falls.
        step *= min(1.0, np.min((low - x)[step < 0] / step[step < 0], initial=1.0))
        before = value
        while True:
            moved = np.where(x + step < low + 1e-12, low, x + step)
            value, P = loss(moved)
            if not value > before * (1 + 1e-12):
                break
            step /= 2
        x = moved
    return x


def _temperature(scores: Array, Y: Array, weights: Array) -> float:
    """Find the factor at which the expected score, which rises with it, meets the true one."""
    goal, low, high = np.einsum("i,ci,ci->", weights, Y, scores), 1e-2, 1e4
    for _ in range(20):
        middle = np.sqrt(low * high)
        if np.einsum("i,ci,ci->", weights, softmax(middle * scores), scores) < goal:
            low = middle
        else:
            high = middle
    return float(np.sqrt(low * high))
