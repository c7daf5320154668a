"""A model broken down by column: its parts, their bases, and how much each moves the prediction.

A product of features is shared out by writing each factor as its base value plus a change. So a column's
own part is its whole effect while the others are at their bases, and an interaction is the rest.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.columns.names import find_position, make_unique, match_names
from shrinkage.errors import InputError
from shrinkage.model.model import some_columns
from shrinkage.model.parts import Curve, Factor, Interaction, Levels, Part, Surface, Table, points_of, shifted
from shrinkage.model.variables import UNSEEN_LEVEL, Variable, base_level, base_numbers, level_shares
from shrinkage.terms.encoders import CategoryColumn, NumberColumn
from shrinkage.terms.lookup import Axis, Lookup
from shrinkage.terms.terms import number_column

if TYPE_CHECKING:
    from shrinkage.model.model import Model

# The columns of `explain` that are no terms. No part takes their names.
BASELINE, OFFSET = "baseline", "offset"
# A lookup has no sd, so its labels are rounded as if its knots spanned this many.
_SDS_IN_RANGE = 5
# For each set of columns, the coefficient of each product of their factors.
_Products: TypeAlias = dict[tuple[int, ...], dict[tuple[Factor, ...], Array]]


class Breakdown:
    """The parts that are in use, numbered from 0. Each is made on demand: there may be millions."""

    def __init__(self, model: "Model") -> None:
        self.model, self._variables = model, dict[int, Variable]()

    @property
    def columns(self) -> list[tuple[int, ...]]:
        """For each part, the positions of its input columns."""
        raise NotImplementedError

    @property
    def baseline(self) -> Array:
        """η where every column is at its base, for each output. For Cox, the log of the relative hazard."""
        raise NotImplementedError

    def part(self, number: int) -> Part:
        raise NotImplementedError

    def sizes(self) -> tuple[Array, Array]:
        """Each part's sd over the training rows as the model alone tells it, and whether that is exact."""
        raise NotImplementedError

    def lines(self) -> tuple[Array, Array, Array, Array]:
        """The parts that are straight lines of complete numbers: their numbers, columns, bases and slopes."""
        none = np.zeros(0, np.intp)
        return none, none, np.zeros(0), self.model.coef[:, :0]

    def is_in_products(self, part: Part) -> bool:
        """Whether a part of one column holds more than that column's own coefficients."""
        return False

    def _plain_names(self) -> Iterable[str]:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def names(self) -> list[str]:
        model = self.model
        taken = [BASELINE, *[OFFSET] * (model.has_offset or model.has_exposure)]
        return make_unique([*taken, *self._plain_names()])[len(taken) :]

    def find(self, term: Any) -> Part:
        """The part of a name in `names`, a column's position in an array, or a pair in either order."""
        if isinstance(term, int | np.integer) and not self.model.encoding:
            term = f"x{term}"
        if isinstance(term, tuple | list):
            wanted = sorted(find_position(self.model.terms.column_names, str(name)) for name in term)
            numbers = [at for at, own in enumerate(self.columns) if sorted(own) == wanted]
        else:
            numbers = [at for at in match_names([str(term)], self.names) if at is not None]
        if numbers:
            return self.part(numbers[0])
        if not isinstance(term, tuple | list) and str(term) not in self.model.terms.column_names:
            find_position(self.names or self.model.terms.column_names, str(term))
        raise InputError(f"The model has no effect of {term!r}. Its effects() lists those that it has.")

    def read(self, X: Any, positions: Iterable[int]) -> dict[int, Array]:
        """The values of some input columns, from a table or an array."""
        wanted, encoding = sorted(set(positions)), self.model.encoding
        if encoding and arrays.is_table(X):
            read = some_columns(encoding, np.array(wanted, np.intp)).read(X) if wanted else {}
            return {wanted[at]: values for at, values in read.items()}
        X = self.model.inputs(X)
        X = X if isinstance(X, np.ndarray) else X.tocsc()
        return {j: number_column(X, j) for j in wanted}

    def _column_name(self, position: int) -> str:
        return self.model.encoding.names[position] if self.model.encoding else f"x{position}"


