"""Threads, forks and caches, each in a new process."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from helpers import close, compiled, python

import minlearn

pytestmark = compiled
SETUP = """
        import numpy as np, minlearn
        X = np.random.default_rng(0).normal(size=(6000, 4))
        def fit(_=None):
            return minlearn.RLSRegressor(gamma=1, alpha=1, n_references=300).fit(X, X[:, 0])
"""


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_predicting_from_threads(layer):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        model = fit()
        expected = model.predict(X)
        with ThreadPoolExecutor(4) as pool:
            print(all(np.array_equal(p, expected) for p in pool.map(model.predict, [X] * 40)))
    """
    assert python(SETUP + code, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="2") == "True"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fitting_in_a_forked_child():
    code = """
        import multiprocessing
        def work(_):
            return fit().predict(X)
        expected = work(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(np.allclose(pool.map_async(work, [0, 1]).get(60), expected))
    """
    assert python(SETUP + code, NUMBA_NUM_THREADS="2") == "True"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forking_during_the_first_interval():
    code = """
        import os, signal, threading
        inside, forked, parent, pausing = threading.Event(), threading.Event(), os.getpid(), False
        def kernel(A, B):
            if pausing and os.getpid() == parent:
                inside.set()
                forked.wait()
            return (A @ B.T + 1) ** 2
        model = minlearn.RLSRegressor(kernel, alpha=1).fit(X[:200], X[:200, 0])
        pausing = True
        threading.Thread(target=model.predict_interval, args=(X[:3],)).start()
        inside.wait()
        if not os.fork():
            signal.alarm(60)
            print(np.shape(model.predict_interval(X[:3])), flush=True)
            os._exit(0)
        forked.set()
        os.wait()
    """
    assert python(SETUP + code) == "(2, 3)"


def test_the_pool_follows_numba_and_has_a_cap():
    code = """
        import numba, threading, time
        from minlearn._numerics import threads
        def count():
            job = lambda _: time.sleep(0.01) or threading.get_ident()
            return len(set(threads.parallel_map(job, X[:200])))
        print(count())
        numba.set_num_threads(3)
        print(count())
    """
    assert python(SETUP + code, NUMBA_NUM_THREADS="80").split() == ["32", "3"]


def test_a_job_in_the_meantime_returns_or_raises():
    code = """
        from minlearn._numerics import threads
        import threading
        begun = threading.Event()
        wait = threads.submit(lambda: begun.set() or 7)
        print(begun.wait(60), wait())
        wait = threads.submit(lambda: 1 / 0)
        try:
            wait()
        except ZeroDivisionError:
            print("raised")
    """
    assert python(code, NUMBA_NUM_THREADS="2").split() == ["True", "7", "raised"]


def test_jobs_may_have_jobs_and_leave_no_thread_behind():
    code = """
        import threading
        from minlearn._numerics import threads
        def row(i):
            return threads.parallel_map(lambda j: 10 * i + j, range(10))
        print(sum(threads.parallel_map(row, range(10)), []) == list(range(100)))
        for thread in set(threading.enumerate()) - {threading.main_thread()}:
            thread.join(60)
        print(threading.active_count())
    """
    assert python(code, NUMBA_NUM_THREADS="3").split() == ["True", "1"]


def test_the_additive_model_beside_the_distances_equals_one_after_them():
    code = """
        import numba
        X, answers = X[:2500], []
        for count in (2, 1):
            numba.set_num_threads(count)
            model = minlearn.MLMRegressor().fit(X, np.sin(6 * X[:, 0] * X[:, 1]) + X[:, 2] ** 2)
            answers.append(model.predict(X[:50] + 0.03))
        print(np.abs(np.subtract(*answers)).max())
    """
    assert float(python(SETUP + code, NUMBA_NUM_THREADS="2")) < 1e-6


def test_numpys_vector_paths_change_nothing():
    code = """
        X = X[:3000].round(1)
        print(*minlearn.MLMRegressor().fit(X, np.sin(6 * X[:, 0] * X[:, 1])).predict(X[:50] + 0.03))
    """
    plain = "X86_V3 X86_V4 AVX2 FMA3 AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_ICL AVX512_SPR"
    answers = (python(SETUP + code, NPY_DISABLE_CPU_FEATURES=off).split() for off in ("", plain))
    close(*np.array(list(answers), dtype=float), 1e-6)


