"""pandas, polars and pyarrow tables, recognised without importing any of them."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._numerics import Array

_FEW_ROWS = 32  # up to so many, one conversion to objects beats asking pandas for each column


def is_frame(X: Any) -> bool:
    """Say whether X is a table with named columns."""
    kind = type(X)
    return hasattr(kind, "column_names") or (hasattr(kind, "columns") and hasattr(kind, "to_numpy"))


class _Records(NamedTuple):
    """Rows that came as dicts, held as pyarrow holds a table."""

    column_names: list[Any]
    columns: list[Array]


def as_table(X: Any, names: tuple[str, ...] = ()) -> Any:
    """Bring a Dask frame into memory, and make a table of records, in the order of `names`."""
    lazy = isinstance(X, getattr(sys.modules.get("dask.dataframe"), "DataFrame", ()))
    if lazy:
        return X.compute()
    if isinstance(X, Mapping) and not hasattr(X, "tocsr"):
        raise ValueError("X is a dict. Pass [X] for one row, or pandas.DataFrame(X) for columns.")
    if not (isinstance(X, (list, tuple)) and X and all(isinstance(row, Mapping) for row in X)):
        return X
    keys = {str(key): key for row in X for key in row}
    if not keys.keys().isdisjoint(names):  # a key that a record lacks is a missing value
        keys = {name: keys.get(name, name) for name in names}
    cells = ((row.get(key) for row in X) for key in keys.values())
    return _Records(list(keys.values()), [np.fromiter(column, object, len(X)) for column in cells])


def _labels(frame: Any) -> list[Any]:
    return list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)


def names(X: Any) -> tuple[str, ...]:
    """Return a frame's column names as text; nothing for an array."""
    return tuple(map(str, _labels(X))) if is_frame(X) else ()


def feature_names(X: Any) -> Array | None:
    """Return a frame's column names, if they are all strings."""
    labels = _labels(X) if is_frame(X) else []
    all_text = labels and all(isinstance(label, str) for label in labels)
    return np.array(labels, dtype=object) if all_text else None


def values(column: Any) -> Array:
    """Convert a column, or a list. Beside a missing value, integers must not become floats.

    Text stays as objects: NumPy's own strings would each take the room of the longest.
    """
    if type(column) is np.ndarray:
        return column
    if hasattr(getattr(column, "type", None), "index_type"):  # NumPy would fill pyarrow's nulls
        return np.array(column.to_pylist(), dtype=object)
    if str(getattr(column, "dtype", "")).startswith(("String", "Categorical", "Enum", "Binary")):
        return np.asarray(column.to_numpy() if hasattr(column, "to_numpy") else column)
    array = np.asarray(column)
    floats = "float" in str(getattr(column, "dtype", getattr(column, "type", ""))).lower()
    if array.dtype == float and array.ndim == 1 and not floats and np.any(abs(array) >= 2.0**53):
        listed = getattr(column, "to_pylist", None) or getattr(column, "to_list", None)
        return np.array(listed() if listed else list(column), dtype=object)
    return array


def columns(frame: Any) -> list[Array]:
    """Return each column's values. Converting the whole would turn dates into numbers."""
    if hasattr(type(frame), "column_names"):
        return list(map(values, frame.columns))
    if not hasattr(type(frame), "items"):
        return list(map(values, frame))
    if len(frame) <= _FEW_ROWS and len(set(frame.dtypes)) > 1:
        return list(frame.to_numpy(dtype=object).T)
    if len(types := set(frame.dtypes)) == 1 and types.pop() == np.float64:
        return list(frame.to_numpy().T)
    return [values(column) for _, column in frame.items()]


def _types(X: Any) -> list[Any]:
    if not is_frame(X) or isinstance(X, _Records):
        return []
    return list(X.dtypes if hasattr(X, "dtypes") else X.schema.types)