class LinearBreakdown(Breakdown):
    """A part for each column in use, with its powers and spline, and one for each set in a product."""

    def variable(self, position: int) -> Variable:
        if position not in self._variables:
            model, (first, stop) = self.model, self.model.terms.starts[position : position + 2]
            column: Any = model.encoding and model.encoding.column(position)
            column = column or NumberColumn(f"x{position}", float(self._means[position]))
            if isinstance(column, CategoryColumn):
                shares = level_shares(column, model.sds[first:stop])
                variable = Variable(position, column, base_level(column, shares), shares=shares)
            else:
                sd = model.sds[first] / math.sqrt(max(1 - column.n_missing / max(model.rows, 1), 1e-12))
                base = base_numbers(np.array([column.mean]), np.array([sd]))[0]
                variable = Variable(position, column, float(base), float(sd))
            self._variables[position] = variable
        return self._variables[position]

    @cached_property
    def _means(self) -> Array:
        """Of each plain column. Where an array's were not saved, 0 or the centre of its products."""
        model = self.model
        if model.encoding:
            return model.encoding.means
        if (means := model.array_means) is None:
            means = np.zeros(model.n_inputs)
            means[list(model.terms.centres)] = list(model.terms.centres.values())
        return means

    @cached_property
    def _shared_out(self) -> _Products:
        """The products of features, as products of changes from the base. Under () is their value there."""
        terms, coef = self.model.terms, self.model.coef
        found: _Products = defaultdict(dict)
        in_use = coef[:, terms.inputs : terms.inputs + len(terms.products)].any(0)
        for at in np.flatnonzero(in_use).tolist():
            factors = {}
            for j, power in Counter(terms.products[at]).items():
                position = int(terms.origins[j])
                factors[position] = Factor(j - int(terms.starts[position]), power, terms.centres.get(j, 0.0))
            bases = {position: own.at_base(self.variable(position)) for position, own in factors.items()}
            for size in range(len(factors) + 1):
                for changed in combinations(factors, size):
                    if rest := math.prod(base for j, base in bases.items() if j not in changed):
                        key = tuple(factors[j] for j in changed)
                        share = rest * coef[:, terms.inputs + at]
                        found[changed][key] = found[changed].get(key, 0) + share
        return dict(found)

    @cached_property
    def _splines(self) -> dict[int, tuple[Array, Array]]:
        """For each column with a spline in use, the knots and the (outputs, knots) values there."""
        terms, found = self.model.terms, {}
        start = terms.inputs + len(terms.products)
        for spline in terms.splines:
            if (inner := self.model.coef[:, start : (start := start + spline.width)]).any():
                found[int(terms.origins[spline.feature])] = spline.knots, np.pad(inner, [(0, 0), (1, 1)])
        return found

    @cached_property
    def _curved(self) -> list[int]:
        """The columns whose own part is more than their input features'."""
        return sorted({*self._splines, *(key[0] for key in self._shared_out if len(key) == 1)})

    def is_in_products(self, part: Part) -> bool:
        return part.variables[0].position in self._curved

    @cached_property
    def _singles(self) -> Array:
        terms = self.model.terms
        used = terms.origins[self.model.coef[:, : terms.inputs].any(0)]
        return np.union1d(used, np.array(self._curved, np.intp))

    @cached_property
    def columns(self) -> list[tuple[int, ...]]:
        return [*((j,) for j in self._singles.tolist()), *(key for key in self._shared_out if len(key) > 1)]

    def _plain_names(self) -> Iterable[str]:
        return ("*".join(map(self._column_name, key)) for key in self.columns)

    @cached_property
    def _is_line(self) -> Array:
        special = self.model.encoding.special if self.model.encoding else ()
        return ~np.isin(self._singles, [*special, *self._curved])

    def lines(self) -> tuple[Array, Array, Array, Array]:
        model, positions = self.model, self._singles[self._is_line]
        features = model.terms.starts[positions]
        bases = base_numbers(self._means[positions], model.sds[features])
        return np.flatnonzero(self._is_line), positions, bases, model.coef[:, features]

    @cached_property
    def baseline(self) -> Array:
        model, (_, _, bases, slopes) = self.model, self.lines()
        total = (
            model.intercept - model.reference + slopes @ bases + sum(self._shared_out.get((), {}).values())
        )
        for position in self._singles[~self._is_line].tolist():
            variable, coef = self.variable(position), self._own(position)
            if isinstance(variable.column, CategoryColumn):
                feature = int(variable.base) - variable.column.has_reference
                total = total + (coef[:, feature] if feature >= 0 else 0)
                continue
            total = total + coef[:, 0] * variable.base
            if position in self._splines:
                total = total + _spline(*self._splines[position])(variable.at_base())[:, 0]
        return total

    def _own(self, position: int) -> Array:
        first, stop = self.model.terms.starts[position : position + 2]
        return self.model.coef[:, first:stop]

    def part(self, number: int) -> Part:
        key, name = self.columns[number], self.names[number]
        variables = tuple(map(self.variable, key))
        if len(key) > 1:
            return Interaction(name, variables, None, self._shared_out[key])
        shared = {factor: coef for (factor,), coef in self._shared_out.get(key, {}).items()}
        make = self._levels if variables[0].levels else self._curve
        return make(name, variables[0], shared)

    def _levels(self, name: str, variable: Variable, shared: dict[Factor, Array]) -> Levels:
        column, coef = variable.column, self._own(variable.position).copy()
        assert isinstance(column, CategoryColumn)
        for factor, more in shared.items():
            coef[:, factor.feature] += more
        unseen = coef @ column.shares if column.shares else np.zeros(len(coef))
        effects = np.column_stack([np.zeros((len(coef), int(column.has_reference))), coef, unseen])
        return Levels(name, (variable,), None, effects - effects[:, [int(variable.base)]])

    def _curve(self, name: str, variable: Variable, shared: dict[Factor, Array]) -> Curve:
        own, column = self._own(variable.position), variable.column
        assert not isinstance(column, CategoryColumn)
        degree = max((factor.power for factor in shared), default=1)
        origin = next((factor.centre for factor in shared if factor.power > 1), variable.base)
        powers, flag = np.zeros((len(own), 1, degree + 1)), own[:, 1:].sum(1)
        powers[:, 0, 1] = own[:, 0]
        for factor, more in shared.items():
            target = flag if factor.feature else powers[:, 0, factor.power]
            target += more
        breaks, origins = np.zeros(0), np.array([origin])
        if variable.position in self._splines:
            bend = _spline(*self._splines[variable.position])
            width = max(degree + 1, bend.powers.shape[2])
            powers = _padded(shifted(powers, bend.origins - origin), width) + _padded(bend.powers, width)
            breaks, origins = bend.breaks, bend.origins
        at_base, at_mean = Curve(name, (), None, breaks, origins, powers, flag)(
            np.array([variable.base, column.mean])
        ).T
        powers[:, :, 0] -= at_base[:, None]
        return Curve(name, (variable,), None, breaks, origins, powers, at_mean - at_base + flag)

    def sizes(self) -> tuple[Array, Array]:
        model, terms = self.model, self.model.terms
        # A filled number and its mark of missing values are uncorrelated, so their variances add.
        squares = np.mean((model.coef * model.sds) ** 2, 0)
        by_column = np.bincount(terms.origins, squares[: terms.inputs], len(terms.starts) - 1)
        added: dict[tuple[int, ...], float] = defaultdict(float)
        for at in np.flatnonzero(squares[terms.inputs :]).tolist():
            key = tuple(dict.fromkeys(terms.origins[list(terms.sources[at])].tolist()))
            added[key] += squares[terms.inputs + at]
        variances, exact = np.zeros(len(self)), np.zeros(len(self), bool)
        variances[: len(self._singles)], exact[: len(self._singles)] = by_column[self._singles], self._is_line
        for number in np.flatnonzero(~exact).tolist():
            key = self.columns[number]
            if len(key) == 1 and (shares := self.variable(key[0]).shares) is not None:
                variances[number] = _variance(self.part(number)(np.arange(len(shares))), shares)
                exact[number] = True
            else:
                variances[number] += added[key]
                exact[number] = len(key) == 1 and key[0] not in self._curved
        return np.sqrt(variances), exact


