"""From what the user passed to the `Data` that the engine takes."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.errors import DataWarning, InputError
from shrinkage.problem.data import Data
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.response import has_labels, read_response
from shrinkage.targets.rows import Observations, Rows, read_rows
from shrinkage.terms.expander import Expander
from shrinkage.terms.penalties import with_penalty
from shrinkage.terms.terms import Terms

if TYPE_CHECKING:
    from shrinkage.design.interfaces import Matrix
    from shrinkage.terms.encoding import Encoded, Encoding


@dataclass(frozen=True)
class Prepared:
    """`data`, and what ties it back to the user's rows, columns and labels.

    The columns of `data` are the features and then their terms; `encoded` has only the features.
    """

    given: Observations
    data: Data
    encoded: "Encoded | None"
    classes: Array | None
    codes: Array | None
    rows: Rows
    terms: Terms
    expander: Expander
    degree: int = 1
    strata: tuple[str, ...] = ()

    @property
    def encoding(self) -> "Encoding | None":
        return self.encoded.encoding if self.encoded else None

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.terms.names


def prepare(given: Observations, options: ModelSpec) -> Prepared:
    """With `degree="cv"`, at degree 1; with a list for `l1_ratio`, at its first."""
    labelled = has_labels(given, options)
    table = arrays.is_table(given.X)
    if options.categorical is not None and len(options.categorical) and not table:
        raise InputError("categorical names columns of a table, but X is an array. Pass a dataframe.")
    X = given.X if table else arrays.as_features(given.X)
    rows = read_rows(replace(given, X=X), labelled, options.log_target, options.decimal)
    response = read_response(given, rows, options)
    rows = replace(rows, weights=response.weights)
    family, y, weights, offset = response.family, response.y, rows.weights, rows.offset
    encoded = _encode(given, rows, options, family.quadratic) if table else None
    X, terms = (encoded.stored, Terms.of(encoded.encoding)) if encoded else (X, Terms(X.shape[1]))

    if offset is not None and family.quadratic:
        y, offset = y - offset, None
    elif offset is not None and len(y) > 1:
        raise InputError("An offset adds the same to every class, which changes nothing. Leave it out.")

    data = Data(
        matrix=arrays.as_matrix(X),
        y=y,
        weights=weights,
        family=family,
        factors=np.ones(X.shape[1]),
        n_features=X.shape[1],
        l1_ratio=float(options.l1_ratios[0]),
        standardize=bool(options.standardize),
        fit_intercept=bool(options.fit_intercept),
        offset=None if offset is None else offset[None],
        max_rounds=options.max_iter if options.solver == "auto" else None,
        survival=response.survival,
        blends=(options.blend,),
        within_groups=float(options.within_groups),
        force=options.force,
    )
    if options.adaptive:
        from shrinkage.selection.adaptive import adaptive_factors

        data = replace(data, adapt=adaptive_factors)
    expander = Expander(X, terms, weights, options)
    plain = Prepared(
        given,
        data,
        encoded,
        response.classes,
        response.codes,
        rows,
        terms,
        expander,
        strata=response.strata,
    )
    degree = 1 if isinstance(options.degree, str) else int(options.degree)
    prepared = _completed(plain, options, degree, data.matrix)
    if options.family == "negative_binomial" and options.dispersion is None:
        from shrinkage.api.dispersion import with_dispersion

        return with_dispersion(prepared, options)
    return prepared


def with_terms(prepared: Prepared, options: ModelSpec, degree: int) -> Prepared:
    """The same rows and features at another degree."""
    if degree == prepared.degree:
        return prepared
    return _completed(prepared, options, degree, arrays.as_matrix(prepared.expander.given))


def _completed(prepared: Prepared, options: ModelSpec, degree: int, matrix: "Matrix") -> Prepared:
    """Adds the terms to the features' `matrix`, and gives each its penalty factor, bounds and group."""
    expander = prepared.expander
    terms = with_penalty(expander.terms(degree), options)
    if terms.is_expanded:
        matrix = arrays.as_matrix(expander.matrix(terms))
    rules, p, kept, family = expander.rules(terms), terms.width, None, prepared.data.family
    factors, bounds, groups = terms.factors, terms.penalty.bounds, terms.penalty.groups
    # An empty column still counts towards its group's size.
    may_drop = not prepared.encoded and not rules.rebuild and groups is None
    if may_drop and (used := matrix.used_columns()) is not None and 0 < len(used) < p / 2:
        matrix.check_finite()
        matrix, factors, kept = matrix.columns(used), factors[used], used
        bounds = None if bounds is None else bounds[:, used]
    if groups is None and (family.name == "multigaussian" or (options.grouped and family.coupled)):
        groups = np.arange(len(factors))
    if bounds is not None and groups is not None:
        raise InputError(
            "lower and upper do not work with a group penalty (feature_groups, grouped=True or several "
            "targets). Leave out the bounds or the groups; fit bounded targets one at a time."
        )
    if not prepared.data.weights.all():
        matrix.check_finite()  # The engine would not read the rows of zero weight.
    data = replace(
        prepared.data,
        matrix=matrix,
        factors=factors,
        n_features=p,
        kept=kept,
        rules=rules,
        bounds=bounds,
        groups=groups,
    )
    return replace(prepared, data=data, terms=terms, degree=degree)


def _encode(given: Observations, rows: Rows, options: ModelSpec, read_once: bool) -> "Encoded":
    from shrinkage.terms.encoders import CategoryColumn
    from shrinkage.terms.encoding import learn_encoding

    encoded = learn_encoding(
        given.X,
        weights=None if given.sample_weight is None and (rows.weights == 1).all() else rows.weights,
        categorical=() if options.categorical is None else options.categorical,
        drop_reference=options.fit_intercept and nothing_penalised(options),
        rows=rows.present,
        decimal=options.decimal,
        day_first=options.day_first,
        may_split=read_once,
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


def nothing_penalised(options: ModelSpec) -> bool:
    lams, factors = options.sorted_lams(), options.penalty_factor
    all_free = factors is not None and not isinstance(factors, Mapping) and not np.any(factors)
    return all_free or (options.lam == 0 if lams is None else lams[0] == 0)
