"""The mean loss's Hessian H at a solution, with the unpenalised (free) coefficients f profiled out.

What is left for the penalised coefficients p is the Schur complement S = H_pp − H_pf·H_ff⁺·H_fp.
Where they outnumber the rows, S is kept as its root B, S = BᵀB, so that no p × p matrix is formed.
"""

from dataclasses import dataclass

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.errors import InputError
from shrinkage.families import Target
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.path_solver import PathSolver

# A matrix of this side takes about ten seconds to decompose, and a root of this size 800 MB.
MOST_SIDE, _MOST_ROOT = 5000, 1e8
# Under this share of the largest, an eigenvalue of a Gram matrix has too few digits left.
GRAM_RESOLUTION = 1e-10
# The same for a singular value of the rows. NIST's Filip, at 3e-10, must count as full rank.
_ROWS_RESOLUTION = 1e-12
_ROWS_AT_ONCE = 4096
# A combination with more than this share along a direction that the data cannot see has no variance.
_ALIASED = 1e-6
# Blending two fits or changing units can leave a coefficient this far from the bound that it is on.
_ON_BOUND = 1e-12


class TooLarge(InputError):
    """The Hessian is too large to hold or to decompose."""


@dataclass(frozen=True)
class Information:
    """The observed information. `penalised` and `free` index the coefficients of `np.nonzero(chosen)`.

    Attributes:
        chosen: (outputs, columns), the coefficients that count.
        matrix: S, or B if `wide`.
        regression: H_ff⁺·H_fp: how far the free coefficients fall as each penalised one rises.
        free_root: R with R·Rᵀ = H_ff⁺.
        null_space: As columns, the directions of the free coefficients that the data do not determine.
    """

    chosen: Array
    penalised: Array
    free: Array
    matrix: Array
    wide: bool
    regression: Array
    free_root: Array
    null_space: Array
    free_log_det: float

    @property
    def columns(self) -> Array:
        return np.nonzero(self.chosen)[1]

    @property
    def free_rank(self) -> int:
        return self.free_root.shape[1]

    def free_variance(self, combinations: Array) -> Array:
        """aᵀ·H_ff⁺·a for each row a, or NaN where the data do not determine that combination."""
        unseen = np.abs(combinations @ self.null_space).max(1, initial=0)
        aliased = unseen > _ALIASED * np.abs(combinations).max(1, initial=0)
        return np.where(aliased, np.nan, np.square(combinations @ self.free_root).sum(1))

    def spectrum(self, metric: Array) -> Array:
        """The ascending eigenvalues of D^(−1/2)·S·D^(−1/2), for D's diagonal over all columns."""
        root = 1 / np.sqrt(metric[self.columns[self.penalised]])
        scaled = self.matrix * root
        square = scaled @ scaled.T if self.wide else scaled * root[:, None]
        values = threads.interruptible(lambda: np.linalg.eigvalsh(square), 4 * len(square) ** 3)
        values[values < 1e-15 * len(values) * values.max(initial=0)] = 0
        return np.concatenate([np.zeros(len(root) - len(values)), values])


def observations(solver: PathSolver) -> float:
    """N in the likelihood: the sum of the weights, without any exposure that is among them."""
    return solver.n_rows * solver.data.mean_copies if solver.data.rates else solver.total_weight


def estimable(solver: PathSolver) -> Array:
    """Marks the columns that have a coefficient. A partial likelihood has no intercept."""
    found = solver.scaling.scale > 0
    found[-1] &= solver.data.family.target is not Target.SURVIVAL
    return found


def active_set(solver: PathSolver, columns: Array, theta: Array, lam: float) -> Array:
    """Marks, as (outputs, all columns), the coefficients that are neither shrunk to zero nor on a bound."""
    penalty = solver.scaling.penalty
    full = np.zeros((len(theta), len(penalty.l1)))
    full[:, columns] = theta
    active = (full != 0) | (penalty.free | (penalty.l1_ratio == 0) | (lam == 0))
    if solver.data.bounds is not None:
        for bound in penalty.box:
            active &= ~np.isclose(full, bound, rtol=_ON_BOUND, atol=0)
    return active & estimable(solver)


def distinct_outputs(solver: PathSolver, chosen: Array) -> tuple[Array, int]:
    """The part of `chosen` whose Hessian must be formed, and how many outputs share that Hessian."""
    if solver.data.family.coupled or not (chosen == chosen[0]).all():
        return chosen, 1
    first = np.zeros_like(chosen)
    first[0] = chosen[0]
    return first, len(chosen)


def require_side(side: int, solver: PathSolver) -> None:
    """Refuses a Hessian with too many coefficients to decompose."""
    if side > MOST_SIDE:
        raise _too_large(side, solver)


def _too_large(coefficients: int, solver: PathSolver) -> TooLarge:
    return TooLarge(
        f"This needs the Hessian of {coefficients:,} coefficients on {solver.n_rows:,} rows, which is too "
        f"large to decompose (the limit is {MOST_SIDE:,} of either, and {_MOST_ROOT:.0e} for their "
        "product). Use fewer features, or choose lam by cross-validation."
    )


