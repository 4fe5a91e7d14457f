"""Numeric input: X, regression targets and weights.

A numeric array is checked in blocks and passed on as it is, so a memory map or a float32 array is
never copied whole. Some messages hold phrases that scikit-learn's estimator checks look for.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from .._numerics import Array
from . import frames, lazy

_LARGEST = 1e100  # squares, and sums of them, must stay finite
_BLOCK_ENTRIES = 2**19


def is_missing(value: Any) -> bool:
    """Say whether one value is None, NaN, or pandas' NA or NaT."""
    return value is None or type(value).__name__ in ("NAType", "MaskedConstant") or value != value


def column_label(column: int, names: Sequence[str]) -> str:
    """Name a column in a message."""
    named = column < len(names) and names[column] != str(column)
    return f"column {column} ({names[column]!r})" if named else f"column {column}"


def _place(index: tuple[int, ...], names: Sequence[str], first_row: int = 0) -> str:
    row = f"row {index[0] + first_row}"
    return row if len(index) == 1 else f"{row}, {column_label(index[1], names)}"


def _as_numbers(values: Array, name: str, names: Sequence[str] = (), column: Any = ()) -> Array:
    """Return an array of a real type, with NaN for what is missing."""
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported. Pass {name}'s real and imaginary parts apart."
        )
    if values.dtype.names:
        raise ValueError(f"{name} is a structured array. Pass a plain 2-D array, or a frame.")
    if values.dtype == object and set(map(type, values.flat)) <= {float, int, bool, type(None)}:
        return values.astype(np.float64)
    out = np.empty(values.shape)
    for index, value in np.ndenumerate(values):
        dated = hasattr(value, "year") or "time" in type(value).__name__.lower()
        if dated or isinstance(value, (str, bytes)):
            kind = "text"
            remedy = "Encode it as numbers (one-hot for categories), or drop it"
            if dated:
                kind = "a date or time"
                remedy = "Convert it to a number, such as seconds"
            elif name == "sample_weight":
                remedy = "Convert it with pandas.to_numeric"
            where = _place((*index, *column), names)
            raise ValueError(f"{name} has {kind} ({str(value)[:40]!r}) at {where}. {remedy}.")
        try:
            out[index] = np.nan if np.ndim(value) == 0 and is_missing(value) else float(value)
        except TypeError as error:
            where = _place((*index, *column), names)
            raise TypeError(f"{name} must hold numbers, but not so at {where}: {error}") from None
    return out


def as_array(values: Any, name: str) -> Array:
    """Convert to a NumPy array without losing a mask, or turning a list's numbers into text."""
    if hasattr(type(values), "todense"):
        values = values.todense()
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        filled = values.data.astype(np.float64 if values.dtype.kind == "f" else object)
        filled[np.ma.getmaskarray(values)] = np.nan
        return filled
    try:
        if isinstance(values, (list, tuple)) and values and not isinstance(values[0], np.ndarray):
            objects = np.array(values, dtype=object)
            if any(issubclass(kind, (str, bytes)) for kind in set(map(type, objects.flat))):
                return objects
        return frames.values(values)
    except ValueError as error:
        raise ValueError(f"{name} must be rectangular, with rows of one length: {error}") from None


def _complain(value: float, name: str, where: str) -> ValueError:
    if np.isnan(value):
        problem = "NaN (a missing or masked value)"
        remedy = "Fill it in, or drop the row"
    elif np.isinf(value):
        problem = "infinity (inf)"
        remedy = "Replace it, or drop the row"
    else:
        problem = f"{value:.3g}, too large to square safely,"
        remedy = "Rescale the column"
    return ValueError(f"{name} contains {problem} at {where}. {remedy}.")


