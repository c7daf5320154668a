"""From the `cv` option to folds."""

from collections.abc import Iterable
from numbers import Integral

import numpy as np

from shrinkage.api.inputs import Prepared
from shrinkage.arrays import Array
from shrinkage.checks import one_of
from shrinkage.errors import InputError
from shrinkage.selection import folds
from shrinkage.selection.approximate_loo import can_approximate
from shrinkage.selection.folds import Fold
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.rows import label_codes


def make_folds(prepared: Prepared, options: ModelSpec, approximate: bool = False) -> list[Fold] | None:
    """None where leave-one-out has a closed form, or may be and can be `approximate`."""
    cv, data, given = 10 if options.cv is None else options.cv, prepared.data, prepared.given
    rows = data.everything.rows
    if isinstance(cv, str):
        one_of("cv", cv, ("loo", "time"), "a count, a splitter, (train, test) pairs, or ")
        if cv == "time":
            if given.groups is not None:
                raise InputError(
                    "cv='time' cannot keep groups together. Pass (train, test) pairs that do both."
                )
            return folds.time_ordered_folds(rows, min(10, max(len(rows) - 1, 1)))
        closed = data.family.quadratic and not any(options.l1_ratios)
        if (closed or approximate) and can_approximate(data) and given.groups is None and len(rows) > 1:
            return None
        cv = max(len(rows), 2)
    if isinstance(cv, Integral):
        if int(cv) < 2:
            raise InputError(
                f"cv is {cv}, but cross-validation needs at least 2 folds. Or give lam a number."
            )
        if given.groups is None:
            return folds.random_folds(rows, int(cv), options.generator(), _kinds(prepared))
        return folds.grouped_folds(
            rows, int(cv), options.generator(), _kinds(prepared), group_codes(prepared)
        )

    if hasattr(cv, "split"):
        cv = cv.split(given.X, given.y, **({} if given.groups is None else {"groups": given.groups}))
    if not isinstance(cv, Iterable):
        raise InputError(
            f"cv is {cv!r}. Give a count, a splitter, a list of (train, test) indices, or 'loo'."
        )
    present = prepared.rows.present
    return folds.given_folds(cv, data.weights, None if present is None else np.cumsum(present) * present - 1)


def _kinds(prepared: Prepared) -> Array | None:
    """What each fold needs its share of: each class, the events, or the counts above zero."""
    data = prepared.data
    if prepared.codes is not None or data.family.quadratic:
        return prepared.codes
    kinds = (data.y[0] > 0).astype(np.intp)
    # A lone zero is no class that the model must know, so it may be held out like any row.
    return kinds if np.count_nonzero(kinds[data.everything.rows] == 0) > 1 else None


def group_codes(prepared: Prepared) -> Array:
    present = prepared.rows.present
    present = np.ones(len(prepared.data.weights), bool) if present is None else present
    return label_codes(prepared.given.X, prepared.given.groups, "groups", present)[1]
