"""The automatic grid of `lam`: 100 values in equal ratios, down from where the model leaves its null."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.path.path_solver import PathSolver

LENGTH = 100
DEEP, SHALLOW = 1e-4, 1e-2
# A ridge grid starts where the model explains about twice this share of the null loss.
_RIDGE_START = 1e-3
_STEPS = np.linspace(0, 1, LENGTH)


def automatic_grid(solver: PathSolver, depth: float) -> Array:
    """Makes the grid. `depth` is its last value over its first, for the standardised lasso."""
    data, penalty, gradient = solver.data, solver.scaling.penalty, solver.null_gradient()
    penalised = ~penalty.free & (solver.scaling.scale > 0)
    if not penalised.any():
        return depth**_STEPS
    if data.l1_ratio > 0:
        top = penalty.entry_lam(gradient).max()
        # A gradient that is only rounding would give a grid of rounding.
        top = max(top, 1e-12 * penalty.unit / penalty.l1[penalised].min())
        bottom = top * depth * data.l1_ratio
        if not data.standardize:  # The column in the smallest units enters last.
            weights = solver.scaling.scale[penalised]
            bottom *= weights.min() / weights.max()
    else:
        # Ridge shrinks a direction by curvature/(curvature + lam·l2), and the loss by Σ g²/(lam·l2).
        curvature, l2 = (
            solver.null_loss / 3 if data.family.has_classes else penalty.unit,
            penalty.l2[penalised],
        )
        gain = ((gradient[:, penalised] ** 2).sum(0) / l2).sum() / (_RIDGE_START * solver.null_loss)
        top = max(gain, 100 * curvature / l2.min())
        bottom = curvature * depth / (np.median(l2) if data.standardize else l2.max())
    return top * (bottom / top) ** _STEPS
