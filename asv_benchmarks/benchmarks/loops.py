"""The compiled loops on their own."""

import numpy as np

import minlearn


class Distances:
    params, param_names = [8, 32, 128], ["n_features"]

    def setup(self, n_features):
        self.X = np.random.default_rng(0).normal(size=(20_000, n_features))
        self.time_pairwise(n_features)

    def time_pairwise(self, n_features):
        minlearn.pairwise_distances(self.X, self.X[:1000])


class Multilateration:
    def setup(self):
        rng = np.random.default_rng(0)
        self.anchors = rng.normal(size=(64, 3))
        exact = minlearn.pairwise_distances(rng.normal(size=(100_000, 3)), self.anchors)
        self.distances = exact * rng.uniform(0.8, 1.2, exact.shape)
        self.time_multilaterate()

    def time_multilaterate(self):
        minlearn.multilaterate(self.anchors, self.distances)


class Clustering:
    params, param_names = [2, 8, 64], ["n_features"]

    def setup(self, n_features):
        rng = np.random.default_rng(0)
        blobs = rng.uniform(-10, 10, (100, n_features))
        self.X = blobs[rng.integers(100, size=50_000)] + rng.normal(size=(50_000, n_features))
        self.model = minlearn.KMeans(100, init=self.X[:100], max_iter=50, tol=0).fit(self.X)

    def time_fit(self, n_features):
        self.model.fit(self.X)

    def peakmem_fit(self, n_features):
        self.model.fit(self.X)

    def track_inertia(self, n_features):
        return self.model.inertia_
