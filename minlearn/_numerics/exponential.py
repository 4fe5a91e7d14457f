"""An exponential that vectorises, for the compiled loops of other files.

numba's cache does not see an edit here. After one, delete this folder's ``__pycache__``.
"""

import numpy as np

from .dispatch import compiled


@compiled
def decay(x: float) -> float:
    """Return exp(−x) for x ≥ 0. Unlike the C library's, this form vectorises."""
    t = min(x, 231.0)
    n = np.floor(0.5 - t * 1.4426950408889634)
    r = -t - n * 0.6931471805599453  # |r| ≤ ln 2 / 2, where 13 Taylor terms are exact
    p = 1 / 39916800 + r * (1 / 479001600)
    p = 1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * p))
    p = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * p)))
    p = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * p)))
    two_to_n = np.int64((np.int64(np.int32(n)) + 1023) << 52).view(np.float64)
    # Values under 1e-100 become 0: their products would be subnormal, which stalls BLAS.
    return p * two_to_n if x < 230.0 else 0.0
