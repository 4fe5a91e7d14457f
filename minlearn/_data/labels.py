"""Class labels: reading them, numbering them, weighting them, and telling which are absent."""

from collections import Counter
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._numerics import Array
from .._warnings import like_sklearn, warn
from . import arrays, cells, frames, lazy, limits
from .sample import numbered

_MANY_CLASSES = 2000  # up to so many, even one row for each is cheap to fit


def read(y: Any, X: Any) -> Any:
    """Return one label for each row, or a 2-D table of zeros and ones."""
    arrays.require_y(y)
    if lazy.is_lazy(y):
        y = lazy.in_row_chunks(y)
    elif issparse(y) or (frames.is_frame(y) and len(frames.names(y)) > 1):
        y = arrays.numbers(y, "y")
    else:
        y = arrays.as_array(y, "y")
    if y.ndim == 2 and y.shape[1] == 1:
        warn(
            "A column-vector y was passed when a 1d array was expected. Pass y.ravel().",
            like_sklearn("DataConversionWarning", UserWarning),
        )
        y = y[:, 0]
    y = arrays.one_per_row(y, "y", X, 2)
    return y if y.ndim == 1 else lazy.per_chunk(_on_or_off, y, np.int8)


def _on_or_off(Y: Array, first_row: int) -> Array:
    Y = arrays.as_array(Y, "y")
    for row in np.flatnonzero(~((Y == 0) | (Y == 1)).all(axis=1))[:1]:
        raise ValueError(
            f"Unknown label type: a 2-D y must hold only 0 and 1, a column for each label, but "
            f"row {first_row + row} does not. For several outputs, fit a classifier to each."
        )
    return Y.astype(np.int8)


def _missing(y: Array) -> Array:
    if y.dtype.kind in "OUT":
        blank = (isinstance(label, str) and not label.strip() for label in y.tolist())
        return np.array([a or arrays.is_missing(b) for a, b in zip(blank, y, strict=True)], bool)
    return y != y


def unlabeled(y: Array, marker: Any) -> Array:
    """Mark the rows that have no label."""
    absent = _missing(y)
    if isinstance(marker, str) and marker == "auto":
        if absent.any():
            return absent
        others = set(y.tolist()) - {-1}
        plain = not any(isinstance(label, Real) and float(label) < 0 for label in others)
        # −1 alone can only be the marker; beside one other class, it is a class.
        marker = -1 if plain and len(others) != 1 else None
    if marker is not None:
        absent[~absent] = [label == marker for label in y[~absent].tolist()]
    return absent


def checked(y: Array, first_row: int = 0) -> Array:
    """Check labels, and give those held as objects their natural type."""
    y = arrays.as_array(y, "y")  # a Dask chunk may be masked
    for row in np.flatnonzero(_missing(y))[:1]:
        raise ValueError(
            f"y contains NaN (a missing or empty label) at row {first_row + row}. Drop the row, "
            "or use LapRLSClassifier, which learns from unlabelled rows."
        )
    if y.dtype == object and len(y):
        if len({isinstance(label, str) for label in y}) > 1:
            raise ValueError("y mixes text and other labels. Convert them all to one type.")
        if isinstance(y[0], str) and max(map(len, y)) > limits.LONGEST_LABEL:
            raise ValueError(
                f"y has a label of over {limits.LONGEST_LABEL:,} characters. Pass the column of "
                "classes, or shorten their names."
            )
        y = np.array(y.tolist())
    if y.ndim != 1 or (y.dtype.kind in "cO" and len(y)):
        raise ValueError(
            f"Unknown label type: {type(y.flat[0]).__name__}. Convert the labels to integers, "
            "strings or booleans."
        )
    if y.dtype.kind == "f":
        for row in np.flatnonzero(np.isinf(y) | (y != np.round(y)))[:1]:
            raise ValueError(
                f"Unknown label type: continuous. y has {y[row]} at row {first_row + row}, and "
                "a class must be a whole number, a string or a boolean. Use a regressor."
            )
    return y


def classes_in(y: Any) -> Array:
    """Return the sorted, distinct labels."""
    y = lazy.per_chunk(checked, y, y.dtype)
    found = lazy.over_chunks(lambda _, chunk: np.unique(chunk, return_counts=True), y)
    labels, sizes = map(np.concatenate, zip(*(each for each in found if len(each[0])), strict=True))
    if labels.dtype.kind not in "UT":
        return np.unique(labels)
    counts: Counter[str] = Counter()
    for label, size in zip(labels.tolist(), sizes, strict=True):
        counts[label.strip()] += size
    return np.array(cells.one_spelling_each(counts), dtype=labels.dtype)


