"""`shrinkage evaluate`."""

from typing import Annotated, Any

from typer import Option

from shrinkage.cli import arguments as shared
from shrinkage.cli import outputs, terminal
from shrinkage.text import printable


def evaluate(
    model_file: shared.ModelFile,
    file: shared.File,
    target: Annotated[
        list[str] | None,
        Option(metavar="COL", help="The true values, if not under the training target's name."),
    ] = None,
    json: shared.Json = False,
    weight: shared.Weight = None,
    offset: shared.Offset = None,
    exposure: shared.Exposure = None,
    trials: shared.Trials = None,
    event: shared.Event = None,
    start: shared.Start = None,
    strata: shared.Strata = None,
    stream: shared.Stream = None,
    separator: shared.Separator = None,
    header: shared.Header = None,
    decimal: shared.Decimal = None,
    day_first: shared.DayFirst = None,
    sheet: shared.Sheet = None,
    encoding: shared.TextEncoding = "utf-8",
) -> None:
    """Score a model on rows whose target is known."""
    arguments = dict(locals())
    from shrinkage.cli.reading import rows_for
    from shrinkage.model import evaluation
    from shrinkage.model.saving import load_model

    model, given = rows_for(load_model(outputs.model_path(model_file)), arguments, with_target=True)
    scores = evaluation.evaluate(model, given, decimal)
    if json:
        terminal.show_json(scores)
    else:
        each = scores.pop("targets", {})
        blocks = [f"{printable(name)}:\n{_lines(own, '  ')}" for name, own in each.items()]
        terminal.show("\n\n".join([_lines(scores), *blocks]))


def _lines(scores: dict[str, Any], indent: str = "") -> str:
    width = max(map(len, scores))
    return "\n".join(f"{indent}{name.replace('_', ' '):{width}}  {_text(scores[name])}" for name in scores)


def _text(score: float | None) -> str:
    return "undefined" if score is None else f"{score:,}" if isinstance(score, int) else f"{score:.6g}"
