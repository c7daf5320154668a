"""The report: one HTML page that loads nothing from outside. Each section is a file in `templates/`."""

import math
from functools import cache
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from shrinkage.analysis.diagnosis import account
from shrinkage.analysis.diagnosis.findings import Findings
from shrinkage.families import FAMILIES
from shrinkage.model.model import Model
from shrinkage.plot import along_path, curves, held_out, svg
from shrinkage.plot.chart import Chart
from shrinkage.plot.evidence import Evidence
from shrinkage.plot.terms import RATIOS
from shrinkage.report import words
from shrinkage.report.slider import Slider, build_slider
from shrinkage.text import NAME_LENGTH, counted, number, printable, with_se

SECTIONS = ("result", "diagnosis", "coefficients", "held_out", "columns", "certificate")
MOST_COLUMNS = 300
_LEADERS = 3


def render(model: Model, diagnosis: Findings | None = None) -> str:
    """The page. Without a path or cross-validation, it has the sections that the model can fill."""
    charts = (
        [] if diagnosis is None else [curves.validation_curve(diagnosis), curves.learning_curve(diagnosis)]
    )
    evidence = Evidence.of(model) if model.path else None
    slider = build_slider(model, evidence)
    template = _environment().get_template("page.html")
    return template.render(
        sections=SECTIONS,
        model=model,
        words=words,
        account=account,
        diagnosis=diagnosis,
        diagnosis_charts=charts,
        slider=slider,
        ratio=RATIOS.get(model.family),
        leaders=_leaders(model, slider),
        typical_miss=_typical_miss(model),
        path_charts=_path_charts(evidence) if evidence and len(slider.stops) > 1 else [],
        held_out_charts=_held_out_charts(evidence) if evidence and evidence.cv else [],
        columns=_columns(model),
        gaps=_gaps(model),
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "sort_keys": True}
    environment.filters.update(
        number=number,
        counted=counted,
        with_se=with_se,
        svg=lambda chart: Markup(svg.to_svg(chart)),
        swatch=lambda mark: Markup(svg.swatch(mark)),
    )
    return environment


def _path_charts(evidence: Evidence) -> list[Chart]:
    charts = [along_path.cv_curve(evidence)] if evidence.cv else []
    charts.append(along_path.coefficient_path(evidence))
    if evidence.path.family in RATIOS:
        charts.append(along_path.ratio_path(evidence))
    return charts


def _held_out_charts(evidence: Evidence) -> list[Chart]:
    family = FAMILIES[evidence.path.family]
    if not family.rowwise:
        return [held_out.events_by_risk(evidence)]
    if family.non_negative:
        return [held_out.calibration(evidence), held_out.gains(evidence)]
    if evidence.path.classes is None:
        return [held_out.predictions(evidence), held_out.residuals(evidence)]
    return [held_out.roc(evidence), held_out.calibration(evidence)]


def _leaders(model: Model, slider: Slider) -> list[tuple[str, str]]:
    """The largest terms' names, and which way each one points."""
    rows = [] if words.is_useless(model) else slider.stops[slider.start].rows[:_LEADERS]
    return [(slider.names[term], "raises" if model.coef.flat[term] > 0 else "lowers") for term, *_ in rows]


def _typical_miss(model: Model) -> str:
    """A squared error in the target's own terms; empty for any other error."""
    error = model.nested_error or model.held_out_error
    squared = error and error.name == FAMILIES["gaussian"].error_name
    if not (error and squared and len(model.coef) == 1 and model.classes is None):
        return ""
    miss = error.mean**0.5
    factor = f", a factor of {number(math.exp(min(miss, 700)), 3)} in the target" if model.log_target else ""
    return f"{number(miss, 3)} (root mean square){factor}"


def _columns(model: Model) -> list[tuple[str, str, str]]:
    """Each column's name, treatment and share of features kept. A wide table's plain numbers come last."""
    if (encoding := model.encoding) is None:
        return []
    positions = list(range(len(encoding.names)))
    if len(positions) > MOST_COLUMNS:
        widths = np.diff(encoding.starts)
        positions.sort(key=lambda j: (bool(widths[j]), j not in encoding.special))
    kept, rows = np.count_nonzero(model.coef, axis=0) > 0, []
    # A feature is also in use through any product or spline that is made from it.
    for added in np.flatnonzero(kept[model.terms.inputs :]).tolist():
        kept[list(model.terms.sources[added])] = True
    for j in positions[:MOST_COLUMNS]:
        column, own = encoding.column(j), kept[encoding.starts[j] : encoding.starts[j + 1]]
        use = f"{own.sum():,} of {len(own):,}" if len(own) > 1 else "yes" if own.any() else "no"
        rows.append((printable(column.name, NAME_LENGTH), printable(column.describe(), 300), use))
    return rows


def _gaps(model: Model) -> dict[str, float]:
    """The largest duality gap of each group of fits."""
    gaps = {"This model": model.gap}
    if model.path and len(model.path.lams) > 1:
        gaps[f"The path on all rows, at {len(model.path.lams):,} values of lam"] = model.path.gaps.max()
    if model.cv and model.cv.fold_errors is not None:
        gaps[f"The paths of {counted(model.cv.n_folds, 'fold')}"] = model.cv.fold_gaps.max()
    return gaps
