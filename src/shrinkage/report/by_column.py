"""What the page shows of each term: its pictures, or a table of every level."""

from dataclasses import dataclass

import numpy as np

from shrinkage.model.effects import list_effects, log_ratios, tally_of
from shrinkage.model.model import Model
from shrinkage.model.parts import Curve, Levels, Part
from shrinkage.plot import term_pictures
from shrinkage.plot.chart import PALETTE, Chart
from shrinkage.report.term_words import TermLine, change, effect_heading, ranking
from shrinkage.report.words import where_all_terms_are
from shrinkage.text import NAME_LENGTH, number, printable

# These keep the page near 2 MB, however wide the table.
MOST_LISTED, MOST_DRAWN, MOST_LEVELS = 1000, 30, 5000
_MOST_SURFACES = 4
# A longer list of levels is ordered by their rows.
_MOST_IN_ORDER = 40


@dataclass(frozen=True)
class LevelRow:
    """`bar` is the signed length of the level's bar, in percent."""

    name: str
    bar: int
    cells: list[str]
    is_base: bool


@dataclass(frozen=True)
class Detail:
    """One term's pictures, or its table of levels."""

    charts: list[Chart]
    headings: tuple[str, ...] = ()
    levels: tuple[LevelRow, ...] = ()
    note: str = ""


@dataclass(frozen=True)
class ByColumn:
    """`details` are those of the first `lines`, and `more` terms are not listed."""

    lines: list[TermLine]
    details: list[Detail]
    more: int
    estimated: bool


def by_column(model: Model) -> ByColumn:
    lines, details, room = ranking(model, MOST_LISTED), list[Detail](), MOST_LEVELS
    for line in lines[:MOST_DRAWN]:
        if _is_listed(model, line.part):
            details.append(_levels(model, line.part, max(room, MOST_DRAWN)))
            room -= len(details[-1].levels)
        else:
            details.append(Detail(_charts(model, line)))
    estimated = any(tally.estimated for tally in model.training_tallies)
    return ByColumn(lines, details, len(model.breakdown) - len(lines), estimated)


def _is_listed(model: Model, part: Part) -> bool:
    """Whether a term is shown as a table, as levels are, and a number that is only ever 0 or 1."""
    if not isinstance(part, Curve) or part.is_steps:
        return isinstance(part, Levels)
    return part.variables[0].is_binary or list_effects(model, part).axes[0].knots == (0, 1)


def _charts(model: Model, line: TermLine) -> list[Chart]:
    part = line.part
    if isinstance(part, Curve):
        charts = term_pictures.effect(model, part), term_pictures.actual_against_expected(model, part)
        return list(filter(None, charts))
    outputs = range(min(len(model.coef), _MOST_SURFACES)) if len(part.variables) == 2 else ()
    return [term_pictures.effect(model, part, k) for k in outputs]


def _levels(model: Model, part: Part, most: int) -> Detail:
    listing, tally, variable = list_effects(model, part), tally_of(model, part), part.variables[0]
    levels, logs = listing.values[0], log_ratios(model, listing.effects)[: len(PALETTE)]
    named = [effect_heading(model)] if len(logs) == 1 else [printable(own, 20) for own in model.output_names]
    effects = [[change(model, log) for log in own] for own in logs.tolist()]
    columns: dict[str, list[str]] = {}
    if listing.margins is not None and len(logs) == 1:
        ends = zip(logs[0] - listing.margins[0], logs[0] + listing.margins[0], strict=True)
        columns["95% band"] = [f"{change(model, a)} to {change(model, b)}" if a < b else "" for a, b in ends]
    note = f"Every level against the base, '{printable(term_pictures.base_label(part), NAME_LENGTH)}'."
    counts, points = listing.rows, np.zeros(0, np.intp)
    if tally:  # It may be of other rows than the training ones.
        points = (tally.axes[0].places(levels) + 0.5).astype(np.intp)
        counts = np.array(tally.rows)[points]
    if not np.isnan(counts).any():
        columns["rows"] = [f"{count:,.0f}" for count in counts.tolist()]
    if tally and len(tally.actual) == 1:
        weights = np.array(tally.weights)[points]
        for name, totals in (("actual", tally.actual), ("expected", tally.expected)):
            means = term_pictures.outcome_means(model, np.array(totals[0])[points], weights).tolist()
            columns[name] = ["" if np.isnan(mean) else number(mean, 3) for mean in means]
        note += f" Actual and expected are the {term_pictures.outcome_label(model)} in each level's own rows."
    shown = np.arange(len(levels))
    if len(shown) > _MOST_IN_ORDER and variable.shares is not None:
        shown = np.argsort(-np.append(variable.shares, 0)[levels], kind="stable")[:most]
        note += " The commonest come first."
    if len(shown) < len(levels):
        note += f" These are {most:,} of {len(levels):,}. {where_all_terms_are(model)}"
    bars = np.rint(100 * logs[0] / (np.abs(logs[0]).max() or 1.0)) * (len(logs) == 1)
    rows = (
        LevelRow(
            printable(variable.label(levels[at]), NAME_LENGTH),
            int(bars[at]),
            [cells[at] for cells in (*effects, *columns.values())],
            levels[at] == variable.base,
        )
        for at in shown.tolist()
    )
    return Detail([], ("level", *named[: len(logs)], *columns), tuple(rows), note)
