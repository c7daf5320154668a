"""The certificate of a small dense problem from one compiled call. By parts it would be mostly Python."""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.dense import DenseDesign
from shrinkage.kernels import certificate_loop as loop
from shrinkage.kernels import dense_products, packing
from shrinkage.kernels.lanes import WIDTH
from shrinkage.penalties import Structure
from shrinkage.penalties.elastic_net import inverse
from shrinkage.problem.certificate import Certificate
from shrinkage.problem.objective import Problem, Variants

# With more entries than this the products are worth threads, and with more rows η leaves the cache.
_MOST_ENTRIES, _MOST_ROWS = 1 << 20, 6000
# With fewer values than this, too many of the lanes are idle.
FEWEST_VALUES = 4


class Sums(NamedTuple):
    """For each value, in the loss's units and before its `saturated` part is taken off.

    Attributes:
        bounds: The dual value, which is a lower bound on the optimum.
        held_out_eta: (values, held-out rows).
    """

    losses: Array
    penalties: Array
    bounds: Array
    gradient: Array
    held_out_losses: Array
    held_out_eta: Array

    def certificate(self, saturated: float, null_loss: float) -> Certificate:
        losses = self.losses - saturated
        gaps = np.maximum(losses + self.penalties - np.fmax(self.bounds - saturated, 0), 0)
        return Certificate(gaps / null_loss, losses / null_loss, self.gradient[:, None])


class SmallCertifier:
    """Certifies solutions of an elastic net with one output, whose only free column is the intercept's.

    Each of the problem's `variants` may score rows to which it gives no weight, by the weights `held_out`.
    """

    def __init__(
        self, problem: Problem, variants: Variants | None = None, held_out: Array | float = 0.0
    ) -> None:
        design, loss, self.lasso = problem.design, problem.loss, problem.penalty.l1_ratio == 1
        assert isinstance(design, DenseDesign)
        weights, l1, l2 = variants or Variants.of(problem)
        self.problem, self.X = problem, design.matrix.X[design.span]
        self.kernel = loop.compiled_loop(loss.family.terms, loss.family.dual, dense_products.accumulator())

        rows = slice(None) if design.all_rows else design.rows - design.span.start
        by_row = self.by_row = np.zeros((len(weights), 4, design.spanned))
        by_row[:, loop.Y, rows], by_row[:, loop.WEIGHT, rows] = loss.y[0], weights
        by_row[:, loop.HELD_OUT] = held_out
        if loss.offset is not None:
            by_row[:, loop.OFFSET, rows] = loss.offset[0]
        by_column = self.by_column = np.empty((len(weights), 5, design.shape[1]))
        by_column[:, loop.CENTRE], by_column[:, loop.SCALE] = design.centre, design.scale
        by_column[:, loop.L1], by_column[:, loop.L2] = l1, l2
        by_column[:, loop.INVERSE] = inverse(l1 if self.lasso else l2, problem.penalty.free)

    @staticmethod
    def suits(problem: Problem, lams: Array) -> bool:
        """Whether it can certify these decreasing values, and in less time than `certify`."""
        design, family, penalty = problem.design, problem.loss.family, problem.penalty
        return (
            isinstance(design, DenseDesign)
            and len(lams) >= FEWEST_VALUES
            and design.spanned <= min(_MOST_ROWS, _MOST_ENTRIES / design.shape[1])
            and design.in_place
            and design.matrix.X.dtype == np.float64
            and len(problem.loss.y) == 1
            and family.rowwise
            and family.residual_bound == np.inf
            and penalty.structure is Structure.ELASTIC_NET
            and not penalty.negligible(lams[-1])[:-1].any()
        )

    def certify(self, columns: Array, theta: Array, lams: Array) -> Certificate:
        """The same as `certificate.certify`."""
        sums = self.sums(columns, theta[:, 0], lams)
        return sums.certificate(self.problem.loss.saturated, self.problem.null_loss)

    def sums(self, columns: Array, theta: Array, lams: Array, variant: int = 0) -> Sums:
        """Reads the rows for θ of shape (values, columns)."""
        X, by_row, shape = self.X, self.by_row[variant], self.problem.loss.family.shape
        (n, p), held_out = X.shape, int(np.count_nonzero(by_row[loop.HELD_OUT]))
        gradient, sums = (
            packing.zeros(len(lams), size, np.float64) for size in (p + 1, loop.SUMS + held_out)
        )
        sums[:, loop.LAM] = lams
        in_use = X if len(columns) > p else X[:, columns[:-1]]
        scratch = packing.zeros(WIDTH, 2 * n + WIDTH + len(columns), np.float64)
        given = X, by_row, self.by_column[variant], shape, self.lasso, in_use, columns
        self.kernel(*given, packing.pack(theta, np.float64), gradient, sums, scratch)
        _, losses, penalties, bounds, held_out_losses = sums.T[: loop.SUMS]
        return Sums(losses, penalties, bounds, gradient, held_out_losses, sums[:, loop.SUMS :])
