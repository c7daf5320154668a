"""Anderson's acceleration of x ← f(x), for several problems at once.

The next x is Σ a_i·f(x_i) over the last few iterations, where Σ a_i = 1 and ‖Σ a_i·move_i‖ is least.
"""

import numpy as np

from shrinkage.arrays import Array

# Iterations remembered. With 2 it is no quicker than none, and beyond 8 little is gained.
_DEPTH = 6
# Added to the diagonal, as a share of it, to cover float32's rounding in the inner products.
_JITTER = 1e-5


class Anderson:
    def __init__(self, start: Array) -> None:
        self.points, self.moves = np.empty((2, len(start), _DEPTH, start[0].size), start.dtype)
        self.inner, self.count = np.zeros((len(start), _DEPTH, _DEPTH)), 0

    def mix(self, point: Array, move: Array) -> tuple[Array, Array]:
        """The next x and the length of `move`, given f(x) and the move from x that led to it."""
        count, slot, stored = len(point), self.count % _DEPTH, min(self.count + 1, _DEPTH)
        self.count += 1
        self.points[:, slot], self.moves[:, slot] = point.reshape(count, -1), move.reshape(count, -1)
        inner, eye = self.inner[:, :stored, :stored], np.eye(stored)
        inner[:, slot] = inner[:, :, slot] = (self.moves[:, :stored] @ self.moves[:, slot, :, None])[..., 0]
        shares = np.linalg.solve(inner + eye * (_JITTER * inner + 1e-200), np.ones((count, stored, 1)))
        shares = (shares / shares.sum(1, keepdims=True)).astype(point.dtype)
        mixed = shares.swapaxes(1, 2) @ self.points[:, :stored]
        return mixed.reshape(point.shape), np.sqrt(inner[:, slot, slot])
