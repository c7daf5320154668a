"""The certificate of a small dense problem from one compiled call. By parts it would be mostly Python."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.dense import DenseDesign
from shrinkage.kernels import certificate_loop as loop
from shrinkage.kernels import dense_products, packing
from shrinkage.kernels.lanes import WIDTH
from shrinkage.penalties import Structure
from shrinkage.penalties.elastic_net import inverse
from shrinkage.problem.certificate import Certificate
from shrinkage.problem.objective import Problem

# With more entries than this the products are worth threads, and with more rows η leaves the cache.
_MOST_ENTRIES, _MOST_ROWS = 1 << 20, 6000
# With fewer values than this, too many of the lanes are idle.
FEWEST_VALUES = 4


class SmallCertifier:
    """Certifies solutions of an elastic net with one output, whose only free column is the intercept's."""

    def __init__(self, problem: Problem) -> None:
        design, loss, penalty = problem.design, problem.loss, problem.penalty
        assert isinstance(design, DenseDesign)
        (n, m), family, lasso = design.shape, loss.family, penalty.l1_ratio == 1
        self.problem, self.X = problem, design.matrix.X[design.span]
        self.kernel = loop.compiled_loop(family.terms, family.dual, dense_products.accumulator())
        inverses = inverse(penalty.l1 if lasso else penalty.l2, penalty.free)
        self.arguments = (
            self.X,
            design.rows - design.span.start,
            np.array([design.centre, design.scale, penalty.l1, penalty.l2, inverses]),
            lasso,
            loss.y[0],
            loss.weights,
            np.zeros(n) if loss.offset is None else loss.offset[0],
            family.shape,
            *(packing.zeros(WIDTH, size, np.float64) for size in (design.spanned, n, n, m)),
        )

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
        X, saturated, null_loss = self.X, self.problem.loss.saturated, self.problem.null_loss
        gradient, sums = (packing.zeros(len(lams), size, np.float64) for size in (X.shape[1] + 1, loop.SUMS))
        sums[:, loop.LAM] = lams
        in_use = X if len(columns) > X.shape[1] else X[:, columns[:-1]]
        self.kernel(*self.arguments, in_use, columns, packing.pack(theta[:, 0], np.float64), gradient, sums)
        losses, bound = sums[:, loop.LOSS] - saturated, np.fmax(sums[:, loop.BOUND] - saturated, 0)
        gaps = np.maximum(losses + sums[:, loop.PENALTY] - bound, 0)
        return Certificate(gaps / null_loss, losses / null_loss, gradient[:, None])
