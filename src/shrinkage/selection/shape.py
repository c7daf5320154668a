"""A family's own parameter where the user gives none: the negative binomial's dispersion, Huber's threshold.

It is estimated from a pilot fit's held-out means. Fitted means would lie too near y, and on wide data would
leave no spread at all.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.path.grid import DEEP, SHALLOW, automatic_grid
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.segment import join
from shrinkage.problem.data import Data, Sample
from shrinkage.selection.cross_validation import cross_validate
from shrinkage.selection.folds import Fold
from shrinkage.selection.predictions import linear_predictor
from shrinkage.selection.validator import Plan
from shrinkage.selection.validator_choice import validator_for
from shrinkage.solvers.policy import choose_route

# The estimate is flat in lam near its best, so every eighth value and a rough fit are enough.
STRIDE, _TOL = 8, 1e-3
# With this many informative rows for each feature, fitted means bias it by about 1% and need no folds.
_PLENTY = 100
# Where the pilot is the family itself, the estimate is repeated until it moves by less than this share.
_SETTLED, _MOST_ROUNDS = 0.1, 8
# The first of those rounds reads about this many rows.
_FIRST_ROUND_ROWS = 10_000

FoldMaker = Callable[[Data], list[Fold] | None]


def pilot_data(data: Data, sample: Sample) -> Data:
    """The plain fit of the family's pilot."""
    family = data.family.pilot(data.y[0, sample.rows], sample.weights)
    return replace(
        _converted(data, Data), family=family, adapt=None, blends=(1.0,), max_rounds=None, force=()
    )


def estimate_shape(data: Data, sample: Sample, folds_of: FoldMaker, independent: bool) -> float:
    """The parameter that these rows alone give. `independent` says that they are in no groups."""
    pilot = pilot_data(data, sample)
    repeated, step = pilot.family.name == data.family.name, len(sample.rows) // _FIRST_ROUND_ROWS
    few_features = data.matrix.shape[1] + 1 < _FIRST_ROUND_ROWS / _PLENTY
    if repeated and independent and few_features and step > 2:
        # The first round only finds where to start, for which some of the rows are enough.
        with suppress(InputError):
            shape = estimate_shape(data, data.sample(sample.rows[::step].copy()), folds_of, independent)
            pilot = replace(pilot, family=pilot.family.with_shape(shape))
    for _ in range(_MOST_ROUNDS):
        try:
            shape = _from_pilot(data.family, pilot, sample, folds_of, independent)
        except InputError as error:
            name = data.family.shape_name
            raise InputError(f"The {name} could not be estimated; give it as a number. {error}") from None
        if not repeated or abs(shape / pilot.family.shape - 1) < _SETTLED:
            break
        pilot = replace(pilot, family=pilot.family.with_shape(shape))
    return shape


def _from_pilot(family: Family, pilot: Data, sample: Sample, folds_of: FoldMaker, independent: bool) -> float:
    rows, p = sample.rows, pilot.matrix.shape[1]
    solver = InMemorySolver(pilot.learnt_on(sample), lambda: sample, choose_route(pilot, 1))
    lams = automatic_grid(solver, DEEP if len(rows) > 2 * p else SHALLOW)[::STRIDE].copy()
    y = pilot.y[0, rows]
    informative = sample.weights[y > 0] if family.non_negative else sample.weights
    if independent and informative.sum() ** 2 > _PLENTY * (p + 1) * (informative @ informative):
        last = join(solver.solve(lams[-1:], _TOL))
        eta = linear_predictor(solver, solver.matrix, rows, last.columns, last.theta)
        return family.estimate_shape(y, pilot.family.mean(eta[0, 0]), sample.weights)
    pilot = replace(pilot, weights=np.bincount(rows, pilot.weights[rows], len(pilot.weights)))
    plan = Plan(lams, _TOL, keep_all=True)
    result = cross_validate(validator_for(pilot, folds_of(pilot), plan), plan).result
    held_out = result.held_out
    shares = held_out.weights / held_out.weights.sum()
    return family.estimate_shape(held_out.y, held_out.predictions[result.index_min], shares)


@dataclass(frozen=True, kw_only=True)
class _ShapeByFold(Data):
    """Data whose folds each estimate the parameter again. `family` has that of all rows, and scores them."""

    estimate: Callable[[Data, Sample], float]

    @property
    def relearnt(self) -> bool:
        return True

    def learnt_on(self, sample: Sample) -> Data:
        data = _converted(self, Data)
        if len(sample.rows) < len(self.everything.rows):
            data = replace(data, family=self.family.with_shape(self.estimate(data, sample)))
        return data.learnt_on(sample)


def with_estimated_shape(data: Data, basis: Data, folds_of: FoldMaker, independent: bool) -> Data:
    """`data` with the parameter that `basis` gives: the same rows, perhaps at a better degree."""
    known: dict[tuple[int, int], float] = {}

    def estimate(own: Data, sample: Sample) -> float:
        # A fold asks again at each stage of its path, and for each l1_ratio.
        if (key := (own.n_features, hash(sample.rows.tobytes()))) not in known:
            known[key] = estimate_shape(own, sample, folds_of, independent)
        return known[key]

    data = replace(data, family=data.family.with_shape(estimate(basis, data.everything)))
    return _converted(data, _ShapeByFold, estimate=estimate)


def _converted(data: Data, kind: type[Data], **more: Any) -> Data:
    return kind(**{field.name: getattr(data, field.name) for field in fields(Data)}, **more)
