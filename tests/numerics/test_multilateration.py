import naive
import numpy as np
import pytest
from helpers import close, compiled
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from minlearn import multilaterate


@pytest.mark.parametrize("solver", ["lm", "linear"])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-12, 0), (1e12, 0), (1, 1e6)])
def test_exact_distances_give_the_point(rng, solver, scale, shift):
    anchors, points = (rng.normal(size=(n, 3)) * scale + shift for n in (8, 20))
    close(multilaterate(anchors, cdist(points, anchors), solver=solver), points, 1e-8 * scale)


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.integers(1, 4),
    st.sampled_from([0.1, 1, 10]),
    st.sampled_from([1, 0.01]),
)
def test_minimum_is_global(seed, n_targets, noise, flatness):
    rng = np.random.default_rng(seed)
    anchors = rng.normal(size=(n_targets + 3, n_targets)) * np.geomspace(1, flatness, n_targets)
    delta = cdist(rng.normal(size=(1, n_targets)), anchors) + noise * rng.normal(size=len(anchors))
    found, best = multilaterate(anchors, delta)[0], naive.eq6(anchors, delta[0])
    assert naive.eq6_cost(found, anchors, delta[0]) <= naive.eq6_cost(best, anchors, delta[0]) * (
        1 + 1e-9
    )


def test_leaves_a_saddle_at_the_centroid():
    close(abs(multilaterate([[-1], [1]], [[3, 3]])), np.sqrt(6))
    close(np.linalg.norm(multilaterate([[1, 0], [-1, 0], [0, 1], [0, -1]], [[3] * 4])), np.sqrt(7))


def test_stays_in_the_affine_hull(rng):
    close(multilaterate(np.eye(4), 3 * rng.random((9, 4))).sum(axis=1), 1)
    close(multilaterate([[5, 6], [5, 6]], [[1, 2]]), [[5, 6]])


def test_nearest():
    close(multilaterate([[0], [4], [9]], [[3, 1, 2]], solver="nearest"), [[4]])


@compiled
def test_threaded_loop(rng):
    anchors, points = rng.normal(size=(8, 2)), rng.normal(size=(30_001, 2))
    close(multilaterate(anchors, cdist(points, anchors)), points)


def test_wrong_shape():
    with pytest.raises(ValueError, match="3 columns, but there are 2 anchors"):
        multilaterate([[0], [1]], [[1, 2, 3]])
