"""The file format: one ``.npz`` of arrays, with a JSON header that says how they fit together.

Nothing is pickled. Only the record types that the caller lists can be rebuilt, and a SHA-256
digest of everything catches a file whose parts no longer belong together.
"""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from . import Array

FORMAT_VERSION = 1
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


def _encode(value: Any, arrays: dict[str, Array], records: Mapping[str, type], where: str) -> Any:
    """Return JSON data. Whatever JSON lacks becomes ``{"type": ..., "value": ...}``."""

    def inner(item: Any, name: Any = None) -> Any:
        return _encode(item, arrays, records, where if name is None else f"{where}.{name}")

    def tagged(kind: str, content: Any) -> dict[str, Any]:
        return {"type": kind, "value": content}

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, list):
        return [inner(item, i) for i, item in enumerate(value)]
    if isinstance(value, (tuple, range)):
        return tagged("tuple", inner(list(value)))
    if isinstance(value, Mapping):
        return tagged("dict", [[inner(key), inner(item, key)] for key, item in value.items()])
    if isinstance(value, np.random.Generator):
        return tagged("Generator", inner(value.bit_generator.state))
    if isinstance(value, np.random.RandomState):
        return tagged("RandomState", inner(value.get_state(legacy=False)))
    if records.get(type(value).__name__) is type(value):
        fields = {name: inner(item, name) for name, item in vars(value).items()}
        return tagged(type(value).__name__, fields)
    if hasattr(value, "__array__"):
        if (array := np.asarray(value)).dtype == object:
            return tagged("objects", inner(array.tolist()))
        arrays[where] = array
        return tagged("array", where)
    what = "a callable" if callable(value) else f"a {type(value).__name__}"
    raise ValueError(
        f"Cannot save {where}: it is {what}, and a saved model holds only data, never code. Use "
        "a named kernel or 'precomputed', or pickle the model."
    )


def _decode(data: Any, arrays: Mapping[str, Array], records: Mapping[str, type]) -> Any:
    def inner(item: Any) -> Any:
        return _decode(item, arrays, records)

    if not isinstance(data, dict):
        return [inner(item) for item in data] if isinstance(data, list) else data
    kind, content = data["type"], data["value"]
    if kind == "array":
        return arrays[content]
    if kind in records:
        return records[kind](**{name: inner(item) for name, item in content.items()})
    if kind in ("Generator", "RandomState"):
        state = inner(content)
        bits = getattr(np.random, _BIT_GENERATORS[_BIT_GENERATORS.index(state["bit_generator"])])()
        bits.state = state
        return getattr(np.random, kind)(bits)
    build: Any = {"tuple": tuple, "dict": dict, "objects": lambda v: np.array(v, dtype=object)}[
        kind
    ]
    return build(inner(content))


def _digest(content: Any, arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {list(array.shape)}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write(path: Any, content: dict[str, Any], records: Mapping[str, type]) -> None:
    """Write to a temporary file beside `path`, and rename it only when it is whole."""
    arrays: dict[str, Any] = {}
    encoded = {name: _encode(value, arrays, records, name) for name, value in content.items()}
    header = {"format": "minlearn", "format_version": FORMAT_VERSION, "content": encoded}
    arrays["header"] = np.array(json.dumps(header | {"sha256": _digest(encoded, arrays)}))
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: create the folder {target.parent} first.")
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(temporary, "xb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def damaged(path: Any, cause: object) -> ValueError:
    """Return the error for a file that cannot be trusted."""
    return ValueError(
        f"{path} is damaged or inconsistent ({cause}). Restore it from a copy, or save it again."
    )


def read(path: Any, records: Mapping[str, type]) -> dict[str, Any]:
    """Return what `write` was given."""
    foreign = ValueError(f"{path} is not a minlearn model. Pass a file written by minlearn.save.")
    with open(path, "rb") as file:
        if file.read(2) not in (b"PK", b"P", b""):
            raise foreign
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as archive:
                arrays = {name: np.asarray(archive[name]) for name in archive.files}
            header = json.loads(arrays.pop("header", np.array("null")).item())
        except Exception as error:  # zipfile, zlib, numpy and json each have their own
            raise damaged(path, f"truncated, corrupt or not a minlearn model: {error}") from error
    if not isinstance(header, dict) or header.get("format") != "minlearn":
        raise foreign
    version = header.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, which is newer than this minlearn can read "
            f"({FORMAT_VERSION}). Upgrade minlearn."
        )
    if version != FORMAT_VERSION or header.get("sha256") != _digest(header.get("content"), arrays):
        raise damaged(path, "its format version, header and arrays do not match its checksum")
    try:
        return {name: _decode(data, arrays, records) for name, data in header["content"].items()}
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise damaged(path, repr(error)) from error
