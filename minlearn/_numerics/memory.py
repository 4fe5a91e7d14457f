"""Working within memory: blocks of rows, and refusing a job that cannot fit."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from . import Array

BLOCK_ENTRIES = 2**21  # 16 MB of float64
_ALWAYS_FITS = 2**26  # bytes; smaller jobs do not pay for asking the system

_PROC = Path("/proc")
_CGROUP = Path("/sys/fs/cgroup")
# In each version of cgroups: the limit, and the part in use that cannot be given back.
_CONTAINER_FILES = ("memory.max", "anon"), ("memory/memory.limit_in_bytes", "total_rss")


def blocks(n_rows: int, width: int, at_least: int = 1) -> list[slice]:
    """Cut the rows into even runs of about `BLOCK_ENTRIES` numbers, or `at_least` rows."""
    most = max(at_least, BLOCK_ENTRIES // max(width, 1))
    return spans(n_rows, math.ceil(n_rows / max(1, math.ceil(n_rows / most))))


def spans(n: int, size: int) -> list[slice]:
    """Cut ``range(n)`` into runs of `size`."""
    size = max(size, 1)
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def scattered(n: int, count: int) -> Array | slice:
    """Index up to `count` of n rows, one from anywhere in each of so many runs.

    Every kth row would not do: in a table that repeats its years or classes, it may meet only one.
    """
    if n <= count:
        return slice(None)
    edges = np.arange(count + 1) * n // count
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def dense(block: Any) -> Array:
    """Return rows of any numeric array, or of a sparse matrix, as C-ordered float64."""
    values = block.toarray() if hasattr(block, "toarray") else block
    return np.ascontiguousarray(values, dtype=np.float64)


def check_memory(n_floats: float, job: str, remedy: str) -> None:
    """Raise `MemoryError` unless `n_floats` more float64 numbers fit."""
    needed = 8.0 * n_floats
    if needed > _ALWAYS_FITS and needed > (free := available()):
        raise MemoryError(
            f"{job} needs {needed / 1e9:,.1f} GB of memory, but {max(free, 0) / 1e9:,.1f} GB "
            f"is available. {remedy}"
        )


def available() -> float:
    """Bytes that this process can still take, under the machine's, container's and ulimit's cap."""
    room = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        room.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError):  # only Linux has the files
        room.append(_bytes(_PROC / "meminfo", "MemAvailable:"))
        import resource

        for name, limit in (("VmSize:", resource.RLIMIT_AS), ("VmData:", resource.RLIMIT_DATA)):
            if (soft := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
                room.append(soft - _bytes(_PROC / "self/status", name))
    for limit_file, used in _CONTAINER_FILES:
        with suppress(OSError, ValueError):  # absent, or "max"
            file = _CGROUP / limit_file
            room.append(int(file.read_text()) - _bytes(file.with_name("memory.stat"), used))
    return min(room)


def _bytes(path: Path, name: str) -> int:
    """Read a line such as ``MemAvailable: 12 kB``."""
    for words in map(str.split, path.read_text().splitlines()):
        if words[0] == name:
            return int(words[1]) * (1024 if words[-1] == "kB" else 1)
    raise OSError(f"{path} has no {name}")
