"""What the page shows at each stop of its slider. It is all worded here, so the script only swaps text."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from shrinkage.arrays import Array
from shrinkage.model.model import Model
from shrinkage.plot.along_path import drawable, lam_axis
from shrinkage.plot.evidence import Evidence
from shrinkage.report import words
from shrinkage.report.coefficients import CoefficientTable
from shrinkage.text import number, with_se

# Together they bound the page's data near 1 MB, however long the path and however many the features.
MOST_STOPS = 150
MOST_TERMS = 100
MOST_NAME_BYTES = 300_000


@dataclass(frozen=True)
class Stop:
    """One `lam`.

    Attributes:
        facts: Text for the page's elements, by id.
        rows: For each term: its number, its bar's signed length in percent, then its cells.
        place: Where the cursor goes across the charts, in percent.
    """

    facts: dict[str, str]
    rows: list[list[Any]]
    place: float


@dataclass(frozen=True)
class Slider:
    """A model with no path has one stop. `start` is the model's own."""

    headings: tuple[str, ...]
    names: dict[int, str]
    stops: list[Stop]
    start: int

    def data(self) -> dict[str, Any]:
        return {"names": self.names, "stops": [vars(stop) for stop in self.stops], "start": self.start}


def build_slider(model: Model, evidence: Evidence | None) -> Slider:
    limit = MOST_TERMS
    while True:
        table = CoefficientTable(model, limit)
        stops, start = _stops(model, evidence, table)
        names = {term: table.name(term) for term in {row[0] for stop in stops for row in stop.rows}}
        # A name is stored once, but JSON may take twelve bytes for one of its letters.
        if limit == 1 or len(htmlsafe_json_dumps(names)) <= MOST_NAME_BYTES:
            return Slider(table.headings, names, stops, start)
        limit //= 2


def _stops(model: Model, evidence: Evidence | None, table: CoefficientTable) -> tuple[list[Stop], int]:
    def stop(
        lam: float, coef: Array, intercept: Array, training: float, held_out: str, place: float = 0.0
    ) -> Stop:
        rows = table.rows(coef)
        longest = max((abs(row.size) for row in rows), default=0.0) or 1.0
        facts = {
            "lam": number(lam),
            "exact-lam": repr(float(lam)),
            "kept": f"{words.n_kept(coef):,}",
            "held-out": held_out,
            "training": number(training),
            "intercept": table.intercept(intercept),
            "rest": table.rest(coef) if rows else "Every coefficient is zero.",
        }
        return Stop(facts, [[row.term, round(100 * row.size / longest), *row.cells] for row in rows], place)

    def own(place: float) -> Stop:
        error = model.held_out_error
        held_out = with_se(error.mean, error.se) if error else ""
        return stop(model.lam, model.coef, model.intercept, model.training_error, held_out, place)

    if evidence is None or evidence.index not in (positions := drawable(evidence.path).tolist()):
        return [own(0.0)], 0
    path, cv = evidence.path, evidence.cv
    positions = sorted({*positions[:: -(-len(positions) // MOST_STOPS)], positions[-1], evidence.index})
    places = np.round(100 * lam_axis(path).share(path.lams[positions]), 2).tolist()
    stops = []
    for i, place in zip(positions, places, strict=True):
        if i == evidence.index:  # The polished model, so that the page agrees with the summary.
            stops.append(own(place))
        else:
            held_out = with_se(cv.mean[i], cv.se[i]) if cv else ""
            coef, intercept = path.coef(i), path.intercepts[i]
            stops.append(stop(path.lams[i], coef, intercept, path.training_error[i], held_out, place))
    return stops, positions.index(evidence.index)
