"""Independent jobs on threads of our own, one for each core.

LAPACK cannot be called inside ``prange``, and it shares a small matrix among cores poorly. So
many small solves run side by side here, each with BLAS and the compiled loops on one thread. All
the heavy calls release the GIL. Jobs are short, so that Ctrl-C waits only for those under way.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import numba
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for it)
from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Result = TypeVar("Result")

_WORKER = "minlearn-worker"
_MOST_THREADS = 32  # OpenBLAS's wheels abort with over 64 callers, and the user may have some
_BLAS = ThreadpoolController().select(user_api="blas")

_counting = threading.Lock()
_restorers: list[Callable[[], None]] = []  # one for each caller that holds BLAS to one thread
if hasattr(os, "register_at_fork"):  # or a child might inherit the lock held
    _release = _counting.release
    os.register_at_fork(before=_counting.acquire, after_in_parent=_release, after_in_child=_release)


def is_worker() -> bool:
    """Say whether this thread is running one of several jobs."""
    return threading.current_thread().name.startswith(_WORKER)


def layer() -> str | None:
    """Name the library behind numba's threads, if those have started."""
    try:
        return numba.threading_layer()
    except ValueError:
        return None


def count() -> int:
    """Return the number of threads to use, which follows ``numba.set_num_threads``."""
    # Asking numba would start its pool.
    return numba.get_num_threads() if layer() else numba.config.NUMBA_NUM_THREADS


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


def _can_start() -> bool:
    return count() > 1 and not is_worker() and threading.main_thread().is_alive()


def parallel_map(
    function: Callable[[Job], Result], jobs: Iterable[Job], worthwhile: bool = True
) -> list[Result]:
    """Return ``[function(job) for job in jobs]``, using all the cores if that is `worthwhile`."""
    jobs = list(jobs)
    if len(jobs) < 2 or not (worthwhile and _can_start()):
        return list(map(function, jobs))
    pool = futures.ThreadPoolExecutor(min(count(), _MOST_THREADS), _WORKER)
    with one_blas_thread():
        try:
            return [wait() for wait in [_start(pool, partial(function, job)) for job in jobs]]
        finally:
            pool.shutdown(cancel_futures=True)


def _start(pool: futures.Executor, function: Callable[[], Result]) -> Callable[[], Result]:
    """Return what waits for a job. Once the main thread has returned, pools take no more."""
    try:
        return pool.submit(function).result
    except RuntimeError:
        return function


def submit(function: Callable[[], Result], worthwhile: bool) -> Callable[[], Result]:
    """Start a job of a second or two, to fill the cores' idle moments. Return what waits for it."""
    if not (worthwhile and _can_start()):
        return function
    pool = futures.ThreadPoolExecutor(1, _WORKER)
    wait = _start(pool, function)
    pool.shutdown(wait=False)  # after an error or Ctrl-C it runs out unwatched
    return wait
