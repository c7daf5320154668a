"""From what the user passed to the `Data` that the engine takes."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.api import arrays
from shrinkage.api.options import LOGISTIC, Options
from shrinkage.api.rows import Observations, Rows, name_of, read_rows
from shrinkage.arrays import Array
from shrinkage.design.rules import ColumnRules
from shrinkage.errors import DataWarning, InputError
from shrinkage.families import FAMILIES, Family
from shrinkage.problem.data import Data

if TYPE_CHECKING:
    from shrinkage.tables.encoding import Encoded, Encoding

# More than this many classes is nearly always an identifier or a measurement, not a target.
MOST_CLASSES = 1000


@dataclass(frozen=True)
class Prepared:
    """`data`, and what ties it back to the user's rows, columns and labels."""

    given: Observations
    data: Data
    encoded: "Encoded | None"
    classes: Array | None
    codes: Array | None
    rows: Rows

    @property
    def encoding(self) -> "Encoding | None":
        return self.encoded.encoding if self.encoded else None

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.encoding.feature_names if self.encoding else None


def prepare(given: Observations, options: Options) -> Prepared:
    labelled = options.family == LOGISTIC or FAMILIES[options.family].has_classes
    table = arrays.is_table(given.X)
    if options.categorical is not None and len(options.categorical) and not table:
        raise InputError("categorical names columns of a table, but X is an array. Pass a dataframe.")
    X = given.X if table else arrays.as_features(given.X)
    rows = read_rows(replace(given, X=X), labelled, options.log_target, options.decimal)
    weights, offset, classes, codes = rows.weights, rows.offset, None, None
    if labelled:
        name = f"The target {target!r}" if (target := name_of(given.y)) else "y"
        classes, codes = arrays.class_codes(rows.y, weights > 0, name)
        family, y = _indicators(options, len(classes), codes, name)
        classes = _as_given(given.y, rows, codes) if table else classes
    else:
        family, y = FAMILIES[options.family], rows.y[None]
    encoded = _encode(given, rows, options) if table else None
    X, encoding, rules = (
        (encoded.matrix, encoded.encoding, encoded.rules) if encoded else (X, None, ColumnRules())
    )

    if offset is not None and family.quadratic:
        y, offset = y - offset, None
    elif offset is not None and len(y) > 1:
        raise InputError("An offset adds the same to every class, which changes nothing. Leave it out.")

    matrix, p = arrays.as_matrix(X), X.shape[1]
    factors, kept = per_feature(options.penalty_factor, "penalty_factor", 1.0, p, encoding), None
    if not (factors >= 0).all():
        at = (factors >= 0).argmin()
        feature = repr(encoding.feature_names[at]) if encoding else at
        raise InputError(
            f"penalty_factor is {factors[at]} for feature {feature}. Give 0 (free), a positive number or inf."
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
    return Prepared(given, data, encoded, classes, codes, rows)


def _encode(given: Observations, rows: Rows, options: Options) -> "Encoded":
    from shrinkage.tables.columns import CategoryColumn
    from shrinkage.tables.encoding import learn_encoding

    encoded = learn_encoding(
        given.X,
        weights=None if given.sample_weight is None else rows.weights,
        categorical=() if options.categorical is None else options.categorical,
        drop_reference=options.fit_intercept and _nothing_penalised(options),
        rows=rows.present,
        decimal=options.decimal,
        day_first=options.day_first,
    )
    for column in encoded.encoding.special.values():
        if isinstance(column, CategoryColumn) and (twins := column.look_alikes()):
            warnings.warn(
                f"Column {column.name!r} has levels that look alike, such as {twins[0]!r} and {twins[1]!r}. "
                "They are kept apart; if they mean the same, spell them one way.",
                DataWarning,
                stacklevel=5,
            )
    return encoded


def _as_given(y: Any, rows: Rows, codes: Array) -> Array:
    """Each class as the user wrote it. Reading took off its padding, and predictions must still equal y."""
    from shrinkage.tables.frames import take_rows

    examples = np.zeros(codes.max() + 1, np.intp)
    examples[codes] = np.arange(len(codes))
    return np.asarray(take_rows(y, rows.original(examples))).ravel()


def _nothing_penalised(options: Options) -> bool:
    lams, factors = options.sorted_lams(), options.penalty_factor
    all_free = factors is not None and not isinstance(factors, Mapping) and not np.any(factors)
    return all_free or (options.lam == 0 if lams is None else lams[0] == 0)


def _indicators(options: Options, count: int, codes: Array, name: str) -> tuple[Family, Array]:
    if count > 2 and options.family == "binomial":
        raise InputError(
            f"{name} has {count:,} classes, but the binomial family takes two. Use the multinomial family."
        )
    if count > MOST_CLASSES:
        raise InputError(
            f"{name} has {count:,} classes, more than the limit of {MOST_CLASSES:,}. "
            "If it is a measurement, fit a regression; otherwise merge the rare classes."
        )
    if count == 2 and options.family != "multinomial":
        return FAMILIES["binomial"], codes[None].astype(np.float64)
    return FAMILIES["multinomial"], (codes == np.arange(count)[:, None]).astype(np.float64)


def per_feature(given: Any, name: str, default: float, p: int, encoding: "Encoding | None") -> Array:
    """From one number, one for each feature or table column, or a mapping from names or positions."""
    values = np.full(p, default)
    try:
        if isinstance(given, Mapping) or (
            hasattr(given, "iloc") and encoding and given.index.dtype.kind == "O"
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
