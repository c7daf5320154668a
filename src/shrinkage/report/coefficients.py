"""The table of coefficients, as the summary prints it and as the page shows it at each `lam`."""

import math
from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.model.effects import family_ratio
from shrinkage.model.model import Model
from shrinkage.plot.terms import Ranking, ratios
from shrinkage.report.term_words import ratio_text
from shrinkage.report.words import CLASSES_NAMED
from shrinkage.text import NAME_LENGTH, counted, number, with_se


@dataclass(frozen=True)
class Row:
    """`cells` follow the table's headings after the first; `size` is the standardised coefficient."""

    term: int
    cells: tuple[str, ...]
    size: float


class CoefficientTable:
    def __init__(self, model: Model, limit: int, with_splines: bool = True) -> None:
        """A piece of a spline means nothing alone, so the summary leaves those to their column's line."""
        self._listed = model.terms.width if with_splines else model.terms.inputs + len(model.terms.products)
        self._terms = Ranking(model.given_names, model.sds, model.output_names, len(model.coef))
        self._limit, self._ratio = limit, family_ratio(model.fitted_family)
        first = "feature" if len(model.coef) == 1 else f"feature [{model.output_kind}]"
        self._errors = model.standard_errors
        errors = ["standard error"] * (self._errors is not None)
        self.headings = (first, "coefficient", *errors, "standardised", *filter(None, [self._ratio]))

    def name(self, term: int) -> str:
        return self._terms.name(term, NAME_LENGTH)

    def rows(self, coef: Array) -> list[Row]:
        """The terms in use, the largest standardised size first."""
        terms = self._terms.largest(self._without_splines(coef), self._limit)
        sizes = self._terms.standardised(coef, terms)
        columns = [list(map(number, coef.ravel()[terms].tolist()))]
        if self._errors is not None:  # A coefficient that the data do not determine has none.
            errors = self._errors[:, 1:].ravel()[terms].tolist()
            columns.append(["none" if math.isnan(error) else number(error) for error in errors])
        columns.append(list(map(number, sizes.tolist())))
        if self._ratio:
            columns.append(list(map(ratio_text, ratios(coef, terms).tolist())))
        return list(map(Row, terms.tolist(), zip(*columns, strict=True), sizes.tolist()))

    def _without_splines(self, coef: Array) -> Array:
        return coef if self._listed == coef.shape[1] else coef * (np.arange(coef.shape[1]) < self._listed)

    def rest(self, coef: Array) -> str:
        """What the rows leave unsaid; empty if nothing."""
        more = int(np.count_nonzero(self._without_splines(coef))) - self._limit
        return f"and {counted(more, 'smaller coefficient')}" if more > 0 else ""

    def intercept(self, intercepts: Array) -> str:
        cells = list(map(number, np.atleast_1d(intercepts).tolist()))
        if self._errors is not None:
            cells = [with_se(*pair) for pair in zip(np.ravel(intercepts), self._errors[:, 0], strict=True)]
        return ", ".join(cells[:CLASSES_NAMED]) + (", ..." if len(cells) > CLASSES_NAMED else "")
