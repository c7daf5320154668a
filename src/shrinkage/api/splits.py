"""From the `cv` option to folds."""

from collections.abc import Iterable
from numbers import Integral

import numpy as np

from shrinkage.api import arrays
from shrinkage.api.inputs import Prepared
from shrinkage.api.options import Options, one_of
from shrinkage.api.rows import name_of, refuse
from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.selection import folds
from shrinkage.selection.folds import Fold


def make_folds(prepared: Prepared, options: Options) -> list[Fold] | None:
    """None where leave-one-out has a closed form."""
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
        if data.family.quadratic and data.l1_ratio == 0 and given.groups is None and len(rows) > 1:
            return None
        cv = max(len(rows), 2)
    if isinstance(cv, Integral):
        if int(cv) < 2:
            raise InputError(
                f"cv is {cv}, but cross-validation needs at least 2 folds. Or give lam a number."
            )
        if given.groups is None:
            return folds.random_folds(rows, int(cv), options.generator(), prepared.codes)
        return folds.grouped_folds(rows, int(cv), options.generator(), prepared.codes, _group_codes(prepared))

    if hasattr(cv, "split"):
        cv = cv.split(given.X, given.y, **({} if given.groups is None else {"groups": given.groups}))
    if not isinstance(cv, Iterable):
        raise InputError(
            f"cv is {cv!r}. Give a count, a splitter, a list of (train, test) indices, or 'loo'."
        )
    present = prepared.rows.present
    return folds.given_folds(cv, data.weights, None if present is None else np.cumsum(present) * present - 1)


def _group_codes(prepared: Prepared) -> Array:
    from shrinkage.tables.target import read_target

    given, present = prepared.given.groups, prepared.rows.present
    present = np.ones(len(prepared.data.weights), bool) if present is None else present
    groups = read_target(given, name_of(given) or "groups", "labels")
    values = arrays.one_per_row(groups.values, "groups", len(present))
    refuse(given, "groups", "missing", present & groups.missing, "Give those rows a group, or drop them.")
    return arrays.distinct(values[present])[1]
