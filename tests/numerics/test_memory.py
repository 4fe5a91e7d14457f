import sys

import pytest
from helpers import compiled, python

from minlearn._numerics import memory


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/a/b",
            {
                "a/b/memory.max": "max",
                "a/memory.max": "900",
                "a/memory.current": "500",
                "a/memory.stat": "inactive_file 40\nactive_file 60",
            },
        ),
        (
            "4:memory:/a",
            {"memory/a/memory.limit_in_bytes": "900", "memory/a/memory.usage_in_bytes": "400"},
        ),
    ],
)
def test_container_limits_count(tmp_path, monkeypatch, membership, files):
    for name, text in (
        files | {"self/cgroup": membership, "meminfo": "MemAvailable: 9 kB"}
    ).items():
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
