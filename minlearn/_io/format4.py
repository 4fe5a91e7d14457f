"""Format 4: fitted parts as records of plain values, as docs/file-format.md specifies them.

Each part declares its own record, with `record`. A record names its type only where the key that
holds it does not. Training rows stand once, in one table, and a record's "rows" point into that.
"""

import dataclasses
from typing import Any

import numpy as np

from .._data.sample import distinct
from .._numerics import Array
from .._records import RECORDS
from .archive import Content, Unknown

VERSION = 4


def to_records(state: object) -> Content:
    """Return the file's "state", and its table of "rows"."""
    names = {cls: name for name, (cls, _) in RECORDS.items()}
    holders = []

    def plain(key: object, value: Any) -> object:
        if isinstance(value, tuple):
            return [plain(key, item) for item in value]
        if isinstance(value, dict):
            return {name: plain(name, item) for name, item in value.items()}
        if type(value) not in names:
            return value
        name = names[type(value)]
        pairs = zip(RECORDS[name][1], dataclasses.fields(value), strict=False)
        fields = {key: plain(key, getattr(value, field.name)) for key, field in pairs}
        if name != key:
            fields["type"] = name
        if fields.get("rows") is not None:
            holders.append(fields)
        return fields

    content = {"state": plain("state", state), "rows": None}
    tables: dict[int, Any] = {id(holder["rows"]): holder["rows"] for holder in holders}
    if tables:
        rows = np.vstack(list(tables.values()))
        first, inverse = distinct(rows)
        content["rows"] = rows[first]
        ends = np.cumsum([len(table) for table in tables.values()])
        indices = dict(zip(tables, np.split(inverse, ends), strict=False))
        for holder in holders:
            holder["rows"] = indices[id(holder["rows"])]
    return content


def from_records(key: str, value: Any, table: Array) -> Any:
    """Rebuild the value that stands under a key, given the table of rows."""
    if key == "rows" and value is not None:
        return table[value]
    if isinstance(value, (list, tuple)):
        return tuple(from_records(key, item, table) for item in value)
    if not isinstance(value, dict):
        return value
    name = value.get("type", key)
    if name in RECORDS:
        cls, keys = RECORDS[name]
        return cls(*(from_records(key, value[key], table) for key in keys))
    if "type" in value:
        raise Unknown(f"the record {name!r}")
    return {key: from_records(key, item, table) for key, item in value.items()}
