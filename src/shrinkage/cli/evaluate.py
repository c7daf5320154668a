"""`shrinkage evaluate`."""

from typing import Annotated

from typer import Option

from shrinkage.cli import arguments as shared
from shrinkage.cli import outputs, terminal
from shrinkage.errors import InputError


def evaluate(
    model_file: shared.ModelFile,
    file: shared.File,
    target: Annotated[
        str | None, Option(metavar="COL", help="The true values, if not under the training target's name.")
    ] = None,
    json: shared.Json = False,
    weight: shared.Weight = None,
    offset: shared.Offset = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    day_first: shared.DayFirst = None,
    sheet: shared.Sheet = None,
    encoding: shared.TextEncoding = "utf-8",
) -> None:
    """Score a model on rows whose target is known."""
    given = dict(locals())
    from shrinkage.api import evaluation
    from shrinkage.api.saving import load_model
    from shrinkage.cli.reading import rows_for

    model = load_model(outputs.model_path(model_file))
    rows = rows_for(model, given, target or model.target)
    if rows.y is None:
        raise InputError("The model does not know its target's name. Name the column with --target.")
    scores = evaluation.evaluate(model, rows, decimal)
    if json:
        terminal.show_json(scores)
    else:
        width = max(map(len, scores))
        terminal.show(
            "\n".join(f"{name.replace('_', ' '):{width}}  {_text(scores[name])}" for name in scores)
        )


def _text(score: float | None) -> str:
    return "undefined" if score is None else f"{score:,}" if isinstance(score, int) else f"{score:.6g}"
