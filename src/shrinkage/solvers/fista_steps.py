"""Newton steps for a group penalty where no Gram matrix pays, by accelerated proximal gradient."""

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.penalties import GroupPenalty
from shrinkage.solvers.steps import Stepper, Subproblem, total_curvature

_MOST_ITERATIONS = 400
# Away from least squares the model is itself off by about this share, so no step aims lower.
_MODEL_ERROR = 0.05


def attainable(sub: Subproblem, reduction: Array) -> Array:
    """As much of a cut in the gradient's error as one step should aim for."""
    return np.maximum(reduction, 1e-4 if sub.loss.family.quadratic else _MODEL_ERROR)


class FistaSteps(Stepper):
    def __init__(self, sub: Subproblem, penalty: GroupPenalty) -> None:
        self.sub, self.penalty, (self.metric, self.least) = sub, penalty, penalty.metric
        self.stiffness = np.zeros(len(sub.lams))

    def step(self, lanes: Array, theta: Array, gradient: Array, reduction: Array) -> Array:
        sub, lams = self.sub, self.sub.lams[lanes]
        curvature = sub.curvature(theta)
        stiffness = np.maximum(self.stiffness[lanes] / 2, total_curvature(curvature).max(1))
        reduction = attainable(sub, reduction)
        # The model's gradient is linear in θ, so each point carries its own along.
        point, slope, ahead, ahead_slope = theta, gradient, theta, gradient
        run, enough = np.zeros((len(lanes), 1, 1)), None
        for _ in range(_MOST_ITERATIONS):
            threads.checkpoint()
            z = ahead + ahead_slope / (stiffness[:, None, None] * self.metric)
            new = self.penalty.prox(z, (lams / stiffness)[:, None] * self.least)
            move = new - ahead
            bent = sub.hessian_times(curvature, move)
            met = (move * bent).sum((1, 2)) / ((move * move).sum(1) @ self.metric + 1e-300)
            if (met > stiffness).any():
                stiffness = np.where(met > stiffness, 1.3 * met, stiffness)
                continue
            new_slope, moved = ahead_slope - bent, stiffness * np.abs(move).max((1, 2))
            run = (run + 1) * ((move * (new - point)).sum((1, 2), keepdims=True) > 0)
            momentum = run / (run + 3)
            ahead, ahead_slope = new + momentum * (new - point), new_slope + momentum * (new_slope - slope)
            point, slope = new, new_slope
            enough = moved * reduction + 1e-16 if enough is None else enough
            if (moved <= enough).all():
                break
        self.stiffness[lanes] = stiffness
        return point
