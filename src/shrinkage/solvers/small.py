"""Candidate solutions along a small problem's whole path, from one compiled loop."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.base import Block
from shrinkage.kernels import small_path as kernel
from shrinkage.kernels.lanes import WIDTH
from shrinkage.penalty import Penalty
from shrinkage.problem.loss import Loss
from shrinkage.solvers.active_set import ActiveSet

# The least by which a Newton step on a nearly fresh Hessian cuts the gradient's error.
_GAIN = 10.0


def small_path(block: Block, loss: Loss, penalty: Penalty, lams: Array, known: Array, goal: float) -> Array:
    """θ for lams[2:], given it for the first two. `goal` is the gap wanted, not divided by anything."""
    n, m = block.shape
    padded = -(-n // WIDTH) * WIDTH
    Z, rows = np.zeros((m, padded)), np.zeros((6, padded))
    Z[:, :n] = block.rows(np.arange(n)).T
    rows[kernel.Y], rows[kernel.Y, :n], rows[kernel.WEIGHT, :n] = loss.y[0, 0], loss.y[0], loss.weights
    if loss.offset is not None:
        rows[kernel.OFFSET, :n] = loss.offset[0]
    out = np.zeros((len(lams), m))
    out[:2] = known

    # An error ε in the gradient gives the lasso a gap of about ε·‖θ‖₁ + (ε/lam)², and ridge m·ε²/lam.
    if penalty.l1_ratio == 1:
        enough = [_GAIN * goal / 2, _GAIN * np.sqrt(goal) * penalty.l1[penalty.l1 > 0].min(initial=1), 1.0]
    else:
        enough = [np.inf, _GAIN * np.sqrt(goal * penalty.l2[penalty.l2 > 0].min(initial=1) / m), 0.5]
    solver = ActiveSet(np.zeros((m, m)), penalty.l1, penalty.l2, known[1], penalty.box)
    model = solver.G, np.zeros((1, m)), np.zeros(1), np.array([0.0, penalty.l2.any()]), solver.l1, solver.l2
    state = model, solver.factor, solver.theta, np.zeros((1, m)), rows.reshape(-1, WIDTH), 1e-9, np.inf
    kernel.path_kernel(loss.family.terms)(Z, rows, loss.family.shape, state, lams, np.array(enough), out)
    return out[2:]
