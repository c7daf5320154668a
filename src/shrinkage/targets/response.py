"""From the rows' y to the family and the target that the engine takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.checks import is_number
from shrinkage.columns import arrays
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES, Family
from shrinkage.families.cox import Survival
from shrinkage.spec.model_spec import LOGISTIC, ModelSpec
from shrinkage.targets.rows import Observations, Rows, name_of, refuse_values
from shrinkage.targets.survival import read_survival


@dataclass(frozen=True)
class Response:
    """`y` is (outputs, rows). `weights` include the classes' own."""

    family: Family
    y: Array
    weights: Array
    classes: Array | None = None
    codes: Array | None = None
    survival: Survival | None = None
    strata: tuple[str, ...] = ()


def has_labels(given: Observations, options: ModelSpec) -> bool:
    """Whether y is to be read as classes. It also refuses data that the family has no use for."""
    if given.trials is not None and options.family not in ("binomial", LOGISTIC):
        raise InputError(f"trials is for the binomial family, not {options.family}. Leave it out.")
    if given.strata is not None and options.family != "cox":
        raise InputError(f"strata is for the cox family, not {options.family}. Leave it out.")
    return given.trials is None and (options.family == LOGISTIC or FAMILIES[options.family].has_classes)


def read_response(given: Observations, rows: Rows, options: ModelSpec) -> Response:
    name = f"The target {target!r}" if (target := name_of(given.y)) else "y"
    if has_labels(given, options):
        return _classes(given, rows, options, name)
    if options.family == "cox":
        survival, events, strata = read_survival(given, rows, options.ties)
        return Response(FAMILIES["cox"], events[None], rows.weights, survival=survival, strata=strata)
    if rows.y.ndim == 2 and options.family in ("gaussian", "multigaussian"):
        return Response(FAMILIES["multigaussian"], np.ascontiguousarray(rows.y.T), rows.weights)
    y = arrays.one_per_row(rows.y, "y", len(rows.y))
    if given.trials is not None:
        return _proportions(given, rows, options, name)
    family = FAMILIES["gaussian" if options.family == "multigaussian" else options.family]
    if (shape := options.shape) is not None:
        family = family.with_shape(shape)
    if family.non_negative:
        y = checked_amounts(given, rows, family, name)
        if not y[rows.weights > 0].any():
            raise InputError(f"{name} is zero in every row, so its mean has no logarithm. Check the column.")
    return Response(family, y[None], rows.weights)


def checked_amounts(given: Observations, rows: Rows, family: Family, name: str) -> Array:
    """y for a log link. A row of zero weight may hold anything, and comes back with a harmless value."""
    remedy = f"The {family.name} family takes counts or amounts from 0. Fix or drop those rows."
    refuse_values(given, rows, rows.y, rows.y < 0, f"{name} is negative", remedy)
    if family.positive:
        remedy = "The gamma family takes amounts above 0. Use the tweedie family, with a power below 2."
        refuse_values(given, rows, rows.y, rows.y == 0, f"{name} is zero", remedy)
    return np.where(rows.weights > 0, rows.y, 1.0)


def _proportions(given: Observations, rows: Rows, options: ModelSpec, name: str) -> Response:
    if options.class_weight is not None:
        raise InputError("class_weight needs one class in each row, but y is proportions. Leave it out.")
    remedy = "With trials, y is the share of successes: divide their count by the trials."
    refuse_values(given, rows, rows.y, (rows.y < 0) | (rows.y > 1), f"{name} is outside 0 to 1", remedy)
    counted = rows.y[rows.weights > 0]
    if counted.max() == 0 or counted.min() == 1:
        raise InputError(f"{name} is {counted[0]:g} in every row. A fit needs both successes and failures.")
    return Response(FAMILIES["binomial"], rows.y.clip(0, 1)[None], rows.weights, np.arange(2))


def _classes(given: Observations, rows: Rows, options: ModelSpec, name: str) -> Response:
    classes, codes = arrays.class_codes(rows.y, rows.weights > 0, name)
    family, y = arrays.class_targets(options.family, len(classes), codes, name)
    if arrays.is_table(given.X):
        classes = _as_given(given.y, rows, codes)
    weights = rows.weights
    if options.class_weight is not None:
        weights = weights * _class_weights(options.class_weight, classes, np.bincount(codes, weights))[codes]
    return Response(family, y, weights, classes, codes)


def _class_weights(given: Any, classes: Array, totals: Array) -> Array:
    if not isinstance(given, Mapping):
        return totals.sum() / (len(totals) * totals)
    labels = classes.tolist()
    # A fold of an outer search may lack a class; a key is a mistake only if some class has no weight.
    if (unknown := [key for key in given if key not in labels]) and any(c not in given for c in labels):
        raise InputError(f"class_weight names {unknown[0]!r}, but the classes are {labels[:10]}. Use those.")
    for label, weight in given.items():
        if not (is_number(weight) and 0 < weight < np.inf):
            raise InputError(
                f"class_weight is {weight!r} for {label!r}. Give a positive number, or drop those rows."
            )
    return np.array([given.get(label, 1.0) for label in labels], np.float64)


def _as_given(y: Any, rows: Rows, codes: Array) -> Array:
    """Each class as the user wrote it. Reading took off its padding, and predictions must still equal y."""
    from shrinkage.columns.frames import take_rows

    examples = np.zeros(codes.max() + 1, np.intp)
    examples[codes] = np.arange(len(codes))
    return np.asarray(take_rows(y, rows.original(examples))).ravel()
