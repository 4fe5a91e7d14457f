"""Independent jobs on threads of our own, one for each core.

LAPACK cannot be called inside ``prange``, and it shares a small matrix among cores poorly. So
many small solves run side by side here, each with BLAS and the compiled loops on one thread. All
the heavy calls release the GIL. Jobs are short, so that Ctrl-C waits only for those under way.
"""

import ctypes
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

import numba
from scipy.linalg import cython_blas

Job = TypeVar("Job")
Result = TypeVar("Result")

_WORKER = "minlearn-worker"
_counting = threading.Lock()
_earlier_counts: list[int] = []  # BLAS's threads, as each caller still at work found them


def is_worker() -> bool:
    """Say whether this thread is running one of several jobs."""
    return threading.current_thread().name.startswith(_WORKER)


@cache
def _openblas(verb: str) -> Callable[..., Any]:
    """Find OpenBLAS's get or set function for threads. Another BLAS is left to manage its own."""
    library = ctypes.CDLL(cython_blas.__file__)
    names = (f"{prefix}openblas_{verb}_num_threads" for prefix in ("scipy_", ""))
    return next((getattr(library, name) for name in names if hasattr(library, name)), lambda *_: 1)


@contextmanager
def one_blas_thread(wanted: bool = True) -> Iterator[None]:
    """Hold scipy's BLAS to one thread. The last caller to leave restores the first one's count.

    Its threads spin for a tenth of a second after a call, so hold it between rounds of jobs too.
    """
    if not wanted:
        yield
        return
    with _counting:
        _earlier_counts.append(_openblas("get")())
        _openblas("set")(1)
    try:
        yield
    finally:
        with _counting:
            _openblas("set")(_earlier_counts.pop())


def _own_cores(turn: int, n_threads: int) -> None:
    """Keep this thread to its share of the cores, since Linux often wakes two on the same one."""
    with suppress(AttributeError, OSError):  # another system, or fewer cores than threads
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[turn::n_threads])


def each(
    function: Callable[[Job], Result], jobs: Iterable[Job], worthwhile: bool = True
) -> list[Result]:
    """Return ``[function(job) for job in jobs]``, using all the cores if that is `worthwhile`."""
    jobs = list(jobs)
    n_threads = min(numba.config.NUMBA_NUM_THREADS, len(jobs))
    if n_threads < 2 or not worthwhile or is_worker():
        return [function(job) for job in jobs]
    turns, submitted = iter(range(n_threads)), threading.Event()

    def settle() -> None:
        _own_cores(next(turns), n_threads)
        submitted.wait()  # or this thread might take the core from the one that starts the others

    with one_blas_thread(), ThreadPoolExecutor(n_threads, _WORKER, settle) as pool:
        try:
            results = pool.map(function, jobs)
        finally:
            submitted.set()
        return list(results)
