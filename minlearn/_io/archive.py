"""The container: one ``.npz`` of arrays, with a JSON header that says how they fit together.

Nothing is pickled. Only plain values can be rebuilt, and a SHA-256 digest of
everything catches a file whose parts no longer belong together.
"""

import hashlib
import json
import math
import os
import shutil
import uuid
import zipfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._numerics import Array

Content = dict[str, Any]
FilePath = str | os.PathLike[str]

_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


class Unknown(Exception):
    """Something in a sound file that this version has no name for."""


def _encode(value: Any, arrays: dict[int, Array]) -> Any:
    """Return strict JSON. Whatever that lacks becomes ``{"type": ..., "value": ...}``."""

    def tagged(kind: str, content: object) -> Content:
        return {"type": kind, "value": _encode(content, arrays)}

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return tagged("float", str(value))
    if value is None or isinstance(value, (int, float, str)):
        return value
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, (tuple, range)):
        return tagged("tuple", list(value))
    if isinstance(value, Mapping):
        if "value" in value or not all(isinstance(key, str) for key in value):
            return tagged("dict", list(map(list, value.items())))
        return {key: _encode(item, arrays) for key, item in value.items()}
    if isinstance(value, np.random.Generator):
        return tagged("Generator", value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        return tagged("RandomState", value.get_state(legacy=False))
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in "OT":  # these hold pointers
            return tagged("objects" if array.dtype == object else "strings", array.tolist())
        arrays[id(array)] = array  # so that parts which share an array write it once
        return tagged("array", str(list(arrays).index(id(array))))
    what = "a callable" if callable(value) else f"a {type(value).__name__}"
    raise ValueError(
        f"Cannot save this model: it holds {what}, and a saved model holds only data, never code. "
        "Use a named kernel or 'precomputed', or pickle the model."
    )


def _decode(data: Any, arrays: Mapping[str, Array]) -> Any:
    if isinstance(data, list):
        return [_decode(item, arrays) for item in data]
    if not isinstance(data, dict):
        return data
    if "value" not in data:
        return {key: _decode(item, arrays) for key, item in data.items()}
    kind = data["type"]
    content = _decode(data["value"], arrays)
    match kind:
        case "array":
            return arrays[content]
        case "objects" | "strings":
            return np.array(content, dtype=object if kind == "objects" else "T")
        case "Generator" | "RandomState":
            name = _BIT_GENERATORS[_BIT_GENERATORS.index(content["bit_generator"])]
            bits = getattr(np.random, name)()
            bits.state = content
            return getattr(np.random, kind)(bits)
        case "float" | "tuple" | "dict":
            return {"float": float, "tuple": tuple, "dict": dict}[kind](content)
    return content | {"record": kind}  # formats 1 to 3 tagged their records too


def _digest(content: Any, arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {list(array.shape)}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write(path: FilePath, version: int, content: Content) -> None:
    """Write to a temporary file beside `path`, and rename it only when it is whole."""
    found: dict[int, Array] = {}
    encoded = _encode(content, found)
    arrays: Content = {str(number): array for number, array in enumerate(found.values())}
    header = {"format": "minlearn", "format_version": version, "content": encoded}
    arrays["header"] = np.array(json.dumps(header | {"sha256": _digest(encoded, arrays)}))

    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: create the folder {target.parent} first.")
    if os.path.exists(path) and not os.path.isfile(path):
        error = IsADirectoryError if os.path.isdir(path) else OSError
        raise error(f"Cannot save to {path}: it is a folder, a pipe or a device. Name a file.")
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    replacing = target.exists()
    opener = partial(os.open, mode=0o600)  # a new file is its owner's alone
    try:
        with open(temporary, "xb", opener=opener) as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if replacing:
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        if os.path.exists(temporary):
            temporary.unlink()


def damaged(path: FilePath, cause: object) -> ValueError:
    """Return the error for a file that cannot be trusted."""
    return ValueError(
        f"{path} is damaged or inconsistent ({cause}). Restore it from a copy, or save it again."
    )


def newer(path: FilePath, novelty: str) -> ValueError:
    """Return the error for a sound file that holds something unknown."""
    return ValueError(f"{path} has {novelty}, which is newer than this minlearn. Upgrade minlearn.")


def _arrays(file: BinaryIO) -> dict[str, Array]:
    """Read the members, unless they claim more bytes than the file has."""
    room = os.fstat(file.fileno()).st_size
    arrays = {}
    with zipfile.ZipFile(file) as members:
        if sum(member.file_size for member in members.infolist()) > room:
            raise ValueError("it is compressed, and minlearn writes no compressed files")
        for name in members.namelist():
            with members.open(name) as member:
                np.lib.format.read_magic(member)
                shape, _, dtype = np.lib.format.read_array_header_1_0(member)
                if math.prod(shape) * dtype.itemsize > room:
                    raise ValueError(f"{name} claims to be larger than the file")
            with members.open(name) as member:
                arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member)
    return arrays


def read(path: FilePath, newest: int) -> tuple[int, Callable[[], Content]]:
    """Return the file's version, and the function that decodes its content."""
    foreign = ValueError(f"{path} is not a minlearn model. Pass a file written by minlearn.save.")
    with open(path, "rb") as file:
        if file.read(2) not in (b"PK", b"P", b""):
            raise foreign
        try:
            arrays = _arrays(file)
            header = json.loads(arrays.pop("header", np.array("null")).item())
        except MemoryError:
            raise
        except Exception as error:  # zipfile, numpy and json each have their own
            raise damaged(path, f"truncated, corrupt or not a minlearn model: {error}") from error
    if not isinstance(header, dict) or header.get("format") != "minlearn":
        raise foreign
    version: Any = header.get("format_version")
    if isinstance(version, int) and version > newest:
        raise newer(path, f"format version {version}")
    content: Any = header.get("content")
    if header.get("sha256") != _digest(content, arrays):
        raise damaged(path, "its header and arrays do not match its checksum")
    return version, partial(_decode, content, arrays)
