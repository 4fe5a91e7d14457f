"""The share of the effects in a prediction; the distance terms have the rest."""

from collections.abc import Callable

import numpy as np

from .._numerics import Array

_SHARES = np.linspace(0, 1, 21)
# On few rows the likeliest share does no better than a fixed one, so a prior pulls it there.
_USUAL_SHARE, _PULL = 0.3, 100


def likeliest_share(
    cost: Callable[[float], float], least: float = 0.0, usual: float = _USUAL_SHARE
) -> float:
    """Return the share that held-out rows favour, given their −log likelihood at each."""
    options = _SHARES[least <= _SHARES]
    costs = [cost(share) + _PULL * (share - usual) ** 2 for share in options]
    return float(options[np.argmin(costs)])


def least_squares_share(plain: Array, linked: Array, weights: Array) -> float:
    """Do the same for normal errors, from the two models' own. The weights count rows."""
    unit, n = max(np.abs(plain).max(initial=0), np.abs(linked).max(initial=0)) or 1.0, weights.sum()

    def cost(share: float) -> float:
        errors = ((1 - share) * plain + share * linked) / unit
        return n / 2 * np.log(np.sum(weights * errors**2) + 1e-300)

    return likeliest_share(cost)
