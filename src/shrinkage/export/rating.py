"""A rating table: a base value and a table for each term, to work out a prediction by hand."""

import csv
import io
import math
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.export.cells import as_text
from shrinkage.model.effects import (
    Listing,
    list_effects,
    lists_every_level,
    ranked,
    ratio_name,
    value_heading,
)
from shrinkage.model.model import Model
from shrinkage.model.parts import Curve, Factor, Interaction, Part
from shrinkage.model.variables import Variable
from shrinkage.terms.lookup import DAYS_IN_YEAR

BASE = "(base)"
# Past this many terms, a workbook has one sheet for them all.
_MOST_SHEETS = 100
_MOST_SHEET_ROWS = 1_048_000
_NOT_IN_SHEET_NAMES = str.maketrans(dict.fromkeys([*map(chr, range(32)), *"[]:*?/\\'"], "_"))
_SHEET_NAME_LENGTH = 24
_ORDER = ("term", "class", "target", "value", "value_2", "from", "effect", "ratio", "rows", "multiplies")

Row = dict[str, Any]


@dataclass(frozen=True)
class RatingTable:
    """`terms` has each term's rows under its name."""

    base: list[Row]
    terms: dict[str, list[Row]]
    notes: list[str]

    @property
    def rows(self) -> list[Row]:
        return [row for rows in (self.base, *self.terms.values()) for row in rows]


def rating_table(model: Model) -> RatingTable:
    breakdown = model.breakdown
    parts = [breakdown.part(number) for number in ranked(model)[0].tolist()]
    base = _rows(model, BASE, {}, {"effect": breakdown.baseline[:, None]})
    return RatingTable(base, {part.name: _term_rows(model, part) for part in parts}, _notes(model, parts))


def _term_rows(model: Model, part: Part) -> list[Row]:
    if isinstance(part, Interaction) and not lists_every_level(part):
        formulas = [" × ".join(map(_formula, part.variables, factors)) for factors in part.products]
        coefs = np.array(list(part.products.values())).T
        return _rows(model, part.name, {"multiplies": formulas}, {"per_unit": coefs})
    listing = list_effects(model, part, every_point=True)
    if isinstance(part, Curve) and not part.is_steps:
        return _curve_rows(model, part, listing)
    labels = {value_heading(at): listing.labels(at) for at in range(len(listing.values))}
    if isinstance(part, Curve):
        labels["from"] = [None, *part.breaks.tolist(), None]  # type: ignore[list-item]
    return _rows(model, part.name, labels | {"rows": listing.rows.tolist()}, {"effect": listing.effects})


def _curve_rows(model: Model, part: Curve, listing: Listing) -> list[Row]:
    """A row for each point and each knot, with the polynomial that holds from there to the next."""
    variable, listed = part.variables[0], listing.values[0][:-1]
    points = np.union1d(listed, part.breaks)
    counted = dict(zip(listed.tolist(), listing.rows.tolist(), strict=False))
    # The row for lower values has the piece that lies below the first point.
    first = int(np.searchsorted(part.breaks, points[0], "left"))
    below = replace(part, breaks=np.zeros(0), origins=part.origins[[first]], powers=part.powers[:, [first]])
    powers = np.concatenate([below.powers_at(points[:1]), part.powers_at(points), 0 * below.powers], 1)
    powers[:, -1, 0] = part.missing
    names = list(map(variable.label, points.tolist()))
    labels = {
        "value": [f"under {names[0]}", *names, variable.label(np.nan)],
        "from": [points[0], *points.tolist(), None],
        "rows": [None, *map(counted.get, points.tolist()), listing.rows[-1]],
    }
    slopes = {f"per_unit_{k}" if k > 1 else "per_unit": powers[..., k] for k in range(1, powers.shape[2])}
    return _rows(model, part.name, labels, {"effect": powers[..., 0]} | slopes)


def _formula(variable: Variable, factor: Factor) -> str:
    """A factor's change from its base. A condition in square brackets is 1 where it holds, and else 0."""
    name, base = variable.name, factor.at_base(variable)
    if variable.levels:
        level = variable.label(factor.feature + variable.column.has_reference)  # type: ignore[union-attr]
        return f"([{name} is {level}] - 1)" if base else f"[{name} is {level}]"
    if factor.feature:
        return f"[{name} is missing]"
    if factor.power == 1:
        return f"({name} - {variable.base!r})" if variable.base else name
    centred = f"({name} - {factor.centre!r})" if factor.centre else name
    return f"({centred}^{factor.power} - {base!r})"


