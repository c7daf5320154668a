"""The loss's Hessian H at a solution, with the free coefficients f solved for.

What is left for the penalised (held) coefficients h is S = H_hh − H_hf·H_ff⁺·H_fh. Where they
outnumber the rows, S is kept as its root B, S = BᵀB, so that no p × p matrix is formed.
"""

from dataclasses import dataclass

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.errors import InputError
from shrinkage.families import Curvature
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.problem.objective import hessian

# A matrix of this side takes about ten seconds to decompose, and a root of this size 800 MB.
MOST_SIDE, _MOST_ROOT = 5000, 1e8
# Under this share of the largest, an eigenvalue of a Gram matrix has too few digits left.
_GRAM_RESOLVES = 1e-10
# The same for a singular value of the rows. NIST's Filip, at 3e-10, must count as full rank.
_ROWS_RESOLVE = 1e-12
_ROWS_AT_ONCE = 4096


class TooLarge(InputError):
    """The Hessian cannot be held or decomposed."""


@dataclass(frozen=True)
class Information:
    """Coefficients are numbered as in `np.nonzero(chosen)`, and `held` and `free` index that.

    Attributes:
        chosen: (outputs, columns), the coefficients that count.
        matrix: S, or B if `wide`.
        follow: H_ff⁺·H_fh: how the free coefficients fall as each held one rises.
        free_root: R with R·Rᵀ = H_ff⁺.
        unresolved: As columns, the directions of the free coefficients that the data cannot see.
    """

    chosen: Array
    held: Array
    free: Array
    matrix: Array
    wide: bool
    follow: Array
    free_root: Array
    unresolved: Array
    free_log_det: float

    @property
    def columns(self) -> Array:
        return np.nonzero(self.chosen)[1]

    @property
    def free_rank(self) -> int:
        return self.free_root.shape[1]

    def spectrum(self, metric: Array) -> Array:
        """The ascending eigenvalues of D^(−1/2)·S·D^(−1/2), for D's diagonal over all columns."""
        root = 1 / np.sqrt(metric[self.columns[self.held]])
        scaled = self.matrix * root
        square = scaled @ scaled.T if self.wide else scaled * root[:, None]
        values = threads.interruptible(lambda: np.linalg.eigvalsh(square), 4 * len(square) ** 3)
        values[values < 1e-15 * len(values) * values.max(initial=0)] = 0
        return np.concatenate([np.zeros(len(root) - len(values)), values])


def in_use(training: InMemorySolver, columns: Array, theta: Array) -> Array:
    """(outputs, all columns): the coefficients that an L1 penalty does not hold at zero."""
    scaling = training.scaling
    chosen = np.tile(scaling.penalty.l1 == 0, (len(theta), 1))
    chosen[:, columns] |= theta != 0
    return chosen & (scaling.scale > 0)


def information(
    training: InMemorySolver, columns: Array, theta: Array, chosen: Array, free: Array
) -> Information:
    """At θ, (outputs, `columns`). `free` marks the unpenalised among all columns."""
    outputs, at = np.nonzero(chosen)
    held, loose = np.flatnonzero(~free[at]), np.flatnonzero(free[at])
    quadratic, rows = training.quadratic, len(training.sample.rows) * len(theta)
    wide = len(held) > rows
    if max(len(loose), min(len(held), rows)) > MOST_SIDE or (wide and rows * len(at) > _MOST_ROOT):
        raise TooLarge(
            f"This needs the curvature of {len(at):,} coefficients on {len(training.sample.rows):,} rows, "
            f"which is too large to decompose (the limit is {MOST_SIDE:,} of either, and {_MOST_ROOT:.0e} "
            "for their product). Use fewer features, or choose lam by cross-validation."
        )
    used = np.append(np.flatnonzero(chosen[:, :-1].any(0)), chosen.shape[1] - 1)
    if quadratic and not wide and len(held):
        H = quadratic.G[np.ix_(at, at)]
        H[-1, -1] += chosen[0, -1]
    else:
        problem = training.problem
        block = problem.design.take(used, np.float64)
        curvature = problem.loss.evaluate(problem.design.dot(theta[None], columns)).curvature
        if wide:
            B = _root(block, curvature, outputs, np.searchsorted(used, at))
        else:
            H = hessian(block, curvature, chosen[:, used], np.arange(block.shape[0]))

    top = B[:, loose].T @ B if wide else H[loose]
    values, vectors = np.linalg.eigh(top[:, loose])
    seen = values > _GRAM_RESOLVES * values.max(initial=0)
    if not seen.all() and not len(held) and len(theta) == 1:
        values, vectors = _by_rows(block, curvature.diagonal[0, 0], np.searchsorted(used, at))
        seen = values > _ROWS_RESOLVE**2 * values.max()
    root, unresolved = vectors[:, seen] / np.sqrt(values[seen]), vectors[:, ~seen]
    if len(theta) > 1:  # Only differences between classes mean anything, so each column sums to zero.
        root, unresolved = (_centred(part, len(theta)) for part in (root, unresolved))
    cross = root.T @ top[:, held]
    follow = root @ cross
    matrix = B[:, held] - B[:, loose] @ follow if wide else H[np.ix_(held, held)] - cross.T @ cross
    log_det = float(np.log(values[seen]).sum())
    return Information(chosen, held, loose, matrix, wide, follow, root, unresolved, log_det)


def _centred(directions: Array, classes: int) -> Array:
    by_class = directions.reshape(classes, len(directions) // classes, directions.shape[1])
    return (by_class - by_class.mean(0)).reshape(directions.shape)


def _root(block: ColumnBlock, curvature: Curvature, outputs: Array, columns: Array) -> Array:
    """B with BᵀB = H. For classes, diag(p) − ppᵀ has the root diag(√p) − √p·pᵀ."""
    Z = block.rows(np.arange(block.shape[0])).take(columns, 1)
    if curvature.shares is None:
        return Z * np.sqrt(curvature.diagonal[0, 0])[:, None]
    shares = curvature.shares[0]
    roots = np.sqrt(np.maximum(shares, 0) * curvature.weights)
    return np.vstack(
        [root[:, None] * ((outputs == k) - shares.T[:, outputs]) * Z for k, root in enumerate(roots)]
    )


def _by_rows(block: ColumnBlock, weights: Array, columns: Array) -> tuple[Array, Array]:
    """H's eigensystem by QR, which keeps the digits that forming H loses."""
    R = np.zeros((len(columns), len(columns)))
    for run in threads.slices(len(weights), _ROWS_AT_ONCE):
        rows = block.rows(np.arange(run.start, run.stop))[:, columns] * np.sqrt(weights[run])[:, None]
        R = np.asarray(np.linalg.qr(np.vstack([R, rows]), "r"))
    _, singular, right = np.linalg.svd(R)
    return singular**2, right.T
