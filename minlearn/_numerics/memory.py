"""Working within memory: blocks of rows, and refusing a job that cannot fit."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from . import Array

BLOCK_ENTRIES = 2**21  # 16 MB of float64
_ALWAYS_FITS = 2**26  # bytes; smaller jobs do not pay for asking the system

_PROC = Path("/proc")
_CGROUP = Path("/sys/fs/cgroup")


def blocks(n_rows: int, width: int, at_least: int = 1) -> list[slice]:
    """Cut the rows into even runs of about `BLOCK_ENTRIES` numbers, or `at_least` rows."""
    most = max(at_least, BLOCK_ENTRIES // max(width, 1))
    return spans(n_rows, math.ceil(n_rows / max(1, math.ceil(n_rows / most))))


def spans(n: int, size: int) -> list[slice]:
    """Cut ``range(n)`` into runs of `size`."""
    return [slice(start, min(start + size, n)) for start in range(0, n, max(size, 1))]


def dense(block: Any) -> Array:
    """Return rows of any numeric array, or of a sparse matrix, as C-ordered float64."""
    values = block.toarray() if hasattr(block, "toarray") else block
    return np.ascontiguousarray(values, dtype=np.float64)


def require(n_floats: float, job: str, remedy: str) -> None:
    """Raise `MemoryError` unless `n_floats` more float64 numbers fit."""
    needed = 8.0 * n_floats
    if needed > _ALWAYS_FITS and needed > (free := available()):
        raise MemoryError(
            f"{job} needs {needed / 1e9:,.1f} GB of memory, but {max(free, 0) / 1e9:,.1f} GB "
            f"is available. {remedy}"
        )


def available() -> float:
    """Bytes that this process can still take, under the machine's, container's and ulimit's cap."""
    return min([_machine_room(), *_container_room(), *_ulimit_room()])


def _fields(path: Path) -> dict[str, int]:
    """Read lines such as ``MemAvailable: 12 kB`` into bytes."""
    try:
        lines = [line.split() for line in path.read_text().splitlines()]
    except OSError:
        return {}
    return {
        words[0].rstrip(":"): int(words[1]) * (1024 if words[-1] == "kB" else 1)
        for words in lines
        if len(words) > 1 and words[1].isdigit()
    }


def _machine_room() -> float:
    with suppress(KeyError):
        return _fields(_PROC / "meminfo")["MemAvailable"]
    with suppress(AttributeError, ValueError, OSError):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return math.inf


def _container_room() -> list[float]:
    try:
        groups = [line.split(":", 2) for line in (_PROC / "self/cgroup").read_text().splitlines()]
    except OSError:
        return []
    versions = {
        "": ("memory.max", "memory.current", ""),
        "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    }
    room: list[float] = []
    for _, controller, path in groups:
        if controller not in versions:
            continue
        limit, usage, prefix = versions[controller]
        own = Path(path.lstrip("/"))
        for level in (own, *own.parents):  # any ancestor may set the limit
            folder = _CGROUP / controller / level
            with suppress(OSError, ValueError):  # absent, or "max"
                free = int((folder / limit).read_text()) - int((folder / usage).read_text())
                stat = _fields(folder / "memory.stat")  # the page cache gives way when asked
                cache = sum(stat.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
                room.append(free + cache)
    return room


def _ulimit_room() -> list[float]:
    if sys.platform == "win32":
        return []
    import resource

    used = _fields(_PROC / "self/status")
    limits = {"VmSize": resource.RLIMIT_AS, "VmData": resource.RLIMIT_DATA}
    return [
        soft - used.get(name, 0)
        for name, limit in limits.items()
        if (soft := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY
    ]