def information(
    solver: PathSolver, columns: Array, theta: Array, chosen: Array, free: Array, expected: bool = False
) -> Information:
    """The observed or `expected` information at θ, (outputs, `columns`).

    `free` marks the unpenalised among all columns.
    """
    outputs, at = np.nonzero(chosen)
    penalised, unpenalised = np.flatnonzero(~free[at]), np.flatnonzero(free[at])
    coupled = solver.data.family.coupled
    height = solver.n_rows * (len(theta) if coupled or outputs.any() else 1)
    in_memory = solver if isinstance(solver, InMemorySolver) else None
    require_side(len(unpenalised), solver)
    if wide := in_memory is not None and len(penalised) > height:
        if height > MOST_SIDE or height * len(at) > _MOST_ROOT:
            raise _too_large(len(at), solver)
        assert in_memory is not None
        B = _Rows(in_memory, columns, theta, chosen, expected).root()
        top = B[:, unpenalised].T @ B
    else:
        require_side(len(penalised), solver)
        H = solver.hessian(columns, theta, chosen, expected) if len(at) else np.zeros((0, 0))
        top = H[unpenalised]

    values, vectors = np.linalg.eigh(top[:, unpenalised])
    seen = values > GRAM_RESOLUTION * values.max(initial=0)
    by_rows = solver.data.family.rowwise and not (coupled or outputs.any() or len(penalised))
    if in_memory is not None and by_rows and not seen.all():
        values, vectors = _Rows(in_memory, columns, theta, chosen, expected).eigensystem()
        seen = values > _ROWS_RESOLUTION**2 * values.max()
    root, null_space = vectors[:, seen] / np.sqrt(values[seen]), vectors[:, ~seen]
    if coupled:
        root, null_space = (_centred(part, at[unpenalised], len(theta)) for part in (root, null_space))
    cross = root.T @ top[:, penalised]
    regression = root @ cross
    if wide:
        matrix = B[:, penalised] - B[:, unpenalised] @ regression
    else:
        matrix = H[np.ix_(penalised, penalised)] - cross.T @ cross
    return Information(
        chosen=chosen,
        penalised=penalised,
        free=unpenalised,
        matrix=matrix,
        wide=wide,
        regression=regression,
        free_root=root,
        null_space=null_space,
        free_log_det=float(np.log(values[seen]).sum()),
    )


def _centred(directions: Array, columns: Array, classes: int) -> Array:
    """Takes out the mean over classes of each column that all classes have: only differences matter."""
    shared = np.bincount(columns)[columns] == classes
    by_class = directions[shared].reshape(classes, shared.sum() // classes, directions.shape[1])
    centred = directions.copy()
    centred[shared] = (by_class - by_class.mean(0)).reshape(shared.sum(), directions.shape[1])
    return centred


class _Rows:
    """The Hessian from the rows themselves, where forming it would take too much room or lose digits."""

    def __init__(
        self, solver: InMemorySolver, columns: Array, theta: Array, chosen: Array, expected: bool
    ) -> None:
        problem = solver.problem
        used = np.append(np.flatnonzero(chosen[:, :-1].any(0)), chosen.shape[1] - 1)
        self.block: ColumnBlock = problem.design.take(used, np.float64)
        self.curvature = solver.curvature(columns, theta, expected)
        self.outputs, self.columns = np.nonzero(chosen[:, used])

    def root(self) -> Array:
        """B with BᵀB = H. For classes, diag(p) − ppᵀ has the root diag(√p) − √p·pᵀ."""
        curvature, n = self.curvature, self.block.shape[0]
        Z = self.block.rows(np.arange(n)).take(self.columns, 1)
        if not curvature.separable:
            values, vectors = np.linalg.eigh(curvature.times(np.eye(n)[:, None])[:, 0])
            return (vectors * np.sqrt(np.maximum(values, 0))).T @ Z
        if curvature.shares is None:
            roots = np.sqrt(curvature.diagonal[0])
            return np.vstack([roots[k, :, None] * (self.outputs == k) * Z for k in np.unique(self.outputs)])
        shares = curvature.shares[0]
        roots = np.sqrt(np.maximum(shares, 0) * curvature.weights)
        others = shares.T[:, self.outputs]
        return np.vstack([root[:, None] * ((self.outputs == k) - others) * Z for k, root in enumerate(roots)])

    def eigensystem(self) -> tuple[Array, Array]:
        """H's eigenvalues and eigenvectors for one output, by QR."""
        R, roots = np.zeros((len(self.columns),) * 2), np.sqrt(self.curvature.diagonal[0, 0])
        for run in threads.slices(len(roots), _ROWS_AT_ONCE):
            rows = self.block.rows(np.arange(run.start, run.stop))[:, self.columns] * roots[run, None]
            R = np.asarray(np.linalg.qr(np.vstack([R, rows]), "r"))
        _, singular, right = np.linalg.svd(R)
        return singular**2, right.T
