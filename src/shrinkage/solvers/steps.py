"""What the Newton loop works on, and what it asks of a solver for its quadratic model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.families import Curvature
from shrinkage.kernels import rowwise
from shrinkage.penalties import Penalty
from shrinkage.problem.loss import Loss, total
from shrinkage.problem.objective import Problem

# Rows for each column in a subsampled Hessian: its error is then about 2/√100 in the worst direction.
HESSIAN_ROWS_PER_COLUMN = 100
# With no more columns than this, choosing the rows takes as long as using them all.
_NARROW = 16
# Away from least squares the quadratic model is itself off by about this share, so no step aims lower.
_MODEL_ERROR = 0.05


def gradient_slack(penalty: Penalty, goal: float) -> float:
    """The share of its penalty by which a gradient may be off, for a gap of `goal` times the null loss."""
    # The gap is linear in a gradient's error for the lasso, and with an L2 term quadratic.
    return max(goal / 30, float(np.sqrt(goal * (1 - penalty.l1_ratio))) / 20)


def total_curvature(curvature: Curvature) -> Array:
    """The curvature summed over rows, (problems, outputs)."""
    return np.stack([rowwise.totals(curvature.diagonal[:, k]) for k in range(curvature.diagonal.shape[1])], 1)


@dataclass(frozen=True)
class Subproblem:
    """Several `lam` values on some columns. Only the `working_set`, (outputs, columns), may be non-zero."""

    block: ColumnBlock
    loss: Loss
    penalty: Penalty
    lams: Array
    working_set: Array
    intercept: bool
    null_loss: float

    @classmethod
    def of(
        cls,
        problem: Problem,
        block: ColumnBlock,
        columns: Array,
        lams: Array,
        working_set: Array | None = None,
    ) -> "Subproblem":
        """Restricts a problem to `columns`, which `block` holds. `working_set` spans all its columns."""
        loss, penalty = problem.loss.astype(block.dtype), problem.penalty.take(columns)
        working_set = (
            np.ones((len(loss.y), len(columns)), bool)
            if working_set is None
            else working_set.take(columns, 1)
        )
        return cls(block, loss, penalty, lams, working_set, problem.intercept, problem.null_loss)

    @property
    def penalised(self) -> bool:
        """Whether the penalty has any effect, apart from its bounds."""
        return bool(self.lams[-1] > 0) and not self.penalty.free.all()

    @property
    def gram_size(self) -> int:
        """The side of the Hessian. Outputs that are not coupled share one."""
        return int(np.count_nonzero(self.working_set if self.loss.family.coupled else self.working_set[0]))

    @property
    def allowed(self) -> Array | None:
        """The working set, or None if it has every coefficient."""
        return None if self.working_set.all() else self.working_set

    def attainable(self, reduction: Array) -> Array:
        """Limits the cut in the gradient's error to what one step can achieve."""
        return np.maximum(reduction, 1e-4 if self.loss.family.quadratic else _MODEL_ERROR)

    def onto_bounds(self, theta: Array) -> Array:
        """θ in float64, with each coefficient that is on a bound rounded to float32 put exactly on it."""
        theta = theta.astype(np.float64, copy=False)
        if self.block.dtype != np.float64:
            for bound in self.penalty.box:
                if np.isfinite(bound).any():
                    theta = np.where(theta == bound.astype(self.block.dtype), bound, theta)
        return theta

    def curvature(self, theta: Array) -> Curvature:
        weights = self.loss.weights
        if self.loss.family.quadratic:
            return Curvature(np.broadcast_to(weights, (len(theta), *self.loss.y.shape)), weights)
        return self.loss.evaluate(self.block.dot(theta)).curvature

    def hessian_times(self, curvature: Curvature, direction: Array) -> Array:
        block, problems = self.block, direction.shape[0] * direction.shape[1]

        def part(tile: slice) -> Array:
            return block.tdot(curvature.on(tile).times(block.dot(direction, tile)), tile)

        parts = threads.each(part, self.loss.tiles(block, problems), block.entries * (8 + problems))
        return parts[0] if len(parts) == 1 else total(parts).astype(block.dtype, copy=False)

    def hessian_rows(self, curvature: Curvature, size: int) -> tuple[Array, Array | float]:
        """Rows that represent the Hessian of `size` coefficients, and how many rows each stands for."""
        n, wanted = self.block.shape[0], max(HESSIAN_ROWS_PER_COLUMN * size, 4000)
        narrow = size <= _NARROW and len(self.working_set) == 1 and curvature.separable
        sizes = self.block.row_sizes if n >= 2 * wanted and not narrow else None
        if sizes is None or (not curvature.separable and sizes.max() > 5 * sizes.mean()):
            return np.arange(n), 1.0
        if not curvature.separable:
            return np.arange(0, n, n // wanted), n // wanted
        # Evenly spaced in each row's share of the trace, since a few rows hold all of a rare class or level.
        # Flat rows keep a share too: they may be all that tells two columns apart.
        traces = curvature.diagonal[0].sum(0, dtype=np.float64)
        traces = (traces + 0.3 * traces.sum() * curvature.weights) * sizes
        spacing = traces.sum() / wanted
        hits = np.diff(np.floor(np.cumsum(traces) / spacing + 0.5), prepend=0)
        rows = np.flatnonzero(hits)
        return rows, hits[rows] * spacing / traces[rows]


class Stepper(ABC):
    """Minimises the quadratic model of each Newton step, plus the penalty."""

    # Whether a step costs less than a gradient, so that one more is always worth taking.
    cheap = False
    # Whether the first step lands on the optimum.
    exact = False
    # For an exact solver that iterates: the share of its penalty by which a gradient may be off.
    slack = 1e-11
    # Whether its last step ran out of iterations, so that exact steps should take over.
    gave_up = False
    # If not None, where each pass leaves a lone problem's w·curvature, for the next Hessian.
    curvature: Array | None = None

    @abstractmethod
    def step(self, lanes: Array, theta: Array, gradient: Array, reduction: Array) -> Array:
        """The next θ for these `lam` values, with its gradient's error cut by about `reduction`."""

    def observe(self, lanes: Array, step: Array, gradient_change: Array) -> None:  # noqa: B027
        """Takes note of an accepted step."""