def positions(labels: list[Any], classes: Array) -> Array:
    """Find labels among the classes, or give −1. Spaces around one do not count, nor its case."""

    def plain(label: Any) -> Any:
        return label.strip().casefold() if isinstance(label, str) else label

    exact = {label: i for i, label in enumerate(classes.tolist())}
    loose = {plain(label): i for label, i in exact.items()}
    found = (exact.get(label, loose.get(plain(label), -1)) for label in labels)
    return np.fromiter(found, np.int32)


def check_count(n_classes: int, n_rows: int) -> None:
    """Refuse labels that are really IDs, before a column is made for each."""
    if n_classes > max(_MANY_CLASSES, n_rows / 2):
        raise ValueError(
            f"y has {n_classes:,} classes in {n_rows:,} rows, so it looks like IDs. "
            "Pass the column of labels, or use a regressor."
        )


def groups(values: Any, n_rows: int) -> Array | None:
    """Return a number for each row's group, or None."""
    if values is None:
        return None
    labels = arrays.as_array(values.compute() if lazy.is_lazy(values) else values, "groups")
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups has shape {labels.shape}, but X has {n_rows} rows. Give one label a row."
        )
    labels = labels.ravel()
    for row in np.flatnonzero(_missing(labels))[:1]:
        raise ValueError(
            f"groups has a missing value at row {row}. Give that row a group, if only its own."
        )
    if labels.dtype == object:
        found, inverse = cells.distinct(labels)
        labels = numbered(np.array([str(cell.typed).strip() for cell in found], object))[inverse]
    return np.unique(labels, return_inverse=True)[1]


def _numbered(y: Array, first_row: int, classes: Array) -> Array:
    labels, inverse = np.unique(checked(y, first_row), return_inverse=True)
    codes = positions(labels.tolist(), classes)[inverse]
    for row in np.flatnonzero(codes < 0)[:1]:
        raise ValueError(
            f"y has the label {y[row : row + 1].tolist()[0]!r} at row {first_row + row}, which is "
            f"not among the classes {classes.tolist()}. Drop such rows, or fit again with them; in "
            "batches, list every class in classes= at the first call of partial_fit."
        )
    return codes


def encode(y: Any, classes: Array) -> Any:
    """Replace each label with its place in `classes`."""
    return lazy.per_chunk(partial(_numbered, classes=classes), y, np.int32)


def weighted(
    class_weight: Any, classes: Array, codes: Any, weights: Any
) -> tuple[Any, Array | None]:
    """Multiply the rows' weights, which may be None, by their classes'. Return those too."""
    if class_weight is None:
        return weights, None
    if codes.ndim > 1:
        raise ValueError("class_weight needs one label for each row. Use sample_weight instead.")
    totals = sum(lazy.over_chunks(lambda _, c, w: np.bincount(c, w, len(classes)), codes, weights))
    if class_weight == "balanced":
        factors = np.sum(totals) / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    else:
        at = positions(list(class_weight), classes)
        strangers = [label for label, j in zip(class_weight, at, strict=True) if j < 0]
        if strangers and len(set(at)) <= len(classes):
            raise ValueError(
                f"class_weight names {strangers}, but the classes are {classes.tolist()}."
            )
        factors = np.ones(len(classes))
        factors[at[at >= 0]] = np.array(list(class_weight.values()))[at >= 0]
    if not np.any(factors * totals):
        raise ValueError("class_weight leaves every row with zero weight. Raise a class's weight.")
    by_row = lazy.per_chunk(lambda chunk, _: factors[chunk], codes, np.float64)
    return by_row if weights is None else by_row * weights, factors


def check_all_present(counts: Array, classes: Array) -> None:
    """Check the rows of `calibrate`, which would teach that a class absent from them is gone."""
    absent = classes[counts == 0].tolist()
    remedy = "Calibrate on rows that hold every class."
    if absent and len(absent) >= len(classes) - 1:
        raise ValueError(f"y has only one class, and none of {absent}. {remedy}")
    if absent:
        warn(f"y has no row of the classes {absent}, so they will hardly be predicted. {remedy}")
