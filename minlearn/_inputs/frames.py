"""pandas, polars and pyarrow tables, recognised without importing any of them."""

import sys
from typing import Any

import numpy as np

from .._numerics import Array

_FEW_ROWS = 32  # up to so many, one conversion to objects beats asking pandas for each column


def is_frame(X: Any) -> bool:
    """Say whether X is a table with named columns."""
    kind = type(X)
    return hasattr(kind, "column_names") or (hasattr(kind, "columns") and hasattr(kind, "to_numpy"))


def computed(X: Any) -> Any:
    """Bring a Dask frame into memory, and return anything else as it is."""
    lazy = isinstance(X, getattr(sys.modules.get("dask.dataframe"), "DataFrame", ()))
    return X.compute() if lazy else X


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


def decoded(column: Any) -> Any:
    """Spell out a pyarrow dictionary, whose gaps NumPy would otherwise fill with some level."""
    arrow_type: Any = getattr(column, "type", None) if hasattr(type(column), "cast") else None
    return column.cast(arrow_type.value_type) if hasattr(arrow_type, "index_type") else column


def columns(frame: Any) -> list[Array]:
    """Return each column's values. Converting the whole would turn dates into numbers."""
    if hasattr(type(frame), "column_names"):
        return [np.asarray(decoded(column)) for column in frame.columns]
    if not hasattr(type(frame), "items"):
        return [np.asarray(column) for column in frame]
    if len(frame) <= _FEW_ROWS and len(set(frame.dtypes)) > 1:
        return list(frame.to_numpy(dtype=object).T)
    if len(types := set(frame.dtypes)) == 1 and types.pop() == np.float64:
        return list(frame.to_numpy().T)
    return [np.asarray(column) for _, column in frame.items()]


def categoricals(X: Any) -> list[int]:
    """Return the positions of the columns whose type says that they are categories."""
    types = getattr(X, "dtypes", None) if is_frame(X) else ()
    words = (str(each).lower() for each in (X.schema.types if types is None else types))
    return [j for j, word in enumerate(words) if word.startswith(("categ", "enum", "dictionary"))]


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
    unseen, missing = sorted(set(found) - set(expected)), sorted(set(expected) - set(found))
    if unseen:
        message += "Feature names unseen at fit time:\n" + _listed(unseen)
    if missing:
        message += "Feature names seen at fit time, yet now missing:\n" + _listed(missing)
    if not unseen and not missing:
        moved = [f"{a} where {b} was" for a, b in zip(found, expected, strict=False) if a != b]
        message += "Feature names must be in the same order as they were in fit.\n" + _listed(moved)
    raise ValueError(message + "Select the columns with X[list(model.feature_names_in_)].")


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
