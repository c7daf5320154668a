"""One `lam` on one set of training rows, while Newton's method works on it."""

from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.streaming.fold_statistics import FoldStatistics


class Need(Enum):
    """What the next pass does for an iterate."""

    STEP = "evaluate the trial"
    PROOF = "sum the dual at θ"
    NOTHING = "nothing"


class Solution(NamedTuple):
    theta: Array
    loss: float
    held_out_loss: float
    gap: float


@dataclass(eq=False)
class Iterate:
    """θ is the best point so far, (outputs, columns), and the fields after `trial` describe it.

    Attributes:
        only: The columns that may move, for a null model; None for all of them.
        gradient: Minus the loss's gradient.
        projection: The Newton step in the free columns, which the proof takes out of the residual.
        guessed: Whether the trial is another sample's solution, and not a step from θ.
        solution: The better of θ and the last trial, with its proved gap.
        anchor: The Hessian that it last stepped with.
        idle: Steps in a row that were no shorter than `least_step` and gained nothing.
        strictness: The share of the goal that its estimates must reach; it falls with each failed proof.
    """

    fold: FoldStatistics
    lam: float
    theta: Array
    trial: Array
    only: Array | None = None
    loss: float = np.inf
    held_out_loss: float = np.nan
    gradient: Array = field(default_factory=lambda: np.zeros(0))
    free_hessian: Array = field(default_factory=lambda: np.zeros((0, 0)))
    projection: Array = field(default_factory=lambda: np.zeros(0))
    shrink: float = 1.0
    guessed: bool = False
    solution: "Solution | None" = None
    need: Need = Need.STEP
    anchor: "Anchor | None" = None
    least_step: float = np.inf
    idle: int = 0
    strictness: float = 1.0

    @cached_property
    def free(self) -> Array:
        """The columns with no penalty at this `lam`."""
        return self.fold.scaling.penalty.negligible(self.lam) if self.only is None else self.only

    @property
    def projected(self) -> Array:
        """The free columns that rest on no bound, whose gradient the proof takes out of the residual."""
        return (
            self.fold.scaling.penalty.unpenalised(self.lam, self.theta[None])
            if self.only is None
            else self.only
        )

    def penalty(self, theta: Array) -> float:
        return float(self.fold.scaling.penalty.value(theta[None], np.array([self.lam]))[0])

    def propose(self, trial: Array) -> None:
        """A class that these rows lack is held at the null model's tiny share.

        Its optimum is at −∞, where the loss is so flat that steps would wander, and the held-out error too.
        """
        data, present = self.fold.data, self.fold.y_mean > 0
        if data.family.coupled and data.fit_intercept and not present.all():
            null = data.family.link(self.fold.y_mean)
            trial[~present] = trial[present].mean(0) * self.free
            trial[~present, -1] += null[~present] - null[present].mean()
        self.trial = np.clip(trial, *self.fold.scaling.penalty.box)

    def at(self, lam: float) -> "Iterate":
        """The same point as the start for another value."""
        return replace(
            self, lam=lam, only=None, need=Need.STEP, guessed=False, least_step=np.inf, idle=0, strictness=1.0
        )


@dataclass(frozen=True, eq=False)
class Anchor:
    """The Hessian at one iterate's θ, in the blocks' columns: one for each fold's rows, or one for all."""

    sums: Array
    weight: float

    def hessian(self, fold: FoldStatistics) -> Any:
        if len(self.sums) == 1:
            return fold.hessian(self.sums[0] * (fold.weight / self.weight))
        return fold.hessian(self.sums[np.arange(len(self.sums)) != fold.held_out].sum(0))