def _finite(
    values: Array, first_row: int, name: str, names: Sequence[str], allow_nan: bool
) -> Array:
    if type(values) is not np.ndarray:  # a Dask chunk may be masked or sparse
        values = _as_numbers(as_array(values, name), name)
    if values.dtype.kind != "f" or not values.size:
        return values
    step = max(1, _BLOCK_ENTRIES * len(values) // values.size)
    for start in range(0, len(values), step):
        block = values[start : start + step]
        if not -_LARGEST <= float(block.min()) <= float(block.max()) <= _LARGEST:
            for index in np.argwhere(_unusable(block, allow_nan))[:1]:
                where = _place(tuple(index), names, first_row + start)
                raise _complain(block[tuple(index)], name, where)
    return values


def _unusable(values: Array, allow_nan: bool) -> Array:
    size = np.abs(values, dtype=np.float64)
    return size > _LARGEST if allow_nan else ~(size <= _LARGEST)


def numbers(values: Any, name: str, allow_nan: bool = False, names: Sequence[str] = ()) -> Any:
    """Return a finite NumPy or Dask array of a real type, of any shape."""
    if frames.is_frame(values) and (names := frames.names(values)):
        pairs = enumerate(frames.columns(values))
        values = np.column_stack([_as_numbers(a, name, names, (j,)) for j, a in pairs])
    elif lazy.is_lazy(values):
        if values.dtype.kind not in "biuf":
            raise ValueError(f"{name} must be numeric, not {values.dtype}. Convert it with astype.")
        values = lazy.in_row_chunks(values)
    else:
        if not (array := as_array(values, name)).ndim:
            raise ValueError(f"{name} must be an array, list or frame; got {values!r:.60}.")
        values = _as_numbers(array, name)
    check = partial(_finite, name=name, names=names, allow_nan=allow_nan)
    return lazy.per_chunk(check, values, values.dtype)


def _sparse_matrix(X: Any, name: str, allow_nan: bool) -> Any:
    X = csr_array(X)
    for entry in np.flatnonzero(_unusable(_as_numbers(X.data, name), allow_nan))[:1]:
        index = int(np.searchsorted(X.indptr, entry, side="right")) - 1, X.indices[entry]
        raise _complain(X.data[entry], name, _place(index, ()))
    return X


def not_a_table(X: Any, name: str = "X") -> ValueError:
    """Return the error for values that do not have two axes."""
    return ValueError(
        f"{name} must be 2-D, with a row for each sample, but its shape is {X.shape}. Reshape your "
        "data: one row is frame.iloc[[i]] or [row]; one column is frame[[name]] or x[:, None]."
    )


def matrix(X: Any, name: str = "X", allow_nan: bool = False, names: Sequence[str] = ()) -> Any:
    """Return a finite 2-D NumPy array, CSR matrix or Dask array."""
    sparse = issparse(X) and X.ndim == 2
    X = _sparse_matrix(X, name, allow_nan) if sparse else numbers(X, name, allow_nan, names)
    if X.ndim != 2:
        raise not_a_table(X, name)
    for size, what in zip(X.shape, ("sample", "feature"), strict=True):
        if not size:
            raise ValueError(
                f"{name} is empty: it has 0 {what}(s) (shape={X.shape}) while a minimum of 1 is "
                "required."
            )
    return X


def in_memory(X: Any, user: str) -> Any:
    """Refuse a Dask array, for a job that needs all the rows at once."""
    if lazy.is_lazy(X):
        raise ValueError(f"{user} needs all its rows in memory. Pass X.compute(), or a sample.")
    return X


def require_y(y: Any) -> None:
    """Refuse a missing y."""
    if y is None:
        raise ValueError("This model requires y to be passed, but the target y is None.")


def one_per_row(values: Any, name: str, X: Any, most_axes: int) -> Any:
    """Check that there is an entry for each row of X, and lay the entries out as X is."""
    if values.ndim > most_axes or values.shape[:1] != X.shape[:1] or not values.size:
        shapes = f"({X.shape[0]},)" + f" or ({X.shape[0]}, n_targets)" * (most_axes > 1)
        raise ValueError(
            f"{name} has shape {values.shape}, but X has {X.shape[0]} rows. It must be {shapes}."
        )
    return lazy.alongside(values, X)


def _not_negative(weights: Array, first_row: int) -> Array:
    for row in np.flatnonzero(weights < 0)[:1]:
        raise ValueError(f"sample_weight is negative at row {first_row + row}. Use 0 or more.")
    return weights


def sample_weights(sample_weight: Any, X: Any) -> Any:
    """Return a weight of at least zero for each row, or None."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(X.shape[0], sample_weight)
    weights = one_per_row(numbers(sample_weight, "sample_weight"), "sample_weight", X, 1)
    weights = lazy.per_chunk(_not_negative, weights, weights.dtype)
    if not weights.any():
        raise ValueError("sample_weight is zero for every row. Give some rows a positive weight.")
    return weights


def labeled_weights(unlabeled: Array, weights: Array | None) -> Array:
    """Return the rows' weights, with zero for those that have no label."""
    weights = np.where(unlabeled, 0.0, 1.0 if weights is None else weights)
    if not weights.any():
        raise ValueError(
            "y has no labelled row: each is NaN, marked as unlabelled, or of zero weight. "
            "Label at least one."
        )
    return weights


def check_width(found: int, expected: int, owner: str, wanted: str = "the columns of fit") -> None:
    """Raise if new rows have the wrong number of columns, in scikit-learn's words."""
    if found != expected:
        raise ValueError(
            f"X has {found} features, but {owner} is expecting {expected} features as input. "
            f"Pass {wanted}."
        )
