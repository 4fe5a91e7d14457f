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
    r, two_to_n = power - n, np.int32(np.int32(np.int32(n) + 127) << 23).view(single)
    return two_to_n * (_ONE + r * (_C1 + r * (_C2 + r * (_C3 + r * (_C4 + r * (_C5 + r * _C6))))))


@compiled
def _walk(
    ends: Array, starts: Array, turns: Array, origins: Array, start_sums: Array, C: Array,
    rotation: Array, pulls: Array, weights: Array, amplitudes: Array, coef: Array, out: Array,
) -> None:  # fmt: skip
    sums, z = np.empty((4, C.shape[1]), single), np.empty(rotation.shape[1], single)
    a1, a2, a3 = amplitudes[0], amplitudes[1], amplitudes[2]
    squares, lengths, rest, values = sums[0], sums[1], sums[2], sums[3]
    for i in range(len(ends)):
        start, z[:] = starts[origins[i]], 0.0
        for part in range(3):
            for k in range(len(values)):
                sums[part, k] = start_sums[origins[i], part, k]
        for f in range(len(start)):
            for g in range(len(z)):
                z[g] += start[f] * rotation[f, g]
        for step in range(out.shape[1]):
            moved = step == 0
            for f in range(len(start)):
                new, old = ends[i, f], start[f]
                if turns[i, f] != step or new == old:
                    continue
                moved, change, lift, row, pull = True, new - old, single(0), C[f], pulls[f]
                w, b, c, d = weights[0, f], weights[1, f], weights[2, f], weights[3, f]
                cap = weights[4, f]
                for g in range(len(z)):
                    lift += change * rotation[f, g] * (_TWO * z[g] + change * rotation[f, g])
                    z[g] += change * rotation[f, g]
                for k in range(len(row)):
                    p, q = abs(new - row[k]), abs(old - row[k])
                    p, q = p if p < cap else cap, q if q < cap else cap
                    squares[k] += w * (p - q) * (p + q) + (lift - change * pull[k])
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
        roots, (w, b, c, d, caps) = np.sqrt(weights[0, n:]), weights[:, :n]
        rotation = np.empty((n, 0)) if mixing is None else mixing[:, n:] * roots
        rotated, sums = points[:, n:] * roots, []
        for start in starts:
            gaps, far = np.minimum(np.abs(points[:, :n] - start), caps), rotated - start @ rotation
            by_gap = linalg.matmul(gaps, np.c_[b, c])
            by_square = linalg.matmul(gaps**2, np.c_[w, d])
            squares = by_square[:, 0] + linalg.squared_norms(far)
            sums.append([squares, by_gap[:, 0], by_gap[:, 1] + by_square[:, 1]])
        pulls = 2 * np.einsum("fg,kg->fk", rotation, rotated)
        fixed = np.array(sums), points[:, :n].T, rotation, pulls, weights, amplitudes, coef.T
        self.starts, *self.fixed = (frozen(A.astype(single)) for A in (starts, *fixed))

    def __call__(self, ends: Array, turns: Array, origins: Array, n_steps: int) -> Array:
        """Return the (walks, steps, outputs) values. `turns` has the step of each feature."""
        out = np.empty((len(ends), n_steps, len(self.fixed[-1])))
        ends, turns, origins = map(frozen, (ends.astype(single), turns, origins))
        _walk(ends, self.starts, turns, origins, *self.fixed, out)
        return out
