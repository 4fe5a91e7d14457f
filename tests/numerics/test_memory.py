import sys

import pytest
from helpers import compiled, python

from minlearn._numerics import memory


@pytest.mark.parametrize(
    "files",
    [
        {"memory.max": "900", "memory.stat": "file 70\nanon 400"},
        {"memory/memory.limit_in_bytes": "900", "memory/memory.stat": "total_rss 400"},
        {"memory.max": "max", "memory.stat": "anon 400", "meminfo": "MemAvailable: 500"},
    ],
)
def test_container_limits_count(tmp_path, monkeypatch, files):
    for name, text in ({"meminfo": "MemAvailable: 9 kB"} | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_PROC", tmp_path)
    monkeypatch.setattr(memory, "_CGROUP", tmp_path)
    assert memory.available() == 500


@compiled
@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce this limit")
def test_ulimit_counts():
    code = """
        import resource, numpy as np, minlearn
        resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9, 3 * 10**9))
        X = np.random.default_rng(0).normal(size=(20_000, 2))
        try:
            minlearn.RLSRegressor(n_references=1.0).fit(X, X[:, 0])
        except MemoryError as error:
            print(error)
    """
    assert "GB of memory" in python(code, OPENBLAS_NUM_THREADS="2")
