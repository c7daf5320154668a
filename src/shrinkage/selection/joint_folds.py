"""Every fold's ridge path for many classes from one solver, each solution with its own gap."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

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
        self.keeps_digits = [shared.keeps_digits(number) for number in range(len(nulls))]
        row_weights = whole.sample.weights

        def weights(numbers: Array, rows: slice, dtype: Any) -> Array:
            own = row_weights[rows].astype(dtype) * (1 / shared.shares[numbers, None]).astype(dtype)
            own *= shared.labels[rows] != (numbers[:, None] - 1).astype(shared.labels.dtype)
            return own

        weightings = Weightings(
            weights=weights,
            basis=sp.block_diag(shared.bases, "csr"),
            l2=np.array([solver.scaling.penalty.l2 for solver in self.solvers])[:, None],
            usable=np.array([solver.scaling.scale > 0 for solver in self.solvers])[:, None],
            null_losses=null_losses,
        )
        start = np.concatenate([null.on(self.columns) for null in nulls])
        self.joint = JointRidge(replace(whole.problem, design=shared.design), weightings, start)

    def _certified(self, found: list[Segment], tol: float, number: int) -> Segment:
        """A solution that the bound did not prove: with its own certificate, or else solved further."""
        solver, one = self.solvers[number], found[number]
        proof = certify(solver.problem, one.columns, one.theta, one.lams)
        one = replace(one, gaps=proof.gaps, losses=proof.losses)
        one = one if one.gaps[0] <= target_gap(solver.scaling.penalty, tol) else solver.polish(one, tol)
        if number:
            self.release(number - 1)
        return one

    def solve(self, lams: Array, tol: float) -> list[Segment]:
        goal, by_value = target_gap(self.solvers[0].scaling.penalty, tol), []
        for lam in lams:
            theta, gaps, losses = self.joint.solve(lam, goal)
            found = [
                Segment(np.array([lam]), self.columns, *parts, solvers=("joint_lbfgs",))
                for parts in zip(theta[:, None], gaps[:, None], losses[:, None], strict=True)
            ]
            if doubtful := np.flatnonzero(~((gaps <= goal) & self.keeps_digits)).tolist():
                certified = threads.each(partial(self._certified, found, tol), doubtful)
                for number, one in zip(doubtful, certified, strict=True):
                    found[number] = one
                self.joint.replace_solutions(lam, np.concatenate([one.on(self.columns) for one in found]))
            by_value.append(found)
        return [join(own) for own in zip(*by_value, strict=True)]
