"""The compile policy, and the one door to every parallel loop.

A compiled loop comes as a pair: a serial function over the rows ``start:stop``, and a thin
driver that shares blocks of rows among threads. `run` chooses between them, because numba's
thread pools are not safe everywhere: GNU OpenMP hangs in a forked child, and the workqueue layer
aborts when two threads enter it. Each row is computed alone, so both give the same bits.

numba's cache misses edits to callees in other files, so compiled code calls only within its file.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache

from . import threads
from .memory import spans

# Costs are counted in multiply-adds.
_SMALL_JOB = 5e6  # below this, waking threads (or compiling the driver) costs more than it saves
# numba's threads spin for some milliseconds after a loop, which starves a BLAS call that follows.
_SMALL_JOB_BEFORE_BLAS = 1.2e8
_LONGEST_CALL = 5e8  # Ctrl-C waits for a compiled call, so each stays short

# If OpenMP has started before this import, that may have been in a parent process.
_HOME_PROCESS = None if threads.layer() == "omp" else os.getpid()
_driver_in_use = threading.Lock()


class _Cache(FunctionCache):
    """numba's cache on disk, which is done without if it is broken or the disk is full."""

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(Exception):
            return super().load_overload(*arguments)
        with suppress(OSError):
            self.flush()
        return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)


def _compile(function: Callable[..., Any], **further: object) -> Any:
    # Full fastmath would assume that NaN never occurs; these two flags give all of its speed.
    options = {
        "nogil": True,
        "fastmath": {"reassoc", "contract"},
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
    } | further
    dispatcher: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = _Cache(function)
    return dispatcher


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a serial function on its first call."""
    return _compile(function)


def in_place(function: Callable[..., Any]) -> Any:
    """Compile, sooner, a serial function that allocates nothing."""
    return _compile(function, _nrt=False)


def inner(function: Callable[..., Any]) -> Any:
    """Compile, sooner, a function that only compiled code calls, and that allocates nothing."""
    return _compile(function, no_cpython_wrapper=True, _nrt=False)


def as_written(function: Callable[..., Any]) -> Any:
    """Do as `inner` does, for a function that relies on the order of its sums."""
    return _compile(function, no_cpython_wrapper=True, _nrt=False, fastmath={"contract"})


def driver(function: Callable[..., Any]) -> Any:
    """Compile a ``prange`` loop on its first call. It must neither raise nor call LAPACK."""
    return _compile(function, parallel=True)


def frozen(value: Any) -> Any:
    """Make an array a C-ordered, read-only view, so that each loop compiles only once."""
    if not isinstance(value, np.ndarray):
        return value
    if value.flags.c_contiguous and not value.flags.writeable:
        return value
    view = np.ascontiguousarray(value).view()
    view.flags.writeable = False
    return view


def run(
    serial: Any,
    parallel: Any,
    n_rows: int,
    row_cost: float,
    inputs: tuple[Any, ...],
    outputs: tuple[Any, ...],
    before_blas: bool = False,
) -> None:
    """Call ``loop(start, stop, *inputs, *outputs)`` until all the rows are done."""
    arguments = (*map(frozen, inputs), *outputs)
    step = max(64, int(_LONGEST_CALL / max(row_cost, 1)))
    least = _SMALL_JOB_BEFORE_BLAS if before_blas else _SMALL_JOB
    is_large = n_rows * row_cost >= least and threads.count() > 1
    if is_large and (threads.are_in_use() or os.getpid() != _HOME_PROCESS):  # ours are always safe
        parts = spans(n_rows, min(step, 32 * (n_rows // (64 * threads.count()) + 1)))
        threads.parallel_map(lambda part: serial(part.start, part.stop, *arguments), parts)
        return
    threaded = is_large and _driver_in_use.acquire(blocking=False)
    try:
        loop = parallel if threaded else serial
        for start in range(0, n_rows, step):
            loop(start, min(start + step, n_rows), *arguments)
    finally:
        if threaded:
            _driver_in_use.release()
