"""The loss and the shape of the penalty: all that defines a path except its rows and `lam`."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.rules import ColumnRules
from shrinkage.families import Family


@dataclass(frozen=True, kw_only=True)
class Formulation:
    """Both engines take this. In memory it comes with its rows, as `Data`.

    Attributes:
        factors: The penalty factor of each column of the matrix.
        n_features: The user's features. Where most are empty, the matrix has only those in `kept`.
        outputs: The number of linear predictors: classes, targets, or 1.
        max_rounds: A limit on the Newton rounds for each `lam`.
        bounds: (2, columns) least and greatest coefficients in the user's units, which must allow zero.
        groups: A code from 0 for each column. A group has one penalty factor, and spans all the outputs.
        within_groups: The share of a group penalty's L1 term that acts on single coefficients.
        blends: Each solution is given as these shares of itself, the rest being its unpenalised refit.
        rates: Whether y is a rate weighted by its exposure, so that its weight is no count of observations.
        mean_copies: For rates, the observations that a row stands for on average: its sample weight.
        force: The names of methods to use, whatever the cost models say.
    """

    family: Family
    factors: Array
    n_features: int
    outputs: int = 1
    kept: Array | None = None
    l1_ratio: float = 1.0
    standardize: bool = True
    fit_intercept: bool = True
    rules: ColumnRules = field(default_factory=ColumnRules)
    max_rounds: int | None = None
    bounds: Array | None = None
    groups: Array | None = None
    within_groups: float = 0.0
    blends: tuple[float, ...] = (1.0,)
    rates: bool = False
    mean_copies: float = 1.0
    force: tuple[str, ...] = ()

    @property
    def smooth(self) -> bool:
        """Whether the penalty is a plain quadratic."""
        return self.l1_ratio == 0 and self.bounds is None

    @property
    def independent_outputs(self) -> int:
        """The coefficients of one column that the data can determine: classes have one to spare."""
        return self.outputs - 1 if self.family.coupled else self.outputs

    @cached_property
    def fills(self) -> Array:
        """(columns with missing values, 2): each one's position, and its indicator's."""
        return np.array(self.rules.fills, np.intp).reshape(-1, 2)

    @property
    def filled_with(self) -> Array:
        """The value that stands for a missing one in each of `fills`."""
        raise NotImplementedError

    def fill_moves(self, means: Array) -> Array:
        """How far each filled-in value is from the observed mean, given some rows' column means."""
        if not self.rules.fills:
            return np.zeros(0)
        observed = 1 - means[self.fills[:, 1]]
        return (means[self.fills[:, 0]] - self.filled_with) / np.where(observed > 1e-12, observed, np.inf)
