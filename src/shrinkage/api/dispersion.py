"""The negative binomial's dispersion α: the likeliest, given a Poisson fit's held-out means μ.

With k = 1/α, log p(y) = log Γ(y + k) − log Γ(k) + y·log(αμ) − (y + k)·log(1 + αμ) + a constant.
Fitted means would lie too near y, and on wide data would leave no dispersion at all.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

import numpy as np

from shrinkage.analysis.diagnosis.refit import TOL, Refit, training_on
from shrinkage.api.degrees import choose_degree
from shrinkage.api.inputs import Prepared
from shrinkage.api.splits import make_folds
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES
from shrinkage.path.grid import DEEP, SHALLOW, automatic_grid
from shrinkage.problem.data import Data, Sample
from shrinkage.results import Path
from shrinkage.selection.cross_validation import Plan, cross_validate
from shrinkage.selection.folds import Fold
from shrinkage.spec.model_spec import ModelSpec

# The estimate is flat in lam near its best, so few folds and every eighth value are enough.
_FOLDS, _STRIDE = 5, 8
# With this many counts above zero for each feature, fitted means lower α by about 0.01 and need no folds.
_PLENTY = 100


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class DispersedPath(Path):
    """A negative binomial path, and the `dispersion` that it was fitted with."""

    dispersion: float


@dataclass(frozen=True, kw_only=True)
class _Dispersed(Data):
    """Each fold is fitted with the α of its own rows. `family` has that of all rows, and scores them all."""

    estimate: Callable[[Data, Sample], float]

    @property
    def relearnt(self) -> bool:
        return True

    def learnt_on(self, sample: Sample) -> Data:
        data = _as(Data, self)
        if len(sample.rows) < len(self.everything.rows):
            data = replace(data, family=self.family.with_shape(self.estimate(data, sample)))
        return data.learnt_on(sample)


def _as(kind: type[Data], data: Data, **more: Any) -> Data:
    return kind(**{field.name: getattr(data, field.name) for field in fields(Data)}, **more)


def with_dispersion(prepared: Prepared, options: ModelSpec) -> Prepared:
    known: dict[tuple[int, int], float] = {}

    def estimate(data: Data, sample: Sample) -> float:
        """A fold asks again at each stage of its path, and for each `l1_ratio`."""
        if (key := (data.n_features, hash(sample.rows.tobytes()))) not in known:
            known[key] = _estimate(replace(prepared, data=_poisson(data)), options, sample)
        return known[key]

    data = best = prepared.data
    if options.degree == "cv":  # Curvature that the means miss would pass for dispersion.
        poisson = replace(prepared, data=_poisson(data))
        folds, plan = _folds(poisson, options), Plan(stride=_STRIDE)
        best = choose_degree(poisson, options, lambda at: cross_validate(at.data, folds, plan))[0].data
    data = replace(data, family=data.family.with_shape(estimate(best, data.everything)))
    return replace(prepared, data=_as(_Dispersed, data, estimate=estimate))


def _poisson(data: Data) -> Data:
    return replace(data, family=FAMILIES["poisson"], adapt=None, blends=(1.0,), max_rounds=None)


def _estimate(poisson: Prepared, options: ModelSpec, sample: Sample) -> float:
    data, rows = poisson.data, sample.rows
    positive = sample.weights[data.y[0, rows] > 0]
    training, p = training_on(data, sample, 1), data.matrix.shape[1]
    lams = automatic_grid(training, DEEP if len(rows) > 2 * p else SHALLOW)[::_STRIDE].copy()
    if poisson.given.groups is None and positive.sum() ** 2 > _PLENTY * (p + 1) * (positive @ positive):
        eta = Refit(training, lams[-1:], TOL).eta(rows)
        return FAMILIES["negative_binomial"].estimate_shape(
            data.y[0, rows], data.family.mean(eta[0, 0]), sample.weights
        )
    data = replace(data, weights=np.bincount(rows, data.weights[rows], len(data.weights)))
    try:
        folds = _folds(replace(poisson, data=data), options)
        found = cross_validate(data, folds, Plan(lams, TOL, keep_all=True)).result
    except InputError as error:
        raise InputError(f"The dispersion could not be estimated; give it as a number. {error}") from None
    held = found.held_out
    return FAMILIES["negative_binomial"].estimate_shape(
        held.y, held.predictions[found.index_min], held.weights / held.weights.sum()
    )


def _folds(prepared: Prepared, options: ModelSpec) -> list[Fold] | None:
    """The user's own, which may keep rows together or in order, as far as they hold out these rows."""
    cv = options.cv
    if not (cv is None or isinstance(cv, Integral) or (isinstance(cv, str) and cv == "loo")):
        with suppress(InputError):
            return (make_folds(prepared, options) or [])[-_FOLDS:]
    return make_folds(prepared, replace(options, cv=_FOLDS))
