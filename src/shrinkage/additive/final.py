"""The last fit, of terms and penalties that no longer move: a convex problem, solved and certified."""

from typing import cast

import numpy as np

from shrinkage.additive.state import State
from shrinkage.arrays import Array
from shrinkage.design.interfaces import Design
from shrinkage.penalties.bounded import BoundedPenalty
from shrinkage.problem.certificate import certify
from shrinkage.problem.objective import Problem

_MOST_NEWTON_STEPS = 50
_STEPS, _STEP_SHARE = 60, 1e-4


def converge(state: State, bounded: Array, slopes: Array, goal: float) -> int:
    """Newton's method, until about `goal` is left to gain. Returns the number of steps.

    `bounded` coefficients may not be negative, so their L1 term is the linear one of `slopes`.
    """
    state.refresh_core()
    for count in range(_MOST_NEWTON_STEPS):
        residual = state.gradient - state.ridge * state.theta - slopes
        at_rest = bounded & (state.theta[0] <= 0) & (residual[0] <= 0)
        scales = np.append(state.ridge[:-1], state.diagonal[-1])
        if (left := ((residual * ~at_rest) ** 2 / scales).sum() / 2) <= goal:
            return count
        if bounded.any():
            fall = _bounded_step(state, residual, bounded, at_rest, slopes)
        else:
            fall = state.newton_step(_STEPS, max(_STEP_SHARE, 0.1 * goal / left))
        if fall == -np.inf:
            return count
        if not state.family.quadratic and fall > state.noise:
            state.refresh_core()
    return _MOST_NEWTON_STEPS


def _bounded_step(state: State, residual: Array, bounded: Array, fixed: Array, slopes: Array) -> float:
    """A step of the active-set method: Newton's on the free coefficients, as far as the first bound."""
    theta = state.theta[0]
    while True:
        step, change = state.solve(residual, _STEPS, _STEP_SHARE, fixed)
        if not (stuck := bounded & (theta <= 0) & (step[0] < 0)).any():
            break
        fixed = fixed | stuck
    crossing = bounded & (theta + step[0] < 0)
    if crossing.any():
        # Stopping them all at their bounds often finds the right set at once.
        projected = np.where(crossing, -theta, step)
        product, own = state.hessian_times(projected)
        if np.vdot(projected, residual - product / 2) > 0:
            return state.move(projected, own, slopes)
        reach = np.divide(theta, -step[0], np.ones(len(theta)), where=crossing)
        step, change = step * reach.min(), change * reach.min()
        step[0, reach.argmin()] = -theta[reach.argmin()]
    return state.move(step, change, slopes)


def gap_of(state: State, bounded: Array, slopes: Array, null_loss: float) -> float:
    """The duality gap over the null model's loss, from the certificate that every model gets."""
    lower, upper = np.where(bounded, 0, -np.inf), np.full(len(bounded), np.inf)
    # Any mix strictly between 0 and 1 tells the penalty that it has both terms.
    penalty = BoundedPenalty(slopes, state.ridge, 0.5, null_loss or 1.0, lower=lower, upper=upper)
    problem = Problem(cast(Design, state.design), state.loss, penalty, intercept=True)
    return float(certify(problem, np.arange(len(bounded)), state.theta[None], np.ones(1)).gaps[0])