def categoricals(X: Any) -> list[int]:
    """Return the positions of the columns whose type says that they are categories."""
    words = (str(each).lower() for each in _types(X))
    return [j for j, word in enumerate(words) if word.startswith(("categ", "enum", "dictionary"))]


def ordered_levels(X: Any) -> dict[int, list[Any]]:
    """Return the levels of each column whose type puts them in an order."""
    found = {}
    for j, kind in enumerate(_types(X)):
        kind = getattr(kind, "pyarrow_dtype", kind)
        if not getattr(kind, "ordered", str(kind).startswith("Enum")):
            continue
        if hasattr(kind, "categories"):
            found[j] = kind.categories.to_list()
            continue
        # pyarrow keeps them with the values, in each of its chunks.
        column = X.iloc[:, j].array.__arrow_array__() if hasattr(X, "iloc") else X[j]
        whole = column.combine_chunks() if hasattr(column, "chunks") else column
        found[j] = whole.dictionary.tolist()
    return found


def has_zone(X: Any, column: int) -> bool:
    """Say whether a column's type has a time zone, which NumPy's dates do not keep."""
    kind = _types(X)[column] if is_frame(X) else None
    return bool(getattr(kind, "time_zone", None) or getattr(kind, "tz", None))


def check_aligned(X: Any, **others: Any) -> None:
    """Raise if pandas would pair the rows otherwise than by position, as minlearn does."""
    ours: Any = getattr(X, "index", None)
    for name, other in others.items():
        theirs: Any = getattr(other, "index", None)
        if not (hasattr(ours, "isin") and hasattr(theirs, "isin")) or hasattr(ours, "compute"):
            continue
        is_alike = len(ours) == len(theirs) and ours.nlevels == getattr(theirs, "nlevels", 0)
        if is_alike and not ours.equals(theirs) and set(ours) == set(theirs):
            raise ValueError(
                f"X and {name} have the same index labels in another order, but rows are paired by "
                f"position. Pass {name}.loc[X.index]; or, if the order is right, {name}.to_numpy()."
            )


def check_same_order(expected: tuple[str, ...], found: tuple[str, ...]) -> None:
    """Raise if a column has moved, among names that are not all strings and so may be dropped."""
    pairs = zip(found, expected, strict=False)
    if expected != found and any(a != b and a in expected for a, b in pairs):
        check_same_names(np.array(expected, dtype=object), np.array(found, dtype=object))


def check_same_names(expected: Array | None, found: Array | None) -> None:
    """Raise if columns were renamed, dropped or moved. The wording is what scikit-learn tests."""
    if expected is None or found is None or np.array_equal(expected, found):
        return
    message = "The feature names should match those that were passed during fit.\n"
    unseen = sorted(set(found) - set(expected))
    missing = sorted(set(expected) - set(found))
    if unseen:
        message += "Feature names unseen at fit time:\n" + _listed(unseen)
    if missing:
        message += "Feature names seen at fit time, yet now missing:\n" + _listed(missing)
    if not unseen and not missing:
        moved = [f"{a} where {b} was" for a, b in zip(found, expected, strict=False) if a != b]
        message += "Feature names must be in the same order as they were in fit.\n" + _listed(moved)
    remedy = (
        "Add the missing columns, or rename others to them; then select" if missing else "Select"
    )
    raise ValueError(f"{message}{remedy} the columns with X[list(model.feature_names_in_)].")


def check_input_features(names: Any, attributes: dict[str, Any]) -> None:
    """Raise if these are not the names of the fitted columns, in scikit-learn's words."""
    if names is None:
        return
    if not np.array_equal(attributes.get("feature_names_in_", names), names):
        raise ValueError("input_features is not equal to feature_names_in_. Pass those, or None.")
    if len(names) != (count := attributes["n_features_in_"]):
        raise ValueError(f"input_features should have length equal to {count}, not {len(names)}.")


def _listed(names: list[str]) -> str:
    return "".join(f"- {name}\n" for name in names[:5] + ["..."] * (len(names) > 5))
