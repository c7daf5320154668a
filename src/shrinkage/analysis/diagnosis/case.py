"""The model and data under diagnosis, and the gain of one model over another on the same rows:

    gain = 1 − Σ w·new / Σ w·old,   se² = Σ w²·(new − (1 − gain)·old)² / (Σ w·old)².

This is the standard error of a ratio. Unlike that of a difference, it stays small when a wild model's
error is all in one row, so that gross overfitting is never put down to chance. The rows of a group are
summed before the square, since they err together.

A partial likelihood is mostly the logarithms of its risk sets' sizes, which no model can remove. Its
gain is 1 − exp(−fall in deviance per event), which for least squares would be the share above.
Under a robust loss, what gross outliers add beyond a cap is left out of both errors for the same reason.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkage.analysis.refit import Subsampler
from shrinkage.arrays import Array
from shrinkage.metrics.held_out import row_errors, total_error
from shrinkage.problem.data import Data
from shrinkage.selection.folds import Fold

# A loss of over this much deviance for each event is as bad as any, and its exponential stays finite.
_WORST_DEVIANCE = 50.0
# A residual of this many thresholds, or four robust standard deviations, is a gross outlier.
_GROSS = 3.0


class Gain(NamedTuple):
    """The share of the error that a change removes, and its standard error."""

    share: float
    se: float


@dataclass(frozen=True)
class Case:
    """A model and its data.

    Attributes:
        lam: The model's; None if it is whichever has the least held-out error.
        tuned: Whether cross-validation chose `lam`.
        at_degree: The same data with the terms of another degree.
        name_of: The name of a product of the columns at degree 1.
        origins: For each of those columns, the table's column that it was made from; −1 for a term.
        groups: A code for each row, if rows come in groups.
        exchangeable: Whether any row may test a fit on any others, which groups and time rule out.
    """

    data: Data
    folds: list[Fold]
    lam: float | None
    tuned: bool
    degree: int
    at_degree: Callable[[int], Data]
    name_of: Callable[[tuple[int, ...]], str]
    origins: Array
    groups: Array | None
    exchangeable: bool
    subsampler: Subsampler

    @cached_property
    def _event_rate(self) -> float:
        return float(np.average(self.data.y[0], weights=self.data.weights))

    def informative(self, rows: Array) -> int:
        """How many of these rows have a term in the likelihood: all of them, or the events."""
        return len(rows) if self.data.family.rowwise else int(np.count_nonzero(self.data.y[0, rows]))

    def mean_errors(self, rows: Array, eta: Array) -> Array:
        """Each model's mean error on these rows, from η of shape (models, outputs, rows)."""
        return total_error(self.data, rows, eta.copy()) / self.data.weights[rows].sum()

    def paired_errors(self, rows: Array, old: Array, new: Array) -> Array:
        """Each row's error under two models, as (2, rows), from their η of shape (outputs, rows).

        A partial likelihood has no error for one row. Each is given the mean, and for the old model also
        its own share of the difference: its change in η times its mean martingale residual.
        """
        data, family, both = self.data, self.data.family, np.array([old, new])
        if family.rowwise:
            return row_errors(family, data.y.take(rows, 1), both)
        shares = data.weights[rows] / data.weights[rows].sum()
        found = replace(data.loss(rows, shares), offset=None).evaluate(both, False)
        change = new[0] - old[0]
        own = found.residual[:, 0].mean(0) / shares * (change - change @ shares)
        return family.error_scale * (found.value[:, None] + [own - own @ shares, np.zeros(len(rows))])

    def outlier_excess(self, errors: Array) -> Array:
        """The part of each row's error that is due to its being a gross outlier, under a robust loss."""
        family = self.data.family
        if family.quadratic or not family.standardizes_y:
            return np.zeros_like(errors)
        cap = row_errors(family, np.full((1, 1), _GROSS * family.residual_bound), np.zeros((1, 1, 1)))
        return np.maximum(errors - cap[0, 0], 0)

    def share_removed(self, before: float, after: float) -> float:
        """The gain in going from one mean error to another."""
        if not self.data.family.rowwise:
            return float(-np.expm1(min((after - before) / self._event_rate, _WORST_DEVIANCE)))
        return float(1 - after / before) if before > 0 else 0.0

    def gain(self, rows: Array, old: Array, new: Array) -> Gain:
        """The gain from these rows' `paired_errors`."""
        weights = self.data.weights[rows] / self.data.weights[rows].sum()
        excess = self.outlier_excess(np.minimum(old, new))
        old, new = old - excess, new - excess
        before = float(old @ weights)
        share = self.share_removed(before, float(new @ weights))
        if not before > 0:
            return Gain(0.0, 0.0)
        if self.data.family.rowwise:
            parts = weights * ((new - (1 - share) * old) / before)
        else:
            parts = weights * (old - new - (old - new) @ weights) * (1 - share) / self._event_rate
        parts = parts if self.groups is None else np.bincount(self.groups[rows], parts)
        return Gain(share, float(np.linalg.norm(parts)))
