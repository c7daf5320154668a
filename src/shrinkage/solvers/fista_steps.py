"""Newton steps for any penalty by FISTA, from products with the rows. No Gram matrix is formed."""

from functools import partial

import numpy as np

from shrinkage.arrays import Array
from shrinkage.solvers.fista import Fista
from shrinkage.solvers.steps import Stepper, Subproblem, total_curvature

_MOST_ITERATIONS = 400


class FistaSteps(Stepper):
    def __init__(self, sub: Subproblem, careful: bool) -> None:
        self.sub, self.lipschitz = sub, np.zeros(len(sub.lams))

    def step(self, lanes: Array, theta: Array, gradient: Array, reduction: Array) -> Array:
        sub = self.sub
        curvature = sub.curvature(theta)
        lipschitz = np.maximum(self.lipschitz[lanes] / 2, total_curvature(curvature).max(1))
        fista = Fista(sub.penalty, sub.lams[lanes], lipschitz, sub.allowed)
        hessian_times = partial(sub.hessian_times, curvature)
        theta = fista.minimise(hessian_times, theta, gradient, _MOST_ITERATIONS, sub.attainable(reduction))
        self.lipschitz[lanes] = fista.lipschitz
        return theta
