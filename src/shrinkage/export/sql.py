"""A model as one SELECT on the raw columns of a table.

The query has layers: the columns as the model reads them, a surface's places on its grid, η, the prediction.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.export.dialects import Dialect, case, number, total
from shrinkage.export.sql_columns import Category, Number, read_category, read_number
from shrinkage.model.model import Model
from shrinkage.model.parts import Curve, Factor, Interaction, Levels, Part, Surface
from shrinkage.model.saved_names import offset_and_exposure
from shrinkage.model.variables import UNSEEN_LEVEL, Variable
from shrinkage.targets.rows import check_exposure
from shrinkage.terms.encoders import CategoryColumn, NumberColumn
from shrinkage.terms.lookup import DAYS_IN_YEAR, Axis

# Engines take minutes to plan a query past this size, and have no table with so many columns.
MOST_NUMBERS = 1_000_000
# PostgreSQL raises an error where e^x overflows or underflows.
_LARGEST_EXPONENT = 700
_LOG_OF_ZERO = -1e30
# A choice among more values than this is made by halving, so that a row meets few conditions.
_MOST_IN_TURN = 8
_LINE = "\n      "


def to_sql(
    model: Model,
    table: str | Sequence[str],
    dialect: str = "duckdb",
    keep: Sequence[str] = (),
    offset: str | None = None,
    exposure: str | float | None = None,
) -> str:
    """The query of `Estimator.to_sql`."""
    sql, keep = Dialect.named(dialect), [keep] if isinstance(keep, str) else list(map(str, keep))
    if (count := np.count_nonzero(model.coef)) > MOST_NUMBERS:
        raise InputError(
            f"The model has {count:,} coefficients, and a query holds {MOST_NUMBERS:,}. Use an L1 penalty."
        )
    query, breakdown = _Query(model, sql), model.breakdown
    parts = [breakdown.part(at) for at in range(len(breakdown))]
    known = query.known_part(offset, exposure)
    etas = {f"eta_{k}": query.eta(parts, k, known) for k in range(len(model.coef))}
    results = _results(model, sql, list(etas))
    if clash := [name for name in keep if name.lower() in map(str.lower, results)]:
        raise InputError(f"keep names {clash[0]!r}, which is a column of the result. Rename it in the table.")

    kept = {f"kept_{at}": f"raw.{sql.name(name)}" for at, name in enumerate(keep)}
    source = _select(kept | query.inputs or {"one": "1"}, f"{sql.table(table)} AS raw", sql, fenced=True)
    if query.places:
        source = _select({"*": "*"} | query.places, f"({source}) AS inputs", sql, fenced=True)
    source = _select({name: name for name in kept} | etas, f"({source}) AS inputs", sql, fenced=True)
    final = dict(zip(keep, kept, strict=True)) | results
    return _select({sql.name(name): value for name, value in final.items()}, f"({source}) AS scores", sql)


def _select(columns: dict[str, str], source: str, sql: Dialect, fenced: bool = False) -> str:
    """`fenced` stops an engine from copying each expression to every place that names it."""
    listed = ",\n    ".join(
        value if name == value else f"{value} AS {name}" for name, value in columns.items()
    )
    fence = {"postgres": "\nOFFSET 0", "sqlite": "\nLIMIT -1 OFFSET 0"}.get(sql.engine, "") * fenced
    return f"SELECT\n    {listed}\nFROM {source}{fence}"


class _Query:
    """Writes η, and gathers the columns of the layers under it."""

    def __init__(self, model: Model, sql: Dialect) -> None:
        self.model, self.sql = model, sql
        # A linear model of an array has nothing to fill a gap with.
        self._fills_gaps = bool(model.encoding) or model.is_additive
        self.inputs: dict[str, str] = {}
        self.places: dict[str, str] = {}
        self._levels: dict[int, dict[str, int]] = {}
        self._places: dict[Axis, str] = {}

    def eta(self, parts: list[Part], k: int, known: list[str]) -> str:
        addends = [self.sql.apply("double", number(self.model.breakdown.baseline[k])), *known]
        # Straight lines are summed where the columns are read, since a layer holds only 1,600 columns.
        if lines := [self._line(part, k) for part in parts if _is_line(part)]:
            self.inputs[f"lines_{k}"] = total(lines, _LINE)
            addends.append(f"lines_{k}")
        return total(addends + [self._part(part, k) for part in parts if not _is_line(part)], _LINE)

    def known_part(self, offset: str | None, exposure: str | float | None) -> list[str]:
        offset, exposure = offset_and_exposure(self.model, offset, exposure)
        check_exposure(exposure, self.model.fitted_family, self.model.log_target)
        if offset:
            self.inputs["offset_term"] = self.sql.apply("number", f"raw.{self.sql.name(offset)}")
        if isinstance(exposure, str):
            size = self.sql.apply("number", f"raw.{self.sql.name(exposure)}")
            self.inputs["exposure_term"] = case([(f"{size} = 0", number(_LOG_OF_ZERO))], f"LN({size})")
        elif exposure:
            self.inputs["exposure_term"] = number(np.log(exposure))
        return [name for name in ("offset_term", "exposure_term") if name in self.inputs]

    def _part(self, part: Part, k: int) -> str:
        match part:
            case Levels():
                return self._by_level(part.variables[0], lambda level: number(part.effects[k, level]))
            case Curve():
                x, is_missing = self._number(part.variables[0])
                pieces = [_polynomial(x, *piece) for piece in zip(part.origins, part.powers[k], strict=True)]
                return case(
                    [(is_missing, number(part.missing[k]))], _by_band(x, part.breaks.tolist(), pieces)
                )
            case Interaction():
                products = (
                    " * ".join([number(coef[k]), *map(self._change, part.variables, factors)])
                    for factors, coef in part.products.items()
                )
                return f"({total(list(products), _LINE)})"
            case Surface():
                return self._surface(part, k)

    def _read(self, variable: Variable) -> Number | Category:
        column, encoding = variable.column, self.model.encoding
        raw, markers = (
            f"raw.{self.sql.name(column.name)}",
            encoding.missing.markers(column.name) if encoding else (),
        )
        strict = encoding is None or encoding.strict
        if isinstance(column, CategoryColumn):
            return read_category(self.sql, raw, column, markers, strict)
        strays = encoding.stray_codes(variable.position).tolist() if encoding else []
        return read_number(self.sql, raw, column, markers, strict, strays)

    def _line(self, part: Part, k: int) -> str:
        read = self._read(part.variables[0])
        assert isinstance(part, Curve) and isinstance(read, Number)
        line = _polynomial(read.value, part.origins[0], part.powers[k, 0])
        return case([(read.is_missing, self._if_missing(part.missing[k]))], line)

    def _if_missing(self, value: float) -> str:
        return number(value) if self._fills_gaps else "NULL"

    def _number(self, variable: Variable) -> tuple[str, str]:
        """Its value, with a missing one filled, and the condition that it is missing."""
        name = f"x_{variable.position}"
        if name not in self.inputs:
            read, column = self._read(variable), variable.column
            assert isinstance(read, Number) and not isinstance(column, CategoryColumn)
            self.inputs[name] = read.filled(self._if_missing(column.mean))
            self.inputs[f"{name}_missing"] = case([(read.is_missing, "1")], "0")
        days = f"FLOOR({name})"
        value = {
            None: name,
            "season": f"({name} - {number(DAYS_IN_YEAR)} * FLOOR({name} / {number(DAYS_IN_YEAR)}))",
            "weekday": f"({days} + 3 - 7 * FLOOR(({days} + 3) / 7e0))",
            "hour": f"(24 * ({name} - {days}))",
        }[variable.calendar]
        lacks = f"{name}_missing = 1" if self._fills_gaps else "FALSE"
        return value, lacks

    def _by_level(self, variable: Variable, value_of: Callable[[int], str]) -> str:
        name = f"x_{variable.position}"
        if name not in self.inputs:
            read = self._read(variable)
            assert isinstance(read, Category)
            self.inputs[name], self._levels[variable.position] = read.key, read.levels
        otherwise, levels = value_of(UNSEEN_LEVEL), self._levels[variable.position]
        branches = ((text, value_of(level)) for text, level in levels.items())
        differing = [(self.sql.text(text), value) for text, value in branches if value != otherwise]
        return case(differing, otherwise, name, f"{_LINE}    " if len(differing) > 2 else " ")

    def _change(self, variable: Variable, factor: Factor) -> str:
        """A factor less its value at the base."""
        base = factor.at_base(variable)
        if variable.levels:
            values = factor(variable, np.append(np.arange(len(variable.levels)), UNSEEN_LEVEL)) - base
            return self._by_level(variable, lambda level: number(values[level]))
        x, is_missing = self._number(variable)
        if factor.feature:
            return case([(is_missing, "1")], "0")
        return f"({' * '.join([_less(x, factor.centre)] * factor.power)} - {number(base)})"

    def _place(self, variable: Variable, axis: Axis) -> str:
        """The column that holds `Axis.places`."""
        if axis not in self._places:
            if axis.kind == "levels":
                points = axis.places(np.append(np.arange(len(variable.levels)), UNSEEN_LEVEL))
                place = self._by_level(variable, lambda level: number(points[level]))
            else:
                x, is_missing = self._number(variable)
                pieces = [number(point) for point in range(axis.size - 1)]
                if axis.kind == "curve":
                    between = enumerate(pairwise(axis.knots))
                    inner = (f"{at} + {_less(x, low)} / {number(high - low)}" for at, (low, high) in between)
                    pieces = [pieces[0], *inner, pieces[-1]]
                place = case([(is_missing, number(axis.size - 1))], _by_band(x, list(axis.knots), pieces))
            self._places[axis] = f"place_{len(self._places)}"
            self.places[self._places[axis]] = self.sql.apply("double", place)
        return self._places[axis]

    def _surface(self, part: Surface, k: int) -> str:
        """Finds the cell, and interpolates within it."""
        axes = part.table.lookup.axes
        across, down = map(self._place, part.variables, axes)
        values = part.table.values[k].reshape(part.table.lookup.shape)
        slopes = [_steps_along(axes[0], values, 0)]
        corners = np.stack(
            [values, *slopes, *(_steps_along(axes[1], own, 1) for own in (values, *slopes))], 2
        )

        def cell(i: int, j: int) -> str:
            u, v = _less(across, i), _less(down, j)
            factors = "", f" * {u}", f" * {v}", f" * {u} * {v}"
            return total([number(c) + by for c, by in zip(corners[i, j].tolist(), factors, strict=True) if c])

        rows, columns = (range(size) for size in values.shape)
        by_row = [_by_band(down, list(columns[1:]), [cell(i, j) for j in columns]) for i in rows]
        return _by_band(across, list(rows[1:]), by_row)


def _is_line(part: Part) -> bool:
    return isinstance(part, Curve) and part.is_line and isinstance(part.variables[0].column, NumberColumn)


def _steps_along(axis: Axis, values: Array, along: int) -> Array:
    """The rise from each knot of a curve to the next; 0 from the last, and from a band or a level."""
    steps = np.zeros_like(values)
    if axis.kind == "curve":
        np.moveaxis(steps, along, 0)[:-2] = np.diff(np.moveaxis(values, along, 0)[:-1], axis=0)
    return steps


def _less(x: str, origin: float) -> str:
    return f"({x} - {number(origin)})" if origin else x


def _polynomial(x: str, origin: float, powers: Array) -> str:
    """By Horner's rule."""
    highest, *lower = np.trim_zeros(powers, "b")[::-1].tolist() or [0.0]
    text = number(highest)
    for power in lower:
        text = f"({text} * {_less(x, origin)}{f' + {number(power)}' if power else ''})"
    return text


