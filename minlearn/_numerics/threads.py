"""Independent jobs on threads of our own, one for each core.

LAPACK cannot be called inside ``prange``, and it shares a small matrix among cores poorly. So
many small solves run side by side here, each with BLAS and the compiled loops on one thread. All
the heavy calls release the GIL. Jobs are short, so that Ctrl-C waits only for those under way.
"""

import ctypes
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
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
def one_blas_thread() -> Iterator[None]:
    """Hold scipy's BLAS to one thread. The last caller to leave restores the first one's count."""
    with _counting:
        _earlier_counts.append(_openblas("get")())
        _openblas("set")(1)
    try:
        yield
    finally:
        with _counting:
            _openblas("set")(_earlier_counts.pop())


def each(
    function: Callable[[Job], Result], jobs: Iterable[Job], worthwhile: bool = True
) -> list[Result]:
    """Return ``[function(job) for job in jobs]``, using all the cores if that is `worthwhile`."""
    jobs = list(jobs)
    n_threads = min(numba.config.NUMBA_NUM_THREADS, len(jobs))
    if n_threads < 2 or not worthwhile or is_worker():
        return [function(job) for job in jobs]
    with one_blas_thread(), ThreadPoolExecutor(n_threads, _WORKER) as pool:
        return list(pool.map(function, jobs))
