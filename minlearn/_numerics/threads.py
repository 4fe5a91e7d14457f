"""Independent jobs on threads of our own, one for each core.

LAPACK cannot be called inside ``prange``, and it shares a small matrix among cores poorly. So
many small solves run side by side here, each with BLAS and the compiled loops on one thread. All
the heavy calls release the GIL. Jobs are short, so that Ctrl-C waits only for those under way.

The caller works too, and takes back any job that no helper has begun. So a job may have jobs of
its own, and none waits for a thread. Helpers are slow to start, so they stay until BLAS is let go.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import Context
from functools import cache
from typing import TypeVar

import numba
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for it)
from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST_THREADS = 32  # OpenBLAS's wheels abort with over 64 callers, and the user may have some
_BLAS = ThreadpoolController().select(user_api="blas")

_counting = threading.Lock()
_restorers: list[Callable[[], None]] = []  # one for each caller that holds BLAS to one thread


@cache
def _helpers(n_threads: int) -> ThreadPoolExecutor:
    """Return the pool, in which the caller counts as one. They end when it is forgotten."""
    return ThreadPoolExecutor(n_threads - 1, "minlearn")


if hasattr(os, "register_at_fork"):  # or a child might inherit a lock held
    _release = _counting.release
    os.register_at_fork(before=_counting.acquire, after_in_parent=_release, after_in_child=_release)
    os.register_at_fork(after_in_child=_helpers.cache_clear)


def are_in_use() -> bool:
    """Say whether the cores are set aside for our own threads."""
    return bool(_restorers)


def layer() -> str | None:
    """Name the library behind numba's threads, if those have started."""
    try:
        return numba.threading_layer()
    except ValueError:
        return None


def count() -> int:
    """Return the number of threads to use, which follows ``numba.set_num_threads``."""
    # Asking numba would start its pool.
    wanted = numba.get_num_threads() if layer() else numba.config.NUMBA_NUM_THREADS
    return min(wanted, _MOST_THREADS)


@contextmanager
def one_blas_thread(wanted: bool = True) -> Iterator[None]:
    """Hold BLAS to one thread. The last caller to leave restores the first one's count.

    Its threads spin for a tenth of a second after a call, so hold it between rounds of jobs too.
    """
    if not wanted:
        yield
        return
    with _counting:
        _restorers.append(_BLAS.limit(limits=1).restore_original_limits)
    try:
        yield
    finally:
        with _counting:
            _restorers.pop()()
            if not _restorers:
                _helpers.cache_clear()


def submit(function: Callable[[], Result]) -> Callable[[], Result]:
    """Offer a job to the helpers, while BLAS is on one thread. Return what gets its result."""
    with suppress(RuntimeError):  # once the main thread has returned, pools take no more
        if count() > 1:
            future = _helpers(count()).submit(function)
            return cache(lambda: function() if future.cancel() else future.result())
    return cache(function)


def parallel_map(
    function: Callable[[Job], Result], jobs: Iterable[Job], worthwhile: bool = True
) -> list[Result]:
    """Return ``[function(job) for job in jobs]``, using all the cores if that is `worthwhile`."""
    jobs = list(jobs)
    if len(jobs) < 2 or not worthwhile or count() < 2:
        return list(map(function, jobs))
    waiting = enumerate(jobs)
    results = {}

    def work() -> None:
        try:
            for k, job in waiting:
                results[k] = Context().run(function, job)  # as on a helper, so it shows no progress
        finally:
            deque(waiting, 0)  # after an error, no other job starts

    with one_blas_thread():
        for finish in [work, *(submit(work) for _ in range(min(len(jobs), count()) - 1))]:
            finish()
    return [results.pop(k) for k in range(len(jobs))]