def _by_band(x: str, breaks: list[float], pieces: list[str]) -> str:
    """The piece of the band that holds x, and NULL for NULL. Neighbours that are alike are merged."""
    differ = [at for at in range(len(breaks)) if pieces[at] != pieces[at + 1]]
    breaks, pieces = [breaks[at] for at in differ], [*(pieces[at] for at in differ), pieces[-1]]
    if not breaks:
        return f"({pieces[0]})"
    if len(breaks) > _MOST_IN_TURN:
        half = len(breaks) // 2
        below, above = (
            _by_band(x, breaks[:half], pieces[: half + 1]),
            _by_band(x, breaks[half + 1 :], pieces[half + 1 :]),
        )
        breaks, pieces = [breaks[half]], [below, above]
    tests = [*(f"{x} < {number(edge)}" for edge in breaks), f"{x} >= {number(breaks[-1])}"]
    return case(zip(tests, pieces, strict=True), "NULL", gap=f"{_LINE}    ")


def _exp(x: str) -> str:
    capped = case([(f"{x} > {_LARGEST_EXPONENT}", number(_LARGEST_EXPONENT))], x)
    return case([(f"{x} < -{_LARGEST_EXPONENT}", "0e0")], f"EXP({capped})")


def _results(model: Model, sql: Dialect, etas: list[str]) -> dict[str, str]:
    """The columns that `shrinkage predict` writes."""
    names, family = model.output_names, model.fitted_family
    if model.classes is None:
        has_log_link = model.log_target or family.non_negative or not family.rowwise
        values = [_exp(eta) if has_log_link else eta for eta in etas]
        named = ["prediction"] if len(etas) == 1 else [f"prediction_{name}" for name in names]
        return dict(zip(named, values, strict=True))
    etas = ["0e0", *etas] if len(etas) == 1 else etas
    # The first class that no later one beats is the likeliest.
    wins = [" AND ".join(f"{eta} >= {later}" for later in etas[k + 1 :]) for k, eta in enumerate(etas[:-1])]
    wins.append(f"{etas[-1]} IS NOT NULL")
    results = {"prediction": case(zip(wins, map(sql.label, model.classes.tolist()), strict=True), "NULL")}
    for name, eta in zip(names, etas, strict=True):
        odds = [_exp(f"({other} - {eta})") for other in etas if other != eta]
        results[f"probability_{name}"] = f"1 / (1 + {total(odds)})"
    return results
