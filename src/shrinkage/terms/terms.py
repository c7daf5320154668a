"""`Terms`: all of a model's terms, from the encoder to the model file.

    terms = Terms.of(encoding)                          # or Terms(p) for an array: a term for each column
    terms = learn_terms(terms, summary, spec, degree)   # expansion.py: adds products and splines
    terms = with_penalty(terms, spec)                   # penalties.py: factors, bounds and groups
    matrix = terms.expand(encoding.transform(table))    # the matrix that the coefficients multiply
    for term in terms: ...                              # a `Term` for each column, product and spline

The features are the `inputs` that the columns give, then the polynomial's, the interactions' and the
splines'. The terms are stored as arrays, and a `Term` is made only when asked for, since an array may
have millions of columns.

Where `depends_on_rows`, a fold fits `terms.relearnt(observed).expand(X)`, with `observed` from its
training rows alone (summary.py). Otherwise every fold shares `terms.expand(X)`. Either way, `rules()`
is what remains for the solver.

An additive model has `lookups`, and its features are theirs alone:

    columns = terms.read(X)                             # each column's numbers or levels
    term.basis.effect(columns, coef[:, term.features])  # one term's part of η
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product as every_choice
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.arrays import Array, DenseOrSparse
from shrinkage.columns import arrays
from shrinkage.columns.names import make_unique
from shrinkage.design.rules import ColumnRules
from shrinkage.errors import InputError
from shrinkage.terms.lookup import WEEKDAYS, Axis, Lookup
from shrinkage.terms.products import Product, Products, product_name, sparse_products, write_products
from shrinkage.terms.scales import IndicatorScales
from shrinkage.terms.splines import Spline
from shrinkage.terms.summary import Observed, dense_column
from shrinkage.terms.term import Basis, Penalty, Term

if TYPE_CHECKING:
    from shrinkage.terms.encoding import Encoding


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms of a model.

    Attributes:
        inputs: The number of features that the columns give, before products and splines.
        encoding: How a table's columns become those features; None for an array.
        polynomial: The products that `degree` adds.
        interactions: The further products that the user named.
        centres: For an input feature far from zero, the value that is subtracted from it in products.
        penalty: Of every feature.
        lookups: An additive model's terms, which take the place of all the others.
    """

    inputs: int
    encoding: "Encoding | None" = None
    polynomial: tuple[Product, ...] = ()
    interactions: tuple[Product, ...] = ()
    splines: tuple[Spline, ...] = ()
    centres: Mapping[int, float] = field(default_factory=dict)
    penalty: Penalty = field(default_factory=Penalty)
    lookups: tuple[Lookup, ...] = ()

    @classmethod
    def of(cls, encoding: "Encoding") -> "Terms":
        """A term for each column of a table."""
        return cls(int(encoding.starts[-1]), encoding)

    def __iter__(self) -> Iterator[Term]:
        """Each term that has a feature: the columns, then the products, then the splines."""
        from shrinkage.terms.encoders import NumberColumn

        if self.lookups:
            for lookup, span in zip(self.lookups, self._lookup_spans, strict=True):
                read = tuple(axis.column for axis in lookup.axes)
                yield self._term(" × ".join(map(self.axis_name, lookup.axes)), read, lookup, span)
            return
        columns, starts, origins = self.column_names, self.starts.tolist(), self.origins.tolist()
        for j in np.flatnonzero(np.diff(self.starts)).tolist():
            column = self.encoding.column(j) if self.encoding else NumberColumn(columns[j], 0.0)
            yield self._term(columns[j], (j,), column, range(starts[j], starts[j + 1]))
        same_columns = defaultdict(list)
        for feature, product in enumerate(self.products, self.inputs):
            same_columns[tuple(origins[j] for j in product)].append(feature)
        for read, features in same_columns.items():
            products = tuple(self.products[feature - self.inputs] for feature in features)
            centres = {j: self.centres[j] for product in products for j in product if j in self.centres}
            yield self._term(product_name(read, columns), read, Products(products, centres), features)
        start = self.inputs + len(self.products)
        for spline in self.splines:
            j = origins[spline.feature]
            yield self._term(f"{columns[j]} spline", (j,), spline, range(start, start + spline.width))
            start += spline.width

    def _term(self, name: str, read: tuple[int, ...], basis: Basis, positions: range | list[int]) -> Term:
        columns = tuple(self.column_names[j] for j in dict.fromkeys(read))
        features = np.array(positions, np.intp)
        return Term(
            name, columns, basis, features, self.is_indicator[features], self.penalty.select(features)
        )

    @cached_property
    def _lookup_spans(self) -> list[range]:
        stops = np.cumsum([lookup.width for lookup in self.lookups]).tolist()
        return list(map(range, [0, *stops], stops))

    def axis_name(self, axis: Axis) -> str:
        """The column's name, with the part of a date in brackets."""
        name = self.column_names[axis.column]
        return f"{name} ({axis.part})" if axis.part else name

    def point_labels(self, axis: Axis) -> list[str]:
        """What to call each point of an axis: a knot, a band or a level, and then the last point."""
        column: Any = self.encoding.column(axis.column) if self.encoding else None
        if axis.kind == "levels":
            return [*(column.levels[level] or "(missing)" for level in axis.levels), "(other)"]
        if axis.part == "weekday" and axis.size == len(WEEKDAYS) + 1:
            return [*WEEKDAYS, "(missing)"]
        knots = [column.show(knot) if column and not axis.part else f"{knot:.6g}" for knot in axis.knots]
        if axis.kind == "curve":
            return [*knots, "(missing)"]
        if not knots:
            return ["any", "(missing)"]
        between = map("{} to under {}".format, knots, knots[1:])
        return [f"under {knots[0]}", *between, f"{knots[-1]} and over", "(missing)"]

    def read(self, X: Any) -> dict[int, Array]:
        """The columns that the lookups take, by position, from a table or from a matrix of the inputs."""
        if self.encoding and arrays.is_table(X):
            return self.encoding.read(X)
        X = arrays.as_features(X)
        used = {axis.column for lookup in self.lookups for axis in lookup.axes}
        return {j: number_column(X, j) for j in sorted(used)}

    def lookup_sum(self, X: Any, coef: Array) -> Array:
        """(rows, outputs): `lookup_features(X) @ coef.T`, without making the features."""
        columns = self.read(X)
        pairs = zip(self.lookups, self._lookup_spans, strict=True)
        effects = (lookup.effect(columns, coef[:, span.start : span.stop]) for lookup, span in pairs)
        return sum(effects, next(effects)).T

    def lookup_features(self, X: Any) -> DenseOrSparse:
        """The sparse matrix of each row's weight at each point of each lookup."""
        from scipy import sparse

        columns, points, weights = self.read(X), [], []
        for lookup, span in zip(self.lookups, self._lookup_spans, strict=True):
            for point, weight in lookup.corners(columns):
                points.append(point + span.start)
                weights.append(weight)
        rows = np.tile(np.arange(len(points[0])), len(points))
        entries = np.concatenate(weights), (rows, np.concatenate(points))
        return sparse.csc_array(entries, shape=(len(points[0]), self.width))

    @cached_property
    def products(self) -> tuple[Product, ...]:
        return self.polynomial + self.interactions

    @cached_property
    def sources(self) -> tuple[Product, ...]:
        """For each feature after the inputs, the input features that it is made from."""
        return self.products + tuple((s.feature,) for s in self.splines for _ in range(s.width))

    @property
    def is_expanded(self) -> bool:
        """Whether there is any product or spline."""
        return bool(self.sources)

    @property
    def width(self) -> int:
        """The number of features."""
        return self._lookup_spans[-1].stop if self.lookups else self.inputs + len(self.sources)

    @cached_property
    def starts(self) -> Array:
        """Input column j gives the features from `starts[j]` up to `starts[j + 1]`."""
        return self.encoding.starts if self.encoding else np.arange(self.inputs + 1)

    @cached_property
    def origins(self) -> Array:
        """For each input feature, the position of its column."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        return self.encoding.names if self.encoding else tuple(f"x{j}" for j in range(self.inputs))

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        """Each feature's name; None for a plain array, which may have millions."""
        if self.lookups:
            return tuple(make_unique(name for lookup in self.lookups for name in self._point_names(lookup)))
        if not self.is_expanded:
            return self.encoding.feature_names if self.encoding else None
        inputs = self.encoding.feature_names if self.encoding else self.column_names
        factors = [
            self._centred_name(name, j) if j in self.centres else name for j, name in enumerate(inputs)
        ]
        products = (product_name(product, factors) for product in self.products)
        splines = (f"{inputs[s.feature]} spline {k + 1}" for s in self.splines for k in range(s.width))
        return tuple(make_unique([*inputs, *products, *splines]))

    def _point_names(self, lookup: Lookup) -> Iterator[str]:
        sides = ([f"{self.axis_name(a)}={label}" for label in self.point_labels(a)] for a in lookup.axes)
        return map(" × ".join, every_choice(*sides))

    def _centred_name(self, name: str, feature: int) -> str:
        centre = self.centres[feature]
        if self.is_date(feature):
            moment = np.datetime64(round(centre * 86_400), "s")
            return f"({name} - {np.datetime_as_string(moment, unit='auto')})"
        return f"({name} {'-' if centre > 0 else '+'} {abs(centre):.15g})"

    def is_date(self, feature: int) -> bool:
        return self.encoding is not None and self.encoding.column(int(self.origins[feature])).kind == "date"

    def label(self, feature: int) -> str:
        """What a message calls a feature."""
        return repr(self.names[feature]) if self.names else str(feature)

    def named(self, key: Any, option: str) -> Array:
        """The input features of a column, or one by its own name. An array's go by position, or as x0, x1."""
        if self.encoding:
            return self.encoding.features_of(key)
        position = int(key[1:]) if isinstance(key, str) and key[:1] == "x" and key[1:].isdecimal() else key
        if not (isinstance(position, Integral) and 0 <= int(position) < self.inputs):
            raise InputError(
                f"{option} names {key!r}, but X is an array. "
                f"Use positions from 0 to {self.inputs - 1}, or a dataframe."
            )
        return np.array([position])

    def largest_of_sources(self, values: Array) -> Array:
        """From a value for each input feature to one for each feature: the largest of its sources'."""
        added = [max(values[j] for j in source) for source in self.sources]
        return np.append(values, added).astype(values.dtype)

    @property
    def factors(self) -> Array:
        """Each feature's penalty factor."""
        return np.ones(self.width) if self.penalty.factors is None else self.penalty.factors.copy()

    @cached_property
    def is_indicator(self) -> Array:
        """For each feature, whether it marks a level or a missing value, or is a product of such."""
        if not self.encoding or self.lookups:
            return np.zeros(self.width, bool)
        return ~self.largest_of_sources(~self.encoding.is_indicator)

    @property
    def fills(self) -> Mapping[int, float]:
        """For each number that the next feature marks as missing in some rows, the value that it gets."""
        return self.encoding.fills if self.encoding else {}

    @cached_property
    def depends_on_rows(self) -> bool:
        """Whether a fold needs a matrix of its own: there are knots, or filled values inside products."""
        return bool(self.splines) or not all(map(set(self.fills).isdisjoint, self.products))

    def rules(self) -> ColumnRules:
        """What the solver must know of the features. Where `depends_on_rows`, `relearnt` moves the fills."""
        if not self.encoding:
            return ColumnRules()
        return ColumnRules(
            fills=() if self.depends_on_rows else tuple((j, j + 1) for j in self.fills),
            scales=IndicatorScales(self.is_indicator) if self.is_indicator.any() else None,
            categories=self.encoding.full_categories,
        )

    def relearnt(self, observed: Observed) -> "Terms":
        """The same features, with the fills and knots of other training rows."""
        splines = tuple(spline.relearnt(observed.distinct[spline.feature]) for spline in self.splines)
        means = {j: float(moments.mean[0]) for j, moments in observed.moments.items() if moments.weight}
        return replace(self, encoding=self.encoding and self.encoding.with_fills(means), splines=splines)

    def expand(self, X: DenseOrSparse) -> DenseOrSparse:
        """All the features, from any block of input features. Its missing values take these terms' fills."""
        if not self.is_expanded:
            return X
        with np.errstate(over="ignore", invalid="ignore"):
            return self._expand_dense(X) if isinstance(X, np.ndarray) else self._expand_sparse(X)

    def _expand_dense(self, X: Array) -> Array:
        matrix = np.empty((len(X), self.width), order="F")
        inputs, products, curves = np.split(matrix, [self.inputs, self.inputs + len(self.products)], axis=1)
        inputs[:] = X
        for j, fill in self.fills.items():
            inputs[inputs[:, j + 1] == 1, j] = fill
        write_products(Products(self.products, self.centres), inputs, products)
        self._write_splines(inputs, curves)
        return matrix

    def _expand_sparse(self, X: Any) -> DenseOrSparse:
        from scipy import sparse

        X = sparse.csc_array(X, dtype=np.float64)
        if self.fills:
            X = X + self._sparse_refill(X)
        curves = np.empty((X.shape[0], len(self.sources) - len(self.products)), order="F")
        self._write_splines(X, curves)
        products = sparse_products(Products(self.products, self.centres), X)
        return sparse.hstack([X, *products, sparse.csc_array(curves)], format="csc")

    def _sparse_refill(self, X: Any) -> Any:
        """What must be added to X to give its missing values these fills."""
        from scipy import sparse

        filled = np.array(list(self.fills))
        rows, which = X[:, filled + 1].nonzero()
        if not len(rows):
            return sparse.csc_array(X.shape)
        changes = np.array(list(self.fills.values()))[which] - X[rows, filled[which]]
        return sparse.csc_array((changes, (rows, filled[which])), shape=X.shape)

    def _write_splines(self, X: DenseOrSparse, curves: Array) -> None:
        start = 0
        for spline in self.splines:
            spline.write(dense_column(X, spline.feature), curves[:, start : start + spline.width])
            start += spline.width


def number_column(X: DenseOrSparse, position: int) -> Array:
    """One column of a matrix, in which NaN is a missing value."""
    values = dense_column(X, position)
    if (infinite := np.isinf(values)).any():
        raise InputError(
            f"X contains infinity in row {infinite.argmax()}, column {position} (counting from 0). "
            "Fix that value, or make it NaN, which counts as missing."
        )
    return values
