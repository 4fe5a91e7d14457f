"""Finding out, without being told, which rows of a sample must be held out together.

Leaving out one row is honest only if a new row is as far from the training rows as they are from
each other. On a discrete design it is not far at all, and near duplicates are far too close.
"""

from dataclasses import replace

import numpy as np

from .._numerics import Array, linalg, neighbors
from .._numerics.memory import scattered
from .._warnings import warn
from .features import reciprocal
from .folds import MANY_REPEATS
from .sample import Sample, distinct

_PROBES = 200  # rows whose neighbours are examined, which finds a fraction of a few per cent
_PROBE_PAIRS = 1_500_000  # and fewer of a large sample, to keep this to some milliseconds
_NEIGHBORS = 64  # the largest cluster that is looked for
_MOST_COLUMNS = 64  # near duplicates are near in any of them
# How many times nearer its companions are than any other row, and how many of them it must have.
_SEPARATIONS = ((4, 1), (30, 1), (1000, 1), (2, 3))
_ROWS_PER_UNIT = 1.25  # about a third of the rows then have a twin, and so would as many new ones
_FEWEST_CLUSTERS = 12  # and three for each class; fewer are the shape of the data, not repeats


def mark(sample: Sample, n_classes: int, flexible: bool = False, searching: bool = False) -> Sample:
    """Return the sample with its replicates or groups marked, unless the user gave groups.

    Near duplicates matter only to a model that is `flexible` enough to learn rows by heart. Without
    any `searching`, doubtful repeats leave together, which errs only towards wide error bars.
    """
    if sample.groups is not None:
        if not np.ptp(sample.groups):
            raise ValueError(
                "groups has one label for all the rows of positive weight, so no group can be left "
                "out. Give at least two groups, or leave groups out."
            )
        return sample
    if len(sample) < len(sample.inverse) and _are_replicates(sample, searching):
        return replace(sample, replicates=True)
    clusters = _near_duplicates(sample, n_classes) if flexible and len(sample) >= 8 else None
    return sample if clusters is None else replace(sample, groups=clusters[sample.inverse])


def _are_replicates(sample: Sample, searching: bool) -> bool:
    """Say whether equal rows are separate observations, so that new rows will equal them too."""
    n_rows = len(sample.inverse)
    n_distinct = len(sample)
    if n_rows >= MANY_REPEATS * n_distinct:
        return True
    n_with_targets = len(distinct(np.c_[sample.inverse, sample.Y])[0])
    disagree = n_with_targets > 1.05 * n_distinct  # as copies would not
    # Chance explains the repeats if the columns, drawn apart, have fewer combinations than rows.
    combinations = 1.0
    most_levels = 1
    for column in sample.X[sample.inverse[scattered(n_rows, 5000)]].T:
        counts = np.unique(column, return_counts=True)[1]
        combinations /= np.sum((counts / counts.sum()) ** 2)
        most_levels = max(most_levels, len(counts))
        if combinations > 2 * n_rows:
            break
    else:  # any copied column passes that test alone, but it has many levels, seldom whole numbers
        is_integer = not np.any(sample.X % 1 > 0)
        return disagree or most_levels <= max(2 * n_rows**0.5, n_rows / 4 if is_integer else 0)
    # Otherwise the columns describe some unit, and only the user knows whether it will return.
    returning = searching and disagree and n_rows >= _ROWS_PER_UNIT * n_distinct
    # Where no column comes near to naming the unit, the rows are alike only for being coarse.
    if returning and 2 * max(len(np.unique(column)) for column in sample.X.T) > n_distinct:
        warn(
            f"X has only {n_distinct:,} distinct rows in {n_rows:,}, so new rows are expected to "
            "repeat them. If they will come from new subjects instead, pass groups= to fit, or "
            "errors will look too small."
        )
    return returning


def _near_duplicates(sample: Sample, n_classes: int) -> Array | None:
    """Number the clusters of rows that are far closer to each other than to anything else."""
    X = np.nan_to_num(sample.X[:, :: sample.X.shape[1] // _MOST_COLUMNS + 1])
    some = np.sort(X[-1000:], axis=0)
    n = len(some)
    n_levels = np.count_nonzero(np.diff(some, axis=0), axis=0)
    graded = n_levels >= min(n // 2, 2 * n**0.5)
    if not graded.any():
        return None
    spread = some[-1 - n // 10] - some[n // 10]
    gain = reciprocal(np.where(spread > 0, spread, np.ptp(some, axis=0)))
    U = ((X - some[n // 2]) * gain).clip(-1e3, 1e3)  # a wild cell would swamp the products
    radius, separation = _radius(U, graded)
    if not separation:
        return None
    clusters = neighbors.clusters_within(U, radius, MANY_REPEATS)
    sizes = np.bincount(clusters)
    if len(sizes) < (4 if separation >= 1000 else max(_FEWEST_CLUSTERS, 3 * n_classes)):
        return None
    if sizes.max() > max(MANY_REPEATS, 0.2 * len(U)) or sizes.mean() >= MANY_REPEATS:
        warn(
            f"The rows fall into about {len(sizes)} tight clusters. If new rows will come from new "
            "clusters, such as new subjects, pass groups= to fit, or errors will look too small."
        )
        return None
    return clusters


def _radius(U: Array, graded: Array) -> tuple[float, int]:
    """Return a distance that near duplicates keep within, and their separation; 0 if none shows.

    Only graded columns can separate rows: rows that merely share their categories are not alike.
    """
    probes = U[-int(np.clip(_PROBE_PAIRS / len(U), 32, _PROBES)) :]
    V = U[:, graded]
    squares = linalg.matmul(probes[:, graded], V.T, scale=-2.0)
    squares += linalg.squared_norms(V)
    count = min(_NEIGHBORS, len(U) // 3)
    near = neighbors.least(squares, count + 2)[0]
    steps = U.take(near, axis=0)
    steps -= probes[:, None]
    masks = np.c_[graded, np.ones(len(graded))]
    sums = linalg.matmul(np.square(steps, out=steps).reshape(near.size, -1), masks)
    lengths, in_all_columns = np.sqrt(sums.T).reshape(2, *near.shape)
    order = np.argsort(lengths, axis=1, kind="stable")
    outside = np.take_along_axis(lengths, order, axis=1)[:, 2:]
    inside = np.take_along_axis(in_all_columns, order, axis=1)
    inside = np.maximum.accumulate(inside, axis=1)[:, 1:-1]
    for separation, fewest in _SEPARATIONS:
        clear = outside > separation * inside
        clear[:, : fewest - 1] = False
        rows = np.flatnonzero(clear.any(axis=1))
        # So many would by chance on a line, and fewer in a plane.
        by_chance = len(probes) / (separation - 1) / separation ** (fewest - 1)
        if len(rows) > by_chance + 4 * np.sqrt(2 * by_chance) + 2:
            inside = inside[rows]
            outside = outside[rows]
            widths = np.where(clear[rows], outside / (inside + 1e-3 * outside.mean()), 0)
            edge = np.arange(len(rows)), widths.argmax(axis=1)
            return min(2 * np.quantile(inside[edge], 0.9), np.median(outside[edge]) / 2), separation
    return 0.0, 0
