"""Finding the columns of a wide table that stand out. The others share one weight."""

import numpy as np

from ..._data import limits
from ..._data.features import Features, reciprocal
from ..._data.sample import Sample
from ..._numerics import Array, linalg, threads
from ..._numerics.memory import blocks, dense

_MOST_SCREENED = 100  # columns; each costs a pass over the table
_FEWEST_ROWS = 600  # however wide they are
_PRODUCT_WORK = 3e10  # multiply-adds for each target's products: about a second


def screen_columns(features: Features, sample: Sample, seen: Array) -> Array:
    """Mark the categories, and the columns that matter alone or in a product; all, if not wide."""
    if len(np.unique(features.source)) <= limits.WEIGHTED_COLUMNS:
        return np.ones(sample.X.shape[1], dtype=bool)
    used = np.zeros(sample.X.shape[1], dtype=bool)
    used[features.source[: features.n_codes]] = True
    if features.n_codes == len(features.source):
        return used
    rows = sample.where(seen).last(max(limits.SAMPLE_ENTRIES // len(features.source), _FEWEST_ROWS))
    U = dense(features(rows.X)[:, features.n_codes :])
    Y = rows.mean()
    U = U - U.mean(axis=0)
    Y = dense(Y - Y.mean(axis=0))
    chosen = _forwards(U, Y)
    for residuals in Y.T[: int(_PRODUCT_WORK / (len(U) * U.shape[1] ** 2))][:4]:
        chosen += _in_products(U, residuals)
    used[features.source[features.n_codes :][chosen]] = True
    return used


def _forwards(U: Array, Y: Array) -> list[int]:
    """Select columns while one or its square explains more than chance would; Y keeps the rest."""
    n, d = U.shape
    V = dense(np.c_[U, U * U])
    chosen = []
    V -= V.mean(axis=0)
    least = 1e-6 * linalg.squared_norms(V.T)  # what is left of a column that the others span
    floor = 1e-9 * linalg.squared_norms(Y.T)
    chance = 2 * np.log(2 * d * Y.shape[1]) + 2  # the largest of so many χ², with room to spare
    for used in range(min(_MOST_SCREENED, n // 4)):
        sizes = linalg.squared_norms(V.T)
        unexplained = linalg.squared_norms(Y.T)
        fractions = linalg.matmul(V.T, Y) ** 2 * reciprocal(unexplained + floor)
        fractions = fractions.max(axis=1) * reciprocal(np.where(sizes > least, sizes, 0.0))
        best = int(np.argmax(fractions >= fractions.max() * (1 - 1e-9)))  # ties ignore rounding
        if (n - used) * fractions[best] < chance:
            break
        chosen.append(best % d)
        axis = V[:, best : best + 1] / np.sqrt(sizes[best])
        for A in (V, Y):
            linalg.matmul(axis, linalg.matmul(axis.T, A), add_to=A, scale=-1.0)
    return chosen


def _in_products(U: Array, y: Array) -> list[int]:
    """Return the columns of the products that go with y by more than chance would."""
    # Tame both, since a product of long tails is large by chance in a few rows.
    U, y = (np.tanh(A * reciprocal(2 * np.atleast_1d(A.std(axis=0)))) for A in (U, y))
    U, y = ((A - A.mean(axis=0)) * reciprocal(np.atleast_1d(A.std(axis=0))) for A in (U, y))

    def largest(part: slice) -> Array:
        """Return each column's best product with one of these, or of these with an earlier one."""
        products = linalg.matmul((U[:, part] * y[:, None]).T, U[:, : part.stop]) ** 2 / len(U)
        np.fill_diagonal(products[:, part], 0.0)
        found = np.pad(products.max(axis=0), (0, U.shape[1] - part.stop))
        found[part] = np.maximum(found[part], products.max(axis=1))
        return found

    best = np.max(threads.parallel_map(largest, blocks(U.shape[1], U.shape[1])[::-1]), axis=0)
    leading = np.argsort(-best, kind="stable")[:_MOST_SCREENED]
    return leading[best[leading] > 6 * np.log(len(best))].tolist()
