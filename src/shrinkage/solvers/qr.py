"""Least squares on a known support by QR of the rows, for when the Gram matrix has lost the digits.

With R from the QR of [√w·Z; √(lam·l2)] and q = Qᵀ[√w·y; 0], θ = R⁻¹(q − R⁻ᵀ·lam·l1·sign θ).
"""

from functools import partial

import numpy as np
from scipy.linalg import lapack

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.penalties import Penalty
from shrinkage.problem.loss import Loss

# Solving with a Gram matrix of this condition number leaves about seven digits.
_ILL_CONDITIONED = 1e9
# Singular values under this share of the largest are rounding. Raw powers to the tenth reach 1e-10.
_SINGULAR = 1e-13


def ill_conditioned(G: Array) -> bool:
    if not len(G):
        return False
    size = np.sqrt(G.diagonal())
    G = G / size / size[:, None]
    factor, failed = lapack.dpotrf(G.T)
    return bool(failed) or lapack.dpocon(factor, np.abs(G).sum(0).max())[0] < 1 / _ILL_CONDITIONED


def _triangle(rows: Array) -> Array:
    return np.asarray(np.linalg.qr(rows, "r"))


def solve_by_rows(block: ColumnBlock, loss: Loss, penalty: Penalty, lam: float, signs: Array) -> Array:
    """Solves for θ with these signs. Where there are many solutions it gives the smallest."""
    n, m = block.shape
    triangle = np.column_stack([np.diag(np.sqrt(lam * penalty.l2)), np.zeros(m)])
    for run in threads.slices(n, max(2000, 2 * m)):
        threads.checkpoint()
        rows = np.column_stack([block.rows(np.arange(run.start, run.stop)), loss.y[0, run]])
        stacked = np.vstack([triangle, rows * np.sqrt(loss.weights[run, None])])
        triangle = threads.interruptible(partial(_triangle, stacked), 2 * stacked.size * m)[:m]
    left, values, right = threads.interruptible(lambda: np.linalg.svd(triangle[:, :m]), 20 * m**3)
    inverse = 1 / np.where(values > _SINGULAR * values[0], values, np.inf)
    return ((triangle[:, m] @ left - right @ (lam * penalty.l1 * signs) * inverse) * inverse) @ right
