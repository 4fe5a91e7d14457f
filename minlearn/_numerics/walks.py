"""A learned expansion's value at each step of a walk, in which one column changes at a time.

The distance's sums over the features are kept for each reference, so a step need only swap the
parts of the features that it changes. Rotated features change all at once, but their part of r²
is ‖z‖² − 2z·c + ‖c‖², which is linear in the step but for one number that all references share.

The work is in single precision, which is four times as fast, and ample for a sampled estimate.
"""

import math

import numpy as np

from . import Array, linalg
from .dispatch import compiled, frozen

single = np.float32
_ONE, _TWO, _HALF, _LOG2_E, _MOST = map(single, (1, 2, 0.5, -math.log2(math.e), 40))
_C1, _C2, _C3, _C4, _C5, _C6 = (single(math.log(2) ** k / math.factorial(k)) for k in range(1, 7))


@compiled
def _decay(x: single) -> single:
    """Return exp(−x) to seven digits, as 2ⁿ × 2ʳ."""
    power = (x if x < _MOST else _MOST) * _LOG2_E
    n = np.floor(power + _HALF)
    r = power - n
    two_to_n = np.int32(np.int32(np.int32(n) + 127) << 23).view(single)
    return two_to_n * (_ONE + r * (_C1 + r * (_C2 + r * (_C3 + r * (_C4 + r * (_C5 + r * _C6))))))


@compiled
def _walk(
    ends: Array, starts: Array, changes: Array, origins: Array, start_sums: Array, C: Array,
    rotation: Array, cross_terms: Array, weights: Array, amplitudes: Array, coef: Array, out: Array,
) -> None:  # fmt: skip
    sums = np.empty((4, C.shape[1]), single)
    z = np.empty(rotation.shape[1], single)
    a1 = amplitudes[0]
    a2 = amplitudes[1]
    a3 = amplitudes[2]
    squares = sums[0]
    lengths = sums[1]
    rest = sums[2]
    values = sums[3]
    for i in range(len(ends)):
        start = starts[origins[i]]
        z[:] = 0.0
        for part in range(3):
            for k in range(len(values)):
                sums[part, k] = start_sums[origins[i], part, k]
        for f in range(len(start)):
            for g in range(len(z)):
                z[g] += start[f] * rotation[f, g]
        for step in range(out.shape[1]):
            moved = step == 0
            for f in range(len(start)):
                new = ends[i, f]
                old = start[f]
                if changes[i, f] != step or new == old:
                    continue
                moved = True
                change = new - old
                lift = single(0)
                row = C[f]
                cross_term = cross_terms[f]
                w = weights[0, f]
                b = weights[1, f]
                c = weights[2, f]
                d = weights[3, f]
                cap = weights[4, f]
                for g in range(len(z)):
                    lift += change * rotation[f, g] * (_TWO * z[g] + change * rotation[f, g])
                    z[g] += change * rotation[f, g]
                for k in range(len(row)):
                    p = abs(new - row[k])
                    q = abs(old - row[k])
                    p = p if p < cap else cap
                    q = q if q < cap else cap
                    squares[k] += w * (p - q) * (p + q) + (lift - change * cross_term[k])
                    lengths[k] += b * (p - q)
                    rest[k] += (c + d * (p + q)) * (p - q)
            for k in range(len(values) if moved else 0):
                r = np.sqrt(abs(squares[k]))
                radial = (a1 * (_ONE + r) + a2) * _decay(r)
                values[k] = radial + a3 * _decay(abs(lengths[k])) - (a1 + a2 + a3) - rest[k]
            for t in range(len(coef)):
                total = single(0)
                for k in range(len(values)):
                    total += coef[t, k] * values[k]
                out[i, step, t] = total


class Walker:
    """Walks from a few `starts`, given as features before any rotated ones are added."""

    def __init__(
        self, starts: Array, points: Array, mixing: Array | None, weights: Array, amplitudes: Array,
        coef: Array,
    ) -> None:  # fmt: skip
        n = starts.shape[1]
        roots = np.sqrt(weights[0, n:])
        w, b, c, d, caps = weights[:, :n]
        rotation = np.empty((n, 0)) if mixing is None else mixing[:, n:] * roots
        rotated = points[:, n:] * roots
        sums = []
        for start in starts:
            deltas = np.minimum(np.abs(points[:, :n] - start), caps)
            far = rotated - start @ rotation
            by_delta = linalg.matmul(deltas, np.c_[b, c])
            by_square = linalg.matmul(deltas**2, np.c_[w, d])
            squares = by_square[:, 0] + linalg.squared_norms(far)
            sums.append([squares, by_delta[:, 0], by_delta[:, 1] + by_square[:, 1]])
        cross_terms = 2 * np.einsum("fg,kg->fk", rotation, rotated)
        fixed = np.array(sums), points[:, :n].T, rotation, cross_terms, weights, amplitudes, coef.T
        self.starts, *self.fixed = (frozen(A.astype(single)) for A in (starts, *fixed))

    def __call__(self, ends: Array, changes: Array, origins: Array, n_steps: int) -> Array:
        """Return the (walks × steps, outputs) values. `changes` has the step of each feature."""
        out = np.empty((len(ends), n_steps, len(self.fixed[-1])))
        ends, changes, origins = map(frozen, (ends.astype(single), changes, origins))
        _walk(ends, self.starts, changes, origins, *self.fixed, out)
        return out.reshape(-1, out.shape[2])
