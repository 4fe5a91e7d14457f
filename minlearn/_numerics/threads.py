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
_MOST_THREADS = 32  # OpenBLAS's wheels abort with over 64 callers, and the user may have some
_BLAS_CONTROLS = (
    ("scipy_openblas_get_num_threads", "scipy_openblas_set_num_threads"),
    ("openblas_get_num_threads", "openblas_set_num_threads"),
    ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
    ("BLASGetThreading", "BLASSetThreading"),  # Accelerate's, from macOS 15; 1 is one thread
)
_counting = threading.Lock()
_earlier_counts: list[int] = []  # BLAS's threads, as each caller still at work found them
if hasattr(os, "register_at_fork"):  # or a child might inherit the lock held
    _release = _counting.release
    os.register_at_fork(before=_counting.acquire, after_in_parent=_release, after_in_child=_release)


def is_worker() -> bool:
    """Say whether this thread is running one of several jobs."""
    return threading.current_thread().name.startswith(_WORKER)


def count() -> int:
    """Return the number of threads to use, which follows ``numba.set_num_threads``."""
    try:
        numba.threading_layer()
    except ValueError:  # nothing has set it, and asking would start numba's pool
        return numba.config.NUMBA_NUM_THREADS
    return numba.get_num_threads()


@cache
def _blas_threads() -> tuple[Callable[[], int], Callable[[int], Any]]:
    """Find the functions that get and set the threads of scipy's BLAS."""
    library = ctypes.CDLL(cython_blas.__file__)
    for getter, setter in _BLAS_CONTROLS:
        if hasattr(library, setter):
            return getattr(library, getter), getattr(library, setter)
    return lambda: 1, lambda _: None


@contextmanager
def one_blas_thread(wanted: bool = True) -> Iterator[None]:
    """Hold scipy's BLAS to one thread. The last caller to leave restores the first one's count.

    Its threads spin for a tenth of a second after a call, so hold it between rounds of jobs too.
    """
    if not wanted:
        yield
        return
    with _counting:
        _earlier_counts.append(_blas_threads()[0]())
        _blas_threads()[1](1)
    try:
        yield
    finally:
        with _counting:
            _blas_threads()[1](_earlier_counts.pop())


def _own_cores(turn: int, n_threads: int) -> None:
    """Keep this thread to its share of the cores, since Linux often wakes two on the same one."""
    with suppress(AttributeError, OSError):  # another system, or fewer cores than threads
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[turn::n_threads])


def each(
    function: Callable[[Job], Result], jobs: Iterable[Job], worthwhile: bool = True
) -> list[Result]:
    """Return ``[function(job) for job in jobs]``, using all the cores if that is `worthwhile`."""
    jobs = list(jobs)
    n_threads = min(count(), len(jobs), _MOST_THREADS)
    if n_threads < 2 or not worthwhile or is_worker():
        return [function(job) for job in jobs]
    turns, submitted = iter(range(n_threads)), threading.Event()

    def settle() -> None:
        _blas_threads()[1](1)  # Accelerate's setting belongs to each thread
        _own_cores(next(turns), n_threads)
        submitted.wait()  # or this thread might take the core from the one that starts the others

    with one_blas_thread(), ThreadPoolExecutor(n_threads, _WORKER, settle) as pool:
        try:
            results = pool.map(function, jobs)
        finally:
            submitted.set()
        return list(results)


def meanwhile(function: Callable[[], Result], worthwhile: bool) -> Callable[[], Result]:
    """Start a job of a second or two, to fill the cores' idle moments. Return what waits for it."""
    if count() < 2 or not worthwhile or is_worker():
        return function
    pool = ThreadPoolExecutor(1, _WORKER)
    job = pool.submit(function)
    pool.shutdown(wait=False)  # after an error or Ctrl-C it runs out unwatched
    return job.result
