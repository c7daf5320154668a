"""A model in a screenful of text, or as values for a script."""

import unicodedata
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np

from shrinkage.arrays import Array
from shrinkage.jsonable import jsonable
from shrinkage.model.model import Model
from shrinkage.report import words
from shrinkage.report.coefficients import CoefficientTable
from shrinkage.report.term_words import ranking
from shrinkage.text import counted, number, with_se

# With these the summary fits one screen.
_TERMS_SHOWN, _BESIDE_COLUMNS = 20, 10
_COLUMNS_SHOWN = 8


class Summary(str):
    """The text that explains a model. It prints as it is in a REPL, and `to_dict` has the values."""

    _model: Model

    def __new__(cls, model: Model) -> Self:
        paragraphs = [
            [f"Warning: {sentence}" for sentence in words.giveaways(model, _COLUMNS_SHOWN)],
            [words.title(model), *words.setting(model), words.choice(model), *words.refinements(model)],
            _errors(model),
            _by_column(model),
            [] if model.is_additive else _features(model),
            [*words.omissions(model, _COLUMNS_SHOWN), words.certificate(model)],
        ]
        summary = super().__new__(cls, "\n\n".join("\n".join(lines) for lines in paragraphs if lines))
        summary._model = model
        return summary

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[type, tuple[Model]]:
        return type(self), (self._model,)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values. Every feature has a coefficient; with several outputs, one for each."""
        model, error = self._model, self._model.held_out_error
        classes = None if model.classes is None else jsonable(model.classes)
        labels = None
        if len(model.coef) > 1:
            labels = list(map(str, classes)) if classes else model.output_names
        intercept, coefficients = _by_name(model, labels, np.column_stack([model.intercept, model.coef]))
        errors = None
        if model.standard_errors is not None:
            own, others = _by_name(model, labels, model.standard_errors)
            errors = jsonable({"intercept": own, "coefficients": others})
        facts = {
            "model": "additive" if model.is_additive else "linear",
            "family": model.family,
            "target": model.target,
            "targets": model.targets,
            "shape": model.shape,
            "blend": model.blend,
            "adaptive": model.adaptive,
            "bounded": model.bounded,
            "grouped": model.grouped,
            "ties": model.ties,
            "log_target": model.log_target,
            "l1_ratio": float(model.l1_ratio),
            "lam": model.lam,
            "chosen_by": model.chosen_by,
            "budget": model.budget,
            "degree": model.degree,
            "solver": model.solver,
            "rows": model.rows,
            "rows_without_target": model.rows_without_target,
            "rows_without_weight": model.rows_without_weight,
            "features": len(model.sds),
            "features_kept": words.n_kept(model.coef),
            "error_name": model.error_name,
            "training_error": model.training_error,
            "null_error": model.null_error,
            "gap": model.gap,
            "tol": model.tol,
            "certified": words.is_certified(model),
        }
        return {
            "giveaways": list(model.giveaways),
            **jsonable(facts),
            "held_out_error": jsonable(asdict(error)) if error else None,
            "nested_error": jsonable(asdict(model.nested_error)) if model.nested_error else None,
            "comparison": jsonable(asdict(model.comparison)) if model.comparison else None,
            "columns_used": list(model.needed_columns) if model.encoding else model.used_columns.tolist(),
            "left_out": words.left_out(model),
            "classes": classes,
            "intercept": intercept,
            "coefficients": coefficients,
            "standard_errors": errors,
        }


def _by_name(model: Model, labels: list[str] | None, table: Array) -> tuple[Any, dict[str, Any]]:
    """The intercept's value and each feature's, from (outputs, 1 + features); with `labels`, by output."""
    values = (
        table[0].tolist()
        if labels is None
        else [dict(zip(labels, row, strict=True)) for row in table.T.tolist()]
    )
    return values[0], dict(zip(model.feature_names, values[1:], strict=True))


def _errors(model: Model) -> list[str]:
    if error := model.held_out_error:
        direction = "; higher is better" * error.higher_is_better
        heading = f"Cross-validated {words.error_name(model)} (± standard error{direction}):"
        ours, null = with_se(error.mean, error.se), with_se(error.null_mean, error.null_se)
    else:
        heading = f"Training {words.error_name(model)}:"
        ours, null = number(model.training_error), number(model.null_error)
    rows = [("this model", ours), (words.baseline(model), null)]
    if nested := model.nested_error:
        rows.insert(1, ("nested: to expect on new rows", with_se(nested.mean, nested.se)))
    return [heading, *_aligned(rows), words.verdict(model), *filter(None, [words.comparison(model)])]


def _reads_by_coefficient(model: Model) -> bool:
    """Whether each column is one feature, so that the coefficients already say what it does."""
    return not model.is_additive and model.terms.width == np.count_nonzero(np.diff(model.terms.starts))


def _by_column(model: Model) -> list[str]:
    if _reads_by_coefficient(model):
        return []
    limit = _TERMS_SHOWN if model.is_additive else _BESIDE_COLUMNS
    terms, used = ranking(model, limit), f"It uses {words.columns_used(model)}"
    if not terms:
        return [f"{used}."]
    table = _aligned([("column", "moves it by"), *((term.name, term.moves) for term in terms)])
    effects = [words.effect_heading(model), *(term.effect for term in terms)]
    more = len(model.breakdown) - len(terms)
    return [
        f"{used}. By how far each typically moves {words.predicted(model)}:",
        *map("{}   {}".format, table, effects),
        *[f"  and {counted(more, 'smaller term')}"] * (more > 0),
    ]


def _features(model: Model) -> list[str]:
    is_main = _reads_by_coefficient(model) or model.standard_errors is not None
    table = CoefficientTable(model, _TERMS_SHOWN if is_main else _BESIDE_COLUMNS, with_splines=False)
    rows = [(table.name(row.term), *row.cells) for row in table.rows(model.coef)]
    kept = f"{words.kept(model)} kept"
    lines = [f"{kept}, by standardised size:", *_aligned([table.headings, *rows])] if rows else [f"{kept}."]
    if rest := table.rest(model.coef):
        lines.append(f"  {rest}")
    if label := words.intercept_label(model):
        lines.append(f"{label}: {table.intercept(model.intercept)}")
    return lines


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Names to the left, numbers to the right."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for name, *cells in rows:
        numbers = "".join(cell.rjust(width + 3) for cell, width in zip(cells, widths[1:], strict=True))
        lines.append(f"  {name}{' ' * (widths[0] - _width(name))}{numbers}")
    return lines


def _width(text: str) -> int:
    """The cells of a terminal that the text takes."""
    spacing = (letter for letter in text if not unicodedata.combining(letter))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in spacing)
