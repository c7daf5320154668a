"""Batch gradient descent with weight decay, and a soft threshold for the L1 part:

    θ ← soft(θ·(1 − α·lam·l2) − α·∇loss, α·lam·l1)

The intercept has l1 = l2 = 0, so it does not decay. A given α is followed exactly. Otherwise each
step takes α from the curvature that the last one met (Barzilai and Borwein), halved until the cost
is sure to fall.
"""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.penalties.elastic_net import soft_threshold
from shrinkage.solvers.cost_function import EXACT, Cost, Descent

# A certificate costs a few iterations, so it is asked for at this interval, or every 5% of a long run.
_BETWEEN_PROOFS = 10
# A cost that has grown by this factor will not come back.
_DIVERGED = 1e8
# A move this small beside θ is rounding.
_STILL = 1e-15
# The share of the fall that a step promises which it must deliver.
_ENOUGH = 1e-4


def descend(cost: Cost, learning_rate: float | None, max_iter: int) -> Descent:
    """Runs gradient descent from θ = 0."""
    theta, rate, next_proof = cost.zeros(), learning_rate or 1.0, _BETWEEN_PROOFS
    stiffness = 1.0 if learning_rate else cost.stiffness
    value, gradient = cost(theta)
    costs = [value]
    while len(costs) <= max_iter:
        moved = _step(cost, theta, gradient, rate / stiffness)
        new_value, new_gradient = cost(moved)
        move, turn = moved - theta, new_gradient - gradient
        still = np.abs(move).max() <= _STILL * np.abs(theta).max()
        if learning_rate:
            if not new_value <= _DIVERGED * costs[0]:
                raise InputError(
                    f"Gradient descent diverged: with learning_rate={rate:g} the cost grew "
                    f"{new_value / costs[0]:.1e} times by iteration {len(costs):,}. Use a learning_rate "
                    f"below about {np.linalg.norm(move) / np.linalg.norm(turn):.2g}, or None for a safe one."
                )
        elif not still:
            promised, curved = (move * move * stiffness).sum() / rate, (move * turn).sum()
            # By convexity the second test also proves a fall, and it works below the cost's rounding.
            if not (new_value < value - max(_ENOUGH * promised, 1e-14 * value) or curved <= promised):
                rate /= 2
                continue
            rate = curved / (turn * turn / stiffness).sum() if curved > 0 else 2 * rate
        theta, value, gradient = moved, new_value, new_gradient
        costs.append(value)
        if still:
            return Descent(theta, np.array(costs), False)
        if len(costs) > next_proof:
            next_proof += max(_BETWEEN_PROOFS, len(costs) // 20)
            if cost.proof(theta).gaps[0] <= EXACT:
                return Descent(theta, np.array(costs), False)
    return Descent(theta, np.array(costs), True)


def _step(cost: Cost, theta: Array, gradient: Array, rates: Array | float) -> Array:
    """Takes one proximal step. `gradient` includes lam·l2·θ, which is the decay."""
    moved, penalty = theta - rates * gradient, cost.problem.penalty
    if penalty.l1_ratio == 0:
        return moved
    return soft_threshold(moved, rates * cost.lam * penalty.l1)