class AdditiveBreakdown(Breakdown):
    """A part for each lookup that is not flat. A number's base is the point that its median row is at."""

    @cached_property
    def _terms(self) -> list[tuple[str, Lookup, Array]]:
        found: list[Any] = [
            (term.name, term.basis, self.model.coef[:, term.features]) for term in self.model.terms
        ]
        return found

    @cached_property
    def _used(self) -> list[tuple[str, Lookup, Array]]:
        return [term for term in self._terms if np.ptp(term[2], axis=1).any()]

    @cached_property
    def columns(self) -> list[tuple[int, ...]]:
        return [tuple(axis.column for axis in lookup.axes) for _, lookup, _ in self._used]

    def _plain_names(self) -> Iterable[str]:
        return (name for name, _, _ in self._used)

    @cached_property
    def baseline(self) -> Array:
        at_bases = (self._at_base(lookup, values)[1] for _, lookup, values in self._terms)
        return sum(at_bases, self.model.intercept - self.model.reference)

    def _at_base(self, lookup: Lookup, values: Array) -> tuple[tuple[Variable, ...], Array]:
        rows = np.reshape(lookup.rows, lookup.shape)
        margins = (np.moveaxis(rows, at, 0).reshape(size, -1).sum(1) for at, size in enumerate(lookup.shape))
        variables = tuple(map(self._variable, lookup.axes, margins))
        return variables, Table(lookup, values).at(values, *(own.at_base() for own in variables))[:, 0]

    def _variable(self, axis: Axis, rows: Array) -> Variable:
        encoding = self.model.encoding
        column: Any = encoding.column(axis.column) if encoding else NumberColumn(f"x{axis.column}", 0.0)
        if isinstance(column, CategoryColumn):
            shares = level_shares(column, np.zeros(len(column.feature_names)))
            return Variable(axis.column, column, base_level(column, shares), shares=shares)
        counted = np.cumsum(rows[:-1])
        is_binary = axis.kind == "curve" and axis.knots == (0, 1)
        point = 0 if axis.part or is_binary else int(np.searchsorted(counted, counted[-1] / 2))
        base = 0.0 if axis.part and axis.kind == "steps" else float(points_of(axis)[point])
        rough_sd = float(np.ptp(axis.knots)) / _SDS_IN_RANGE if axis.knots else 0.0
        return Variable(axis.column, column, base, rough_sd, calendar=axis.part)

    def part(self, number: int) -> Part:
        (_, lookup, values), name = self._used[number], self.names[number]
        variables, at_base = self._at_base(lookup, values)
        table, axis = Table(lookup, values - at_base[:, None]), lookup.axes[0]
        if len(variables) > 1:
            return Surface(name, variables, table)
        if axis.kind == "levels":
            levels = np.append(np.arange(len(variables[0].levels)), UNSEEN_LEVEL)
            return Levels(name, variables, table, table.at(table.values, levels))
        knots, heights, missing = np.array(axis.knots), table.values[:, :-1], table.values[:, -1]
        if axis.kind == "steps":
            return Curve(name, variables, table, knots, np.zeros(len(knots) + 1), heights[..., None], missing)
        slopes = np.pad(np.diff(heights) / np.diff(knots), [(0, 0), (1, 1)])
        powers = np.stack([np.column_stack([heights[:, 0], heights]), slopes], 2)
        return Curve(name, variables, table, knots, np.append(knots[0], knots), powers, missing)

    def sizes(self) -> tuple[Array, Array]:
        variances = [_variance(values, np.array(lookup.rows)) for _, lookup, values in self._used]
        return np.sqrt(variances), np.ones(len(self), bool)


def _variance(effects: Array, weights: Array) -> float:
    """The weighted variance of (outputs, points) effects, averaged over the outputs."""
    shares = weights / (weights.sum() or 1.0)
    return float(np.mean((effects - (effects @ shares)[:, None]) ** 2 @ shares))


def _spline(knots: Array, values: Array) -> Curve:
    """The natural cubic spline through (outputs, knots) values, straight beyond the ends."""
    from scipy.interpolate import CubicSpline

    spline = CubicSpline(knots, values, axis=1, bc_type="natural")
    ends = np.zeros((len(values), 2, 4))
    ends[..., 0], ends[..., 1] = values[:, [0, -1]], spline(knots[[0, -1]], 1)
    powers = np.concatenate([ends[:, :1], spline.c[::-1].transpose(2, 1, 0), ends[:, 1:]], 1)
    return Curve("", (), None, knots, np.append(knots[0], knots), powers, np.zeros(len(values)))


def _padded(powers: Array, width: int) -> Array:
    return np.pad(powers, [(0, 0), (0, 0), (0, width - powers.shape[2])])
