"""Accelerated proximal gradient (FISTA) with backtracking and restarts, on a quadratic model.

    θ ← prox(a + g(a)/(L·metric), lam/L),   a ← θ + momentum·(θ − the θ before),

where g is minus the model's gradient. It asks nothing of a penalty but its prox.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.penalties import Penalty

# After a step that met more curvature than L, L becomes this multiple of what it met.
_BACKTRACK = 1.3


@dataclass
class Fista:
    """Runs FISTA. `lipschitz` is L for each problem, and θ may be non-zero only where `allowed`."""

    penalty: Penalty
    lams: Array
    lipschitz: Array
    allowed: Array | None = None

    def minimise(
        self,
        hessian_times: Callable[[Array], Array],
        theta: Array,
        gradient: Array,
        most_steps: int,
        reduction: Array | float = 0.0,
        enough: Array | float = 1e-16,
    ) -> Array:
        """Stops once a step changes the gradient by `enough`, or by `reduction` of what the first did."""
        metric, limit = self.penalty.metric, None
        # The model's gradient is linear in θ, so each point carries its own along.
        point, slope, ahead, ahead_slope = theta, gradient, theta, gradient
        since_restart = np.zeros((len(theta), 1, 1))
        for _ in range(most_steps):
            threads.checkpoint()
            L = self.lipschitz[:, None, None]
            new = self.penalty.prox(ahead + ahead_slope / (L * metric), self.lams[:, None, None] / L)
            if self.allowed is not None:
                new = new * self.allowed
            move = new - ahead
            product = hessian_times(move)
            met = (move * product).sum((1, 2)) / ((move * move).sum(1) @ metric + 1e-300)
            if (met > self.lipschitz).any():
                self.lipschitz = np.where(met > self.lipschitz, _BACKTRACK * met, self.lipschitz)
                continue
            new_slope, moved = ahead_slope - product, self.lipschitz * np.abs(move).max((1, 2))
            since_restart = (since_restart + 1) * ((move * (new - point)).sum((1, 2), keepdims=True) > 0)
            momentum = since_restart / (since_restart + 3)
            ahead, ahead_slope = new + momentum * (new - point), new_slope + momentum * (new_slope - slope)
            point, slope = new, new_slope
            limit = moved * reduction + enough if limit is None else limit
            if (moved <= limit).all():
                break
        return point
