"""Drawing the sample on which a fit makes its choices."""

from dataclasses import replace

import numpy as np

from .._core import limits
from .._core.data import Data
from .._core.sample import Sample
from .._solvers.problem import require_matrices
from .settings import Settings

_LARGEST = 250_000  # rows; half as many references would not fit in any memory


def draw(data: Data, settings: Settings, rng: np.random.Generator) -> tuple[Sample, Sample, int]:
    """Return the pool of possible references, the labelled sample, and the number to choose.

    The two are one unless unlabelled rows are used. Too many references are refused at once.
    """
    rule, source = settings.references, data
    if settings.use_unlabeled:
        source = replace(data, weights=None)
    count = rule.count(len(data))
    spare = 0 if rule.method == "given" else min(2 * count, _LARGEST)
    pool = Sample.draw(source, rng, at_least=max(spare, limits.FEWEST_SAMPLED))
    if pool.whole:
        count = rule.count(len(pool))
    elif rule.method != "given" and len(pool) < _LARGEST / 2:  # mostly duplicates
        count = min(count, len(pool))
    exact = rule.method != "given" and count >= len(pool) and (pool.whole or count == len(data))
    copies = (2 if settings.alphas.searched else 1) if exact else 4
    require_matrices(count, 8 if settings.use_unlabeled else copies)
    sample = Sample.draw(data, rng, limits.FEWEST_SAMPLED) if settings.use_unlabeled else pool
    return pool, sample, min(count, len(pool))
