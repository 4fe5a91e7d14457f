"""Reading ``monotonic_cst`` against the columns of a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._numerics import Array
from .schema import Schema


def signs(monotonic_cst: Any, schema: Schema) -> Array | None:
    """Return ``monotonic_cst`` as a sign for each column, or None if it asks for nothing."""
    if monotonic_cst is None:
        return None
    found = np.zeros(len(schema.kinds), dtype=int)
    if hasattr(monotonic_cst, "to_dict"):
        raise ValueError(
            "monotonic_cst is a Series, which could be meant by name or by position. Pass its "
            "to_dict() or its to_list()."
        )
    if isinstance(monotonic_cst, Mapping):
        for column, sign in monotonic_cst.items():
            found[schema.position(column, "monotonic_cst")] = sign
    elif len(monotonic_cst) != schema.n_columns:
        raise ValueError(
            f"monotonic_cst has {len(monotonic_cst)} entries, but X has {schema.n_columns} "
            "columns. Give 1, -1 or 0 for each, or a dict by name."
        )
    else:
        found[: schema.n_columns] = monotonic_cst
    for column in np.flatnonzero(found).tolist():
        if schema.kinds[column] in ("category", "code", "text", "ignored"):
            raise ValueError(
                f"monotonic_cst names X's {schema.label(column)}, which is categorical or text, "
                "and so has no order. Give it 0, or make it numbers or an ordered categorical."
            )
    return found if found.any() else None
