"""The table of coefficients, as the summary prints it and as the page shows it at each `lam`."""

from dataclasses import dataclass

import numpy as np

from shrinkage.api.model import Model
from shrinkage.arrays import Array
from shrinkage.plot.terms import Terms, odds_ratios
from shrinkage.plot.text import counted, number
from shrinkage.report.words import CLASSES_NAMED, NAME_LENGTH


@dataclass(frozen=True)
class Row:
    """`cells` follow the table's headings after the first; `size` is the standardised coefficient."""

    term: int
    cells: tuple[str, ...]
    size: float


class CoefficientTable:
    def __init__(self, model: Model, limit: int) -> None:
        names = model.encoding.feature_names if model.encoding else None
        self._terms = Terms(names, model.sds, model.classes, len(model.coef))
        self._limit, self._has_odds = limit, model.classes is not None
        first = "feature" if len(model.coef) == 1 else "feature [class]"
        self.headings = (first, "coefficient", "standardised", *["odds ratio"] * self._has_odds)

    def name(self, term: int) -> str:
        return self._terms.name(term, NAME_LENGTH)

    def rows(self, coef: Array) -> list[Row]:
        """The terms in use, the largest standardised size first."""
        terms = self._terms.largest(coef, self._limit)
        columns = [coef.ravel()[terms], self._terms.standardised(coef, terms)]
        if self._has_odds:
            columns.append(odds_ratios(coef, terms))
        values = np.column_stack(columns).tolist()
        return [
            Row(t, tuple(map(number, row)), row[1]) for t, row in zip(terms.tolist(), values, strict=True)
        ]

    def rest(self, coef: Array) -> str:
        """What the rows leave unsaid; empty if nothing."""
        more = int(np.count_nonzero(coef)) - self._limit
        return f"and {counted(more, 'smaller coefficient')}" if more > 0 else ""

    def intercept(self, intercepts: Array) -> str:
        values = np.atleast_1d(intercepts).tolist()
        return ", ".join(map(number, values[:CLASSES_NAMED])) + (
            ", ..." if len(values) > CLASSES_NAMED else ""
        )
