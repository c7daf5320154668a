"""The columns that go with the target: weights, offset, exposure, trials and labels of groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.columns.codes import ends_without_strays, may_be_stray, stray_codes
from shrinkage.errors import InputError
from shrinkage.targets.observations import Observations, name_of
from shrinkage.text import shell_quoted


def read_numbers(
    given: Observations, role: str, needed: Array, decimal: str | None = None, missing: Sequence[str] = ()
) -> Array:
    """One number for each row. Beside a table it may be text, and have gaps in rows that are not needed."""
    values, n = getattr(given, role), len(needed)
    if np.isscalar(values) or not arrays.is_table(given.X):
        return arrays.finite_numbers(np.full(n, values) if np.isscalar(values) else values, role, n)
    from shrinkage.columns.target import check_same_index, read_target

    check_same_index(given.X, values, role)
    column = read_target(values, name_of(values) or role, "numbers", decimal, missing)
    numbers = arrays.one_per_row(column.values, role, n)
    refuse(given, role, "is missing (NaN)", needed & column.missing, "Fill those cells, or drop the rows.")
    return numbers


def read_exposure(given: Observations, needed: Array) -> Array:
    """The exposure of rows to predict. It may be 0, where nothing is expected."""
    exposure = read_numbers(given, "exposure", needed)
    remedy = "Give the time or size itself, not its logarithm or a code for missing."
    refuse(given, "exposure", "is negative", needed & (exposure < 0), remedy, exposure)
    return exposure


def checked_exposure(given: Observations, exposure: Array, needed: Array) -> Array:
    """An exposure that has been read, after a check that it is positive where needed; 1 elsewhere."""
    remedy = "Give the time or size itself, not its logarithm, and drop rows that have none."
    refuse(given, "exposure", "is not positive", needed & (exposure <= 0), remedy)
    return np.where(needed, exposure, 1.0)


def refuse_codes(given: Observations, role: str, values: Array, needed: Array) -> None:
    """Refuses a weight or an exposure such as 9999 that lies far outside the others."""
    own = values[needed]
    if len(own) and may_be_stray(own.min(), own.max()):
        codes = stray_codes(*ends_without_strays(own))
        remedy = "Fill those cells, or drop the rows."
        if name := name_of(getattr(given, role)):
            remedy += f" {if_code_is_real(name)}"
        problem = "has a code for missing, far from its other values,"
        refuse(given, role, problem, needed & np.isin(values, codes), remedy, values)


def if_code_is_real(name: str) -> str:
    """The sentence that says how to turn off the search for codes in one column."""
    return f"If it is real, give missing={{{name!r}: []}}, or --missing {shell_quoted(f'{name}=')}."


def read_labels(given: Observations, role: str, present: Array) -> tuple[Array, Array]:
    """The distinct labels of the groups or strata, and each present row's position among them."""
    from shrinkage.columns.target import check_same_index, read_target

    values = getattr(given, role)
    check_same_index(given.X, values, role)
    column = read_target(values, name_of(values) or role, "labels")
    labels = arrays.one_per_row(column.values, role, len(present))
    refuse(given, role, "is missing", present & column.missing, "Give those rows a label, or drop them.")
    return arrays.distinct(labels[present])


def refuse(
    given: Observations, role: str, problem: str, wrong: Array, remedy: str, values: Any = None
) -> None:
    """Raises if any row is `wrong`, naming the first and its entry in `values`."""
    if not wrong.any():
        return
    name, row = name_of(getattr(given, role)), int(wrong.argmax())
    subject = role if name is None else f"The target {name!r}" if role == "y" else f"Column {name!r} ({role})"
    place = f"row {row + 1:,}" if arrays.is_table(given.X) else f"row {row}, counting from 0"
    shown = "" if values is None else f": {values[row]:g}"
    raise InputError(
        f"{subject} {problem} in {wrong.sum():,} of {len(wrong):,} rows ({place}{shown}). {remedy}"
    )
