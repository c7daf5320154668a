"""Predictions beside what happened, on the scale where they can fairly be compared.

Counts and amounts become rates, weighted by their exposure, so that no model gets credit for knowing
which rows were watched for longest. Class weights are taken out, since new rows will not have them.
"""

from dataclasses import dataclass, replace

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families import Family
from shrinkage.families.cox import Survival
from shrinkage.model.baseline import cumulative_hazard
from shrinkage.model.known import Known
from shrinkage.model.model import Model
from shrinkage.results import HeldOut
from shrinkage.targets.classes import indicators

_RATE_BITS = 40  # About twelve digits.


@dataclass(frozen=True, eq=False)
class Predicted:
    """Some rows' targets and predictions, both as (outputs, rows).

    Attributes:
        y: Numbers, rates, each class's share of the row, or 1 for a Cox model's event.
        mean: The expected y; for Cox, e^η on the baseline's scale.
        is_rate: Whether they are for each unit of an exposure.
        class_weighted: Whether the model was fitted with class weights.
        survival: A Cox model's times, with the label of each row's stratum in `strata`.
    """

    family: Family
    y: Array
    mean: Array
    weights: Array
    is_rate: bool = False
    class_weighted: bool = False
    survival: Survival | None = None
    strata: Array | None = None

    @classmethod
    def of_known(cls, model: Model, known: Known) -> "Predicted":
        family, y = model.fitted_family, known.y
        if not family.rowwise:
            hazards = np.exp(known.eta - model.reference)
            return cls(family, y[-1:], hazards, known.weights).with_times(model, known)
        if family.has_classes and y.dtype.kind == "i":
            y = indicators(y[0], len(known.eta))
        weighted = model.settings.get("class_weight") is not None
        own = cls(family, y, family.mean(known.eta[None])[0], known.weights, model.has_exposure, weighted)
        return own._as_rates(known.offset)

    @classmethod
    def of_held_out(
        cls, family: Family, held: HeldOut, index: int, has_exposure: bool = False
    ) -> "Predicted":
        n, weights = len(held.rows), held.weights
        y, mean = (values.reshape(n, -1).T for values in (held.y, held.predictions[index]))
        if held.class_weights is not None:
            weights = weights / held.class_weights[held.y.astype(np.intp)]
        if family.coupled:
            y = indicators(held.y.astype(np.intp), len(mean))
        own = cls(family, y, mean, weights, has_exposure, held.class_weights is not None)
        return own if held.offset is None else own._as_rates(held.offset)

    def with_times(self, model: Model, known: Known) -> "Predicted":
        return replace(self, survival=known.survival(model), strata=known.strata)

    def _as_rates(self, offset: Array) -> "Predicted":
        if not (self.family.non_negative and offset.any()):
            return self
        exposure = np.exp(offset)
        # The division's rounding must not rank rows that have the same rate.
        digits, powers = np.frexp(self.mean / exposure)
        rates = self.y / exposure, np.ldexp(np.rint(np.ldexp(digits, _RATE_BITS)), powers - _RATE_BITS)
        return Predicted(self.family, *rates, self.weights * exposure, is_rate=True)

    def expected_events(self, model: Model, until: Array | float, since: Array | float = -np.inf) -> Array:
        """For Cox: each row's cumulative hazard over (since, until]. NaN in an unseen stratum."""
        assert self.strata is not None
        ends = (np.broadcast_to(times, self.strata.shape) for times in (since, until))
        before, after = (cumulative_hazard(model.baseline, t, self.strata, model.reference) for t in ends)
        return (after - before) * self.mean[0]

    def totals(self, model: Model) -> tuple[Array, Array, Array]:
        """Each row's weight or time at risk, and its (outputs, rows) actual and expected totals."""
        if (times := self.survival) is None:
            return self.weights, self.weights * self.y, self.weights * self.mean
        expected = np.nan_to_num(self.expected_events(model, times.stop, times.start))
        at_risk = times.stop - np.maximum(times.start, 0)
        return self.weights * at_risk, self.weights * self.y, self.weights * expected[None]
