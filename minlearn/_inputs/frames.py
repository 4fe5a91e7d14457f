"""pandas and polars frames, recognised without importing either."""

from typing import Any

import numpy as np

from .._numerics import Array


def is_frame(X: Any) -> bool:
    """Say whether X is a table with named columns."""
    return hasattr(type(X), "columns") and hasattr(type(X), "to_numpy")


def columns(frame: Any) -> list[tuple[Any, Array]]:
    """Return each column's name and values. Converting the whole would turn dates into numbers."""
    pairs = frame.items() if hasattr(type(frame), "items") else ((c.name, c) for c in frame)
    return [(name, np.asarray(column)) for name, column in pairs]


def feature_names(X: Any) -> Array | None:
    """Return a frame's column names, if they are all strings."""
    if is_frame(X) and len(X.columns) and all(isinstance(name, str) for name in X.columns):
        return np.array(list(X.columns), dtype=object)
    return None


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
