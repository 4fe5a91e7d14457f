import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=12, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
os.environ.setdefault("MPLBACKEND", "agg")


def pytest_configure(config):
    if config.getoption("numprocesses", None):  # a worker has one core; idle threads would spin
        os.environ.setdefault("NUMBA_NUM_THREADS", "1")
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def data_folder():
    if "MINLEARN_DATA" not in os.environ:
        pytest.skip("MINLEARN_DATA is not set")
    return Path(os.environ["MINLEARN_DATA"]).resolve()


@pytest.fixture
def data(data_folder):
    def load(name, n_targets=1):
        table = np.loadtxt(data_folder / f"{name}.csv.gz", delimiter=",", skiprows=1)
        return table[:, :-n_targets], table[:, -n_targets:].squeeze()

    return load
