"""Every fold's ridge path for many classes from one solver, with each solution certified on its own rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.path.segment import Segment, join
from shrinkage.problem.certificate import certify
from shrinkage.selection.shared_rows import SharedRows
from shrinkage.solvers.gap_estimate import target_gap
from shrinkage.solvers.joint_ridge import JointRidge, Weightings


class JointFolds:
    """The `Shortcut` for the multinomial family under a pure L2 penalty on every feature."""

    def __init__(
        self, shared: SharedRows, nulls: list[Segment], null_losses: Array, release: Callable[[int], None]
    ) -> None:
        """`release` is told the number of each fold whose rows are no longer needed."""
        self.solvers, self.release = shared.solvers, release
        whole, self.columns = self.solvers[0], np.arange(shared.design.shape[1])
        training = shared.labels != np.arange(-1, len(nulls) - 1)[:, None]
        weightings = Weightings(
            weights=training * whole.sample.weights / shared.shares[:, None],
            basis=sp.block_diag(shared.bases, "csr"),
            l2=np.array([solver.scaling.penalty.l2 for solver in self.solvers])[:, None],
            usable=np.array([solver.scaling.scale > 0 for solver in self.solvers])[:, None],
            null_losses=null_losses,
        )
        start = np.concatenate([null.on(self.columns) for null in nulls])
        self.joint = JointRidge(replace(whole.problem, design=shared.design), weightings, start)

    def solve(self, lams: Array, tol: float) -> tuple[list[Segment], list[Segment]]:
        goal = target_gap(self.solvers[0].scaling.penalty, tol)
        proposed = np.stack([self.joint.solve(float(lam), goal) for lam in lams], 1)

        def certified(number: int) -> Segment:
            solver, theta = self.solvers[number], proposed[number]
            proof = certify(solver.problem, self.columns, theta, lams)
            found = Segment(lams, self.columns, theta, proof.gaps, proof.losses, ("joint_lbfgs",))
            parts = (found[i : i + 1] for i in range(len(lams)))
            found = join(one if one.gaps[0] <= goal else solver.polish(one, tol) for one in parts)
            if number:
                self.release(number - 1)
            return found

        whole, *folds = threads.each(certified, range(len(self.solvers)))
        return [whole], folds
