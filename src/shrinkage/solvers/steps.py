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
_ROWS_PER_COLUMN = 100


def total_curvature(curvature: Curvature) -> Array:
    """The total over rows, (problems, outputs)."""
    return np.stack([rowwise.totals(curvature.diagonal[:, k]) for k in range(curvature.diagonal.shape[1])], 1)


@dataclass(frozen=True)
class Subproblem:
    """Several `lam` values on some columns. Only the `working_set` (outputs, columns) may be non-zero."""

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
        """`block` is these columns of the problem, and `working_set` marks all of its coefficients."""
        loss, penalty = problem.loss.astype(block.dtype), problem.penalty.take(columns)
        working_set = (
            np.ones((len(loss.y), len(columns)), bool)
            if working_set is None
            else working_set.take(columns, 1)
        )
        return cls(block, loss, penalty, lams, working_set, problem.intercept, problem.null_loss)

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
        n, wanted = self.block.shape[0], max(_ROWS_PER_COLUMN * size, 4000)
        sizes = self.block.row_sizes if n >= 2 * wanted else None
        if sizes is None or (not curvature.separable and sizes.max() > 5 * sizes.mean()):
            return np.arange(n), 1.0
        if not curvature.separable:
            return np.arange(0, n, n // wanted), n // wanted
        # Evenly spaced in each row's share of the trace, since a few rows hold all of a rare class or level.
        # Flat rows keep a share too: they may be all that tells two columns apart.
        total_curvature = curvature.diagonal[0].sum(0, dtype=np.float64)
        total_curvature = (total_curvature + 0.3 * total_curvature.sum() * curvature.weights) * sizes
        spacing = total_curvature.sum() / wanted
        hits = np.diff(np.floor(np.cumsum(total_curvature) / spacing + 0.5), prepend=0)
        rows = np.flatnonzero(hits)
        return rows, hits[rows] * spacing / total_curvature[rows]


class Stepper(ABC):
    # Whether a step costs less than a gradient, so that one more is always worth taking.
    cheap = False
    # Whether the first step lands on the optimum.
    exact = False
    # For an exact solver that iterates: the share of its penalty by which a gradient may be off.
    slack = 1e-11

    @abstractmethod
    def step(self, lanes: Array, theta: Array, gradient: Array, reduction: Array) -> Array:
        """The next θ for these `lam` values, with its gradient's error cut by about `reduction`."""

    def observe(self, lanes: Array, step: Array, gradient_change: Array) -> None:  # noqa: B027
        """Told of each accepted step."""