def _rows(model: Model, term: str, labels: dict[str, Any], numbers: dict[str, Array]) -> list[Row]:
    """A row for each output and point, from each point's labels and its (outputs, points) numbers."""
    if "effect" in numbers and ratio_name(model):
        with np.errstate(over="ignore"):
            numbers = numbers | {"ratio": np.exp(numbers["effect"])}
    rows, kind = [], model.output_kind
    for k, output in enumerate(model.output_names if kind else [""]):
        columns = labels | {name: values[k].tolist() for name, values in numbers.items()}
        for cells in zip(*columns.values(), strict=True):
            row = {"term": term} | ({kind: output} if kind else {}) | dict(zip(columns, cells, strict=True))
            rows.append({name: cell for name, cell in row.items() if _is_value(cell)})
    return rows


def _is_value(cell: Any) -> bool:
    return cell is not None and not (isinstance(cell, float) and not math.isfinite(cell))


def _notes(model: Model, parts: list[Part]) -> list[str]:
    """How to work out a prediction."""
    notes = ["Add the base's effect and one effect from each term. That sum is the score."]
    notes += ["Add the row's offset to the score."] * model.has_offset
    if model.classes is None and ratio_name(model):
        what = "relative hazard" if model.baseline else "prediction"
        scaled = ", times the exposure" * model.has_exposure
        notes.append(
            f"The {what} is e to the power of the score{scaled}. Multiplying the ratios does the same."
        )
    elif model.classes is None:
        notes.append("The prediction is the score.")
    elif len(model.coef) == 1:
        notes.append(f"The probability of {model.output_names[1]!r} is 1 / (1 + e^-score).")
    else:
        notes.append(
            "Each class has a score. Its probability is e^score over the sum of those of all classes."
        )
    notes.append("A level that is not listed takes the row (other). So does a gap, if (missing) has no row.")
    if any(isinstance(part, Curve) for part in parts):
        notes.append(
            "For a number x, take the last row whose 'from' is at most x, or else the first row. With "
            "d = x - from, the effect is effect + per_unit × d + per_unit_2 × d^2 and so on. A date counts "
            "days since 1970-01-01."
        )
    if any(variable.calendar for part in parts for variable in part.variables):
        notes.append(
            f"Of a date, the season is the remainder of its days since 1970-01-01 over {DAYS_IN_YEAR}. The "
            "weekday runs from 0 for Monday to 6 for Sunday, and the hour from 0 to 24, with its fraction."
        )
    if any(isinstance(part, Interaction) for part in parts):
        notes.append(
            "A term with 'multiplies' adds per_unit times that formula for each of its rows. There a missing "
            "number takes its training mean, and a condition in square brackets is 1 or 0."
        )
    if any(part.table and len(part.variables) > 1 for part in parts):
        notes.append(
            "For a pair, interpolate in a straight line along each number, and use the end value beyond it."
        )
    return notes


def _headings(rows: list[Row]) -> list[str]:
    present = dict.fromkeys(name for row in rows for name in row)
    return [*(name for name in _ORDER if name in present), *(name for name in present if name not in _ORDER)]


def write_csv(table: RatingTable, file: BinaryIO) -> None:
    text, rows = io.StringIO(), table.rows
    writer = csv.DictWriter(text, _headings(rows), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        counted = row | {"rows": round(row["rows"])} if "rows" in row else row
        writer.writerow(
            {name: as_text(cell) if isinstance(cell, str) else cell for name, cell in counted.items()}
        )
    file.write(text.getvalue().encode())


def write_workbook(table: RatingTable, file: BinaryIO) -> None:
    """A first sheet with the base and the method, and then one for each term."""
    from xlsxwriter import Workbook

    base, terms = table.base, list(table.terms.items())
    if len(terms) > _MOST_SHEETS:
        terms = [("terms", table.rows[len(base) :])]
    if (longest := max((len(rows) for _, rows in terms), default=0)) > _MOST_SHEET_ROWS:
        raise InputError(f"The table has {longest:,} rows, more than a sheet holds. Use --to csv.")
    with Workbook(file, {"in_memory": True}) as book:
        first = _write_sheet(book, "base", base)
        for line, note in enumerate(table.notes, len(base) + 2):
            first.write_string(line, 0, note)
        for number, (name, rows) in enumerate(terms, 1):
            short = name.translate(_NOT_IN_SHEET_NAMES).encode("utf-16-le")[: 2 * _SHEET_NAME_LENGTH]
            _write_sheet(book, f"{number} {short.decode('utf-16-le', 'ignore')}", rows)


def _write_sheet(book: Any, name: str, rows: list[Row]) -> Any:
    sheet, headings = book.add_worksheet(name), _headings(rows)
    sheet.write_row(0, 0, headings, book.add_format({"bold": True, "bottom": 1}))
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, len(headings) - 1, 18)
    for line, row in enumerate(rows, 1):
        for at, heading in enumerate(headings):
            cell = row.get(heading)
            if isinstance(cell, str):  # `write` would make a formula or a link of some texts.
                sheet.write_string(line, at, cell)
            elif cell is not None:
                sheet.write_number(line, at, round(cell) if heading == "rows" else cell)
    return sheet
