"""The report: one HTML page that loads nothing from outside. Each section is a file in `templates/`."""

import math

import numpy as np

from shrinkage.analysis.diagnosis import account
from shrinkage.analysis.diagnosis.findings import Findings
from shrinkage.families import FAMILIES
from shrinkage.model.effects import family_ratio
from shrinkage.model.model import Model
from shrinkage.plot import along_path, curves
from shrinkage.plot.chart import Chart
from shrinkage.plot.evidence import Evidence
from shrinkage.plot.shown_predictions import HELD_OUT, Predictions
from shrinkage.plot.whole_model import whole_model
from shrinkage.report import words
from shrinkage.report.accuracy import accuracy
from shrinkage.report.by_column import by_column
from shrinkage.report.refitting import Invocation, around_lam
from shrinkage.report.rendering import render_page
from shrinkage.report.slider import build_slider
from shrinkage.terms.encoders import CategoryColumn, Column
from shrinkage.text import NAME_LENGTH, counted, number, printable

SECTIONS = (
    "result",
    "diagnosis",
    "inference",
    "effects",
    "held_out",
    "overfitting",
    "coefficients",
    "columns",
    "certificate",
)
MOST_COLUMNS = 300


def render(
    model: Model,
    diagnosis: Findings | None = None,
    invocation: Invocation | None = None,
    inferred: object = None,
) -> str:
    """The page, with the sections that the model can fill.

    `invocation` is the command that fitted it, and `inferred` is the table of its --infer.
    """
    charts = (
        [] if diagnosis is None else [curves.validation_curve(diagnosis), curves.learning_curve(diagnosis)]
    )
    evidence = Evidence.of(model) if model.path else None
    slider = None if model.is_additive else build_slider(model, evidence)
    shown = Predictions.best_of(model)
    return render_page(
        words.title(model),
        SECTIONS,
        model=model,
        invocation=invocation,
        inferred=inferred,
        account=account,
        diagnosis=diagnosis,
        diagnosis_charts=charts,
        by_column=by_column(model),
        whole=whole_model(model),
        rows_are="the training rows",
        accuracy=shown and accuracy(shown),
        typical_miss=_typical_miss(model, shown),
        slider=slider,
        refit=around_lam(model, invocation),
        ratio=family_ratio(model.fitted_family),
        path_charts=_path_charts(evidence) if evidence and slider and len(slider.stops) > 1 else [],
        columns=_columns(model),
        gaps=_gaps(model),
    )


def _path_charts(evidence: Evidence) -> list[Chart]:
    charts = [along_path.cv_curve(evidence)] if evidence.cv else []
    charts.append(along_path.coefficient_path(evidence))
    if family_ratio(FAMILIES[evidence.path.family]):
        charts.append(along_path.ratio_path(evidence))
    return charts


def _typical_miss(model: Model, shown: Predictions | None) -> str:
    """A held-out squared error in the target's own terms; empty for any other error."""
    error = model.nested_error or model.held_out_error
    if len(model.coef) > 1 or model.classes is not None:
        return ""
    if error and error.name == FAMILIES["gaussian"].error_name:
        miss = error.mean**0.5
    elif shown and shown.kind == HELD_OUT and shown.is_of_numbers:
        miss = float(np.average((shown.rows.y - shown.rows.mean)[0] ** 2, weights=shown.rows.weights)) ** 0.5
    else:
        return ""
    factor = f", a factor of {number(math.exp(min(miss, 700)), 3)} in the target" if model.log_target else ""
    return f"{number(miss, 3)} (root mean square){factor}"


def _columns(model: Model) -> list[tuple[str, str, str]]:
    """Each column's name and treatment, and whether it is used. A wide table's plain numbers come last."""
    if (encoding := model.encoding) is None:
        return []
    positions = list(range(len(encoding.names)))
    if len(positions) > MOST_COLUMNS:
        widths = np.diff(encoding.starts)
        positions.sort(key=lambda j: (bool(widths[j]), j not in encoding.special))
    used, rows = set(model.used_columns.tolist()), []
    for j in positions[:MOST_COLUMNS]:
        column, use = encoding.column(j), "yes" if j in used else "no"
        rows.append((printable(column.name, NAME_LENGTH), printable(_treatment(model, column), 300), use))
    return rows


def _treatment(model: Model, column: Column) -> str:
    """An additive model fills no gaps and has no indicators, so only the kind of its columns is told."""
    if not model.is_additive or column.kind == "left out":
        return column.describe()
    levels = f" with {len(column.levels):,} levels" if isinstance(column, CategoryColumn) else ""
    gaps = getattr(column, "n_missing", 0)
    missing = f" Missing in {counted(gaps, 'row')}, with an effect of its own." if gaps else ""
    return f"A {column.kind}{levels}.{missing}"


def _gaps(model: Model) -> dict[str, float]:
    """The largest duality gap of each group of fits."""
    gaps = {"This model": model.gap}
    if model.path and len(model.path.lams) > 1:
        gaps[f"The path on all rows, at {len(model.path.lams):,} values of lam"] = model.path.gaps.max()
    if model.cv and model.cv.fold_errors is not None:
        gaps[f"The paths of {counted(model.cv.n_folds, 'fold')}"] = model.cv.fold_gaps.max()
    return gaps
