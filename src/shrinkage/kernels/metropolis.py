"""One Metropolis move for each coefficient of exp(−Σ w·(log(1 + e^η) − yη) − Σ rate_j·|θ_j|)."""

import math

from shrinkage.arrays import Array
from shrinkage.kernels.jit import inner, kernel


@inner
def _loss(y: Array, weights: Array, eta: Array, z: Array, step: float) -> float:
    total = 0.0
    for i in range(len(y)):
        moved = eta[i] + step * z[i]
        total += weights[i] * (max(moved, 0.0) + math.log(1 + math.exp(-abs(moved))) - y[i] * moved)
    return total


@kernel
def logistic_moves(
    columns: Array,
    y: Array,
    weights: Array,
    eta: Array,
    theta: Array,
    rates: Array,
    steps: Array,
    slack: Array,
) -> None:
    """Takes each step that raises the energy by less than its `slack`, and keeps θ and η up to date."""
    loss = _loss(y, weights, eta, columns[0], 0.0)
    for j in range(len(theta)):
        moved = _loss(y, weights, eta, columns[j], steps[j])
        if moved - loss + rates[j] * (abs(theta[j] + steps[j]) - abs(theta[j])) < slack[j]:
            loss = moved
            theta[j] += steps[j]
            for i in range(len(y)):
                eta[i] += steps[j] * columns[j, i]