def test_thread_count_changes_nothing():
    code = """
        import hashlib
        X = np.random.default_rng(0).normal(size=(70_000, 4))
        clusters = minlearn.KMeans(30, max_iter=20).fit(X)
        model = minlearn.MLMRegressor(100, references="kmeans").fit(X[:700], np.sin(X[:700, 0]))
        located = minlearn.multilaterate(X[:9], np.abs(np.tile(X[:, :3], 3))).round(7)
        for values in clusters.labels_, clusters.cluster_centers_, model.references_, located:
            print(hashlib.sha256(values).hexdigest())
        print(model.predict(X)[::9999].round(7))
    """
    one, two = (python(SETUP + code, NUMBA_NUM_THREADS=n, OPENBLAS_NUM_THREADS=n) for n in "12")
    assert one == two


def test_nothing_is_writable(tmp_path):
    # A file in the place of each cache folder stops even root.
    ignored = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(Path(minlearn.__file__).parent, tmp_path / "minlearn", ignore=ignored)
    (blocked := copy / "_numerics" / "__pycache__").touch()
    code = f"""
        import sys; sys.path.insert(0, {str(tmp_path)!r})
        import math, minlearn
        assert minlearn.__file__.startswith({str(tmp_path)!r})
        model = minlearn.RLSRegressor(gamma=math.log(2), alpha=1, fit_intercept=False)
        print(model.fit([[0], [1]], [0, 3]).predict([[0], [1], [2]]).round(9).tolist())
    """
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert python(code, **nowhere) == "[0.4, 1.4, 0.775]"


def test_a_small_job_starts_no_threads():
    code = """
        from minlearn._numerics import distances
        assert not distances._sweep.signatures
        minlearn.MLMRegressor().fit(X[:300], X[:300, 0]).predict(X[:300])
        minlearn.RLSRegressor().fit(X[:300], X[:300, 0]).predict(X[:300])
        print(len(distances._sweep.signatures), len(distances._sweep_all.signatures))
    """
    assert python(SETUP + code) == "1 0"


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
@pytest.mark.parametrize(
    "job",
    [
        "minlearn.LapRLSRegressor().fit(X, np.r_[X[:50, 0], [np.nan] * 59_950])",
        "minlearn.MLMRegressor().fit(X, X[:, 0] * X[:, 1])",
    ],
    ids=["neighbours", "leaves"],
)
@pytest.mark.slow
def test_ctrl_c_reaches_work_on_our_threads(job):
    code = f"""
        import signal, threading, time, threadpoolctl
        X = np.random.default_rng(0).normal(size=(60_000, 10))
        before = threadpoolctl.threadpool_info()
        def when_working(*_):
            if threading.active_count() > 1:
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, when_working)
        signal.setitimer(signal.ITIMER_REAL, 0.5, 0.01)
        try:
            {job}
        except KeyboardInterrupt:
            for _ in range(100):  # a thread that was just starting ends by itself, unjoined
                time.sleep(0.02 * (threading.active_count() > 1))
            after = threadpoolctl.threadpool_info()
            print(threading.active_count(), all(library in after for library in before))
    """
    assert python(SETUP + code, NUMBA_NUM_THREADS="2") == "1 True"


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
def test_an_interrupted_fit_changes_nothing():
    code = """
        import signal
        model = fit()
        expected = model.predict(X)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            model.set_params(n_references=1.0, alpha="auto").fit(X, X[:, 1])
        except KeyboardInterrupt:
            print(np.array_equal(model.predict(X), expected), model.n_references_)
    """
    assert python(SETUP + code) == "True 300"


def test_a_thread_that_outlives_the_main_one():
    code = """
        import threading
        def serve():
            threading.main_thread().join()
            print(minlearn.MLMRegressor().fit(X[:300], X[:300, 0]).predict(X).shape)
        threading.Thread(target=serve).start()
    """
    assert python(SETUP + code, NUMBA_NUM_THREADS="2") == "(6000,)"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_imports_minlearn_after_a_fork():
    code = """
        import os, signal, numba, numpy as np
        numba.njit(lambda x: (x + 1).sum(), parallel=True)(np.ones(9))
        if not os.fork():
            signal.alarm(60)
            import minlearn
            X = np.random.default_rng(0).normal(size=(3000, 4))
            found = minlearn.pairwise_distances(X)[-1]
            print(np.allclose(found, np.linalg.norm(X - X[-1], axis=1)), flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(code, NUMBA_NUM_THREADS="2") == "True"


def test_a_broken_cache_or_a_full_disk_is_done_without(tmp_path):
    code = """
        import pathlib, os, numpy as np
        from numba.core import caching
        from minlearn._numerics import dispatch, walks
        fresh = lambda: dispatch.compiled(walks._decay.py_func)(0.0)
        print(fresh())
        for index in pathlib.Path(os.environ["NUMBA_CACHE_DIR"]).rglob("*.nbi"):
            index.write_bytes(b"broken")
        def full(*_):
            raise OSError(28, "No space left on device")
        caching.IndexDataCacheFile._open_for_write = full
        print(fresh())
    """
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)).split() == ["1.0", "1.0"]
