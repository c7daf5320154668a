"""The columns that the user asks about, and the refusals where their effects cannot be estimated."""

from dataclasses import dataclass

import numpy as np

from shrinkage.analysis.inference.estimates import Estimates
from shrinkage.analysis.inference.regression import events
from shrinkage.api.memory_engine import InMemoryEngine
from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families import Target
from shrinkage.problem.data import Data
from shrinkage.targets.beside import read_labels
from shrinkage.terms.encoders import CategoryColumn
from shrinkage.terms.terms import Terms

INTERCEPT = "(intercept)"
# The usual floor for Wald's intervals: ten events in all, and five for each coefficient that is reported.
_FEWEST_EVENTS, _EVENTS_EACH = 10, 5
_FEWEST_CLUSTERS = 5
# Two rows or clusters of equal weight give 2. Under this, one of them carries nearly all of an estimate.
_LEAST_DF = 1.5


@dataclass(frozen=True, eq=False)
class Subject:
    """Some features whose effects are reported and tested together.

    Attributes:
        columns: Their places in the matrix; −1 for the intercept.
        labels: The name of each.
        bases: For each, the level that it is compared with, if it is a level.
        kept: The columns that must be among its controls: the mark of its missing values.
        left_out: Those that must not be: the products with it that `degree` made.
    """

    name: str
    columns: Array
    labels: tuple[str, ...]
    bases: tuple[str | None, ...]
    kept: tuple[int, ...] = ()
    left_out: tuple[int, ...] = ()


def subject_of_column(engine: InMemoryEngine, position: int, whole: bool) -> Subject:
    """A column with the splines and interactions that the user gave it.

    If `whole`, its powers and the mark of its missing values are reported too, as in a classical table.
    """
    terms, name = engine.terms, engine.terms.column_names[position]
    own = np.arange(*terms.starts[position : position + 2])
    if not len(own):
        assert terms.encoding
        raise InputError(
            f"Column {name!r} has no effect to estimate. {terms.encoding.column(position).describe()}"
        )
    inputs = set(own.tolist())
    made = [at for at, source in enumerate(terms.sources, terms.inputs) if not inputs.isdisjoint(source)]
    if whole:
        return _subject(engine, name, np.append(own, made).astype(np.intp))
    powers = tuple(at for at in made if at < terms.inputs + len(terms.polynomial))
    marks = tuple(own[1:].tolist()) if own[0] in terms.fills else ()
    features = np.setdiff1d([*own, *made], [*powers, *marks]).astype(np.intp)
    return _subject(engine, name, features, marks, powers)


def every_term(engine: InMemoryEngine) -> list[Subject]:
    """The rows of a classical table: the intercept, and each term that is not left out."""
    data, factors = engine.data, engine.terms.factors
    used = np.arange(data.n_features) if data.kept is None else data.kept
    usable = np.isin(np.arange(data.n_features), used) & (factors < np.inf)
    spans = ((term.name, term.features[usable[term.features]]) for term in engine.terms)
    terms = [_subject(engine, name, features) for name, features in spans if len(features)]
    if not data.fit_intercept or data.family.target is Target.SURVIVAL:
        return terms
    return [Subject(INTERCEPT, np.array([-1]), (INTERCEPT,), (None,)), *terms]


def _subject(
    engine: InMemoryEngine,
    name: str,
    features: Array,
    kept: tuple[int, ...] = (),
    left_out: tuple[int, ...] = (),
) -> Subject:
    terms, used = engine.terms, engine.data.kept
    labels = tuple(terms.names[j] if terms.names else f"x{j}" for j in features)
    bases = tuple(_base(terms, j) for j in features)
    if used is not None:
        if not np.isin(features, used).all():
            raise _constant(name)
        features = np.searchsorted(used, features)
        kept, left_out = (tuple(np.flatnonzero(np.isin(used, own)).tolist()) for own in (kept, left_out))
    return Subject(name, features, labels, bases, kept, left_out)


def _base(terms: Terms, feature: int) -> str | None:
    if terms.encoding and feature < terms.inputs:
        column = terms.encoding.column(int(terms.origins[feature]))
        if isinstance(column, CategoryColumn) and column.has_reference:
            return column.levels[0] or "(missing)"
    return None


def _constant(name: str) -> InputError:
    return InputError(f"Column {name!r} is the same in every row, so it has no effect to estimate.")


def _what_counts(data: Data) -> str:
    if data.family.has_classes:
        return "rows outside the commonest class"
    return {Target.SURVIVAL: "events", Target.NON_NEGATIVE: "rows above 0"}.get(data.family.target, "rows")


def cluster_codes(engine: InMemoryEngine) -> Array | None:
    """A code from 0 for the group of each row that has a weight."""
    if engine.given.groups is None:
        return None
    codes = read_labels(engine.given, "groups", engine.rows.mask)[1]
    present, clusters = np.unique(codes[engine.data.everything.rows], return_inverse=True)
    if len(present) < _FEWEST_CLUSTERS:
        raise InputError(
            f"There are {len(present)} clusters, and clustered errors need at least {_FEWEST_CLUSTERS}. "
            "Make them a categorical column of X in place of clusters."
        )
    return clusters


def check_events(data: Data, coefficients: int, name: str) -> None:
    """Refuses data with too few events for this many coefficients of `name`."""
    count, needed = events(data), max(_FEWEST_EVENTS, _EVENTS_EACH * coefficients * data.independent_outputs)
    if count < needed:
        raise InputError(
            f"There are {count:,} {_what_counts(data)}, and the effect of {name} needs at least {needed:,}. "
            "With fewer its interval would not hold. Gather more rows, or merge rare levels."
        )


def check_varies(data: Data, subject: Subject) -> None:
    """Refuses a constant column, and a level in which the outcome never varies."""
    rows = data.everything.rows
    y = data.y[:, rows]
    for column, label in zip(subject.columns, subject.labels, strict=True):
        values = data.matrix.column(column)[rows]
        low, high = values.min(), values.max()
        if low == high and data.fit_intercept:
            raise _constant(label)
        if data.family.target is Target.REAL or not np.isin(values, (low, high)).all():
            continue
        for value in (high, low):
            own = y[:, values == value]
            if (own == 0).all(1).any() or (data.family.has_classes and (own == 1).all(1).any()):
                lacking = "every class" if data.family.has_classes else f"any {_what_counts(data)}"
                raise InputError(
                    f"The {own.shape[1]:,} rows where {label!r} is {value:g} do not have {lacking}, so "
                    "its effect is infinite. Merge that level with another, or leave its rows out."
                )


def check_estimated(subject: Subject, found: Estimates, errors: str, clustered: bool) -> None:
    """Refuses an effect that the data do not determine, or whose error they cannot measure."""
    labels = np.resize(subject.labels, len(found.values)).tolist()
    for label, value, df in zip(labels, found.values, found.spread.df, strict=True):
        if np.isnan(value):
            raise InputError(
                f"The effect of {label!r} cannot be estimated: the other columns determine it, or with "
                "them it predicts some rows perfectly. Leave out those that repeat it or give y away."
            )
        if errors == "robust" and df < _LEAST_DF:
            unit = "cluster" if clustered else "row"
            raise InputError(
                f"The effect of {label!r} rests almost wholly on one {unit}, so its error is unknown. "
                "Merge a rare level with another, or transform a column that has a far outlier."
            )
