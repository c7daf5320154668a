"""From what the user passed to the `Data` that the engine takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.api import arrays
from shrinkage.api.options import LOGISTIC, Options
from shrinkage.arrays import Array
from shrinkage.design.rules import ColumnRules
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES, Family
from shrinkage.problem.data import Data

if TYPE_CHECKING:
    from shrinkage.tables.encoding import Encoding

# More than this many classes is nearly always an identifier or a measurement, not a target.
MOST_CLASSES = 1000


@dataclass(frozen=True)
class Observations:
    """The arguments that have one entry for each row, as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    groups: Any = None


@dataclass(frozen=True)
class Prepared:
    """`present` marks the user's rows that `data` holds, where some were left out."""

    given: Observations
    data: Data
    encoding: "Encoding | None"
    classes: Array | None
    codes: Array | None
    present: Array | None
    rows_without_target: int

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.encoding.feature_names if self.encoding else None

    def ours(self, values: Array) -> Array:
        """The entries for the rows that `data` holds."""
        return values if self.present is None else values[self.present]


def prepare(given: Observations, options: Options) -> Prepared:
    if given.y is None:
        raise InputError(
            "This fit requires y to be passed, but the target y is None. Give one value for each row."
        )
    _check_indices(given)
    labelled = options.family == LOGISTIC or FAMILIES[options.family].has_classes
    table = arrays.is_table(given.X)
    X = given.X if table else arrays.as_features(given.X)
    if table:
        from shrinkage.tables.frames import open_frame
        from shrinkage.tables.target import read_target

        n = open_frame(X).n_rows
        if n == 0:
            raise InputError("The table has no rows. Check the step that selected them.")
        target = read_target(given.y, "y", "labels" if labelled else "numbers", options.decimal)
        y, missing = arrays.one_per_row(target.values, "y", n), target.missing
    else:
        if options.categorical:
            raise InputError("categorical names columns of a table, but X is an array. Pass a dataframe.")
        n, missing = X.shape[0], np.zeros(0, bool)
        y = (
            arrays.one_per_row(np.asarray(given.y), "y", n)
            if labelled
            else arrays.finite_numbers(given.y, "y", n)
        )
    weights = arrays.checked_weights(given.sample_weight, n)
    offset = None if given.offset is None else arrays.finite_numbers(given.offset, "offset", n)

    # A table's absent rows are taken out, so that they shape no level and no mean.
    present = ~missing & (weights > 0) if table else None
    if present is not None and not present.all():
        y, weights, offset = y[present], weights[present], None if offset is None else offset[present]
    else:
        present = None
    if table and missing.all():
        raise InputError("The target is missing in every row. Check that it is the right column.")
    if not weights.any():
        raise InputError(
            "Every sample_weight is zero, which leaves no rows. Give some rows a positive weight."
        )

    encoding, rules = None, ColumnRules()
    if table:
        from shrinkage.tables.encoding import learn_encoding

        encoded = learn_encoding(
            X,
            weights=None if given.sample_weight is None else weights,
            categorical=options.categorical or (),
            drop_reference=options.fit_intercept and _nothing_penalised(options),
            rows=present,
            decimal=options.decimal,
            day_first=options.day_first,
        )
        X, encoding, rules = encoded.matrix, encoded.encoding, encoded.rules

    classes, codes = arrays.class_codes(y, weights > 0) if labelled else (None, None)
    family, y = (
        (FAMILIES[options.family], y[None]) if classes is None else _indicators(options, classes, codes)
    )
    if offset is not None and family.quadratic:
        y, offset = y - offset, None
    elif offset is not None and len(y) > 1:
        raise InputError("An offset adds the same to every class, which changes nothing. Leave it out.")

    matrix, p = arrays.as_matrix(X), X.shape[1]
    factors, kept = per_feature(options.penalty_factor, "penalty_factor", 1.0, p, encoding), None
    if not (factors >= 0).all():
        at = (factors >= 0).argmin()
        raise InputError(
            f"penalty_factor is {factors[at]} for feature {at}. Give 0 (free), a positive number or inf."
        )
    if not table and (used := matrix.used_columns()) is not None and 0 < len(used) < p / 2:
        matrix.check_finite()
        matrix, factors, kept = matrix.columns(used), factors[used], used
    if not weights.all():
        matrix.check_finite()  # The engine would not read the rows of zero weight.
    data = Data(
        matrix=matrix,
        y=y,
        weights=weights,
        family=family,
        factors=factors,
        n_features=p,
        kept=kept,
        l1_ratio=float(options.l1_ratio),
        standardize=bool(options.standardize),
        fit_intercept=bool(options.fit_intercept),
        offset=None if offset is None else offset[None],
        rules=rules,
    )
    return Prepared(given, data, encoding, classes, codes, present, int(missing.sum()))


def _check_indices(given: Observations) -> None:
    if hasattr(given.X, "iloc"):
        from shrinkage.tables.target import check_same_index

        for name in ("y", "sample_weight", "offset", "groups"):
            check_same_index(given.X, getattr(given, name), name)


def _nothing_penalised(options: Options) -> bool:
    lams, factors = options.sorted_lams(), options.penalty_factor
    all_free = factors is not None and not isinstance(factors, Mapping) and not np.any(factors)
    return all_free or (options.lam == 0 if lams is None else lams[0] == 0)


def _indicators(options: Options, classes: Array, codes: Any) -> tuple[Family, Array]:
    count = len(classes)
    if count > 2 and options.family == "binomial":
        raise InputError(
            f"y has {count:,} classes, but the binomial family takes two. Use family='multinomial'."
        )
    if count > MOST_CLASSES:
        raise InputError(
            f"y has {count:,} classes, more than the limit of {MOST_CLASSES:,}. If it is a measurement, fit a "
            "regression; otherwise merge the rare classes."
        )
    if count == 2 and options.family != "multinomial":
        return FAMILIES["binomial"], codes[None].astype(np.float64)
    return FAMILIES["multinomial"], (codes == np.arange(count)[:, None]).astype(np.float64)


def per_feature(given: Any, name: str, default: float, p: int, encoding: "Encoding | None") -> Array:
    """From one number, one for each feature or table column, or a mapping from names or positions."""
    values = np.full(p, default)
    try:
        if (
            isinstance(given, Mapping)
            or (hasattr(given, "iloc")
            and encoding
            and given.index.dtype.kind == "O")
        ):
            for key, value in given.items():
                values[features_named(key, name, p, encoding)] = value
            return values
        numbers = values if given is None else np.asarray(given, np.float64)
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must hold numbers: one for each feature, or a mapping from column name."
        ) from None
    if encoding and numbers.shape == (len(encoding.names),) and given is not None:
        return np.repeat(numbers, np.diff(encoding.starts))
    if numbers.shape not in ((), (p,)):
        columns = len(encoding.names) if encoding else p
        raise InputError(
            f"{name} has {numbers.size:,} values, but X has {columns:,} columns. Give one for each."
        )
    values[:] = numbers
    return values


def features_named(key: Any, option: str, p: int, encoding: "Encoding | None") -> Array:
    """An array's columns go by position, or by the names x0, x1, ... that the summary gives them."""
    if encoding:
        return encoding.features_of(key)
    position = int(key[1:]) if isinstance(key, str) and key[:1] == "x" and key[1:].isdigit() else key
    if not (isinstance(position, Integral) and 0 <= int(position) < p):
        raise InputError(
            f"{option} names {key!r}, but X is an array. Use positions from 0 to {p - 1}, or a dataframe."
        )
    return np.array([position])
