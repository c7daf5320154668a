"""`shrinkage evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from shrinkage.cli import arguments as shared
from shrinkage.cli import outputs, terminal
from shrinkage.io.results_folder import EVALUATION, model_path
from shrinkage.text import printable, score_text


def evaluate(
    model_file: shared.ModelFile,
    file: shared.File,
    target: Annotated[
        list[str] | None,
        Option(metavar="COL", help="The true values, if not under the training target's name."),
    ] = None,
    json: shared.Json = False,
    out: Annotated[
        Path | None,
        Option("--out", "--report", metavar="FILE", help="Write a report on these rows, as one HTML page."),
    ] = None,
    times: Annotated[
        str | None, Option(metavar="T,T,...", help="For a Cox model: add the Brier score at each time.")
    ] = None,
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
    from shrinkage.cli.reading import horizons_of, input_files, rows_for
    from shrinkage.model.evaluation import all_scores
    from shrinkage.model.known import known_rows, row_reader
    from shrinkage.model.saving import load_model

    model_file = model_path(model_file)
    if out is not None:
        out = out / EVALUATION if out.is_dir() else out
        outputs.refuse_overwriting(out, model_file, *input_files(file))
    model = load_model(model_file)
    horizons = horizons_of(model, times)
    model, given = rows_for(model, arguments, with_target=True)
    known, without_target = known_rows(model, given, row_reader(model, decimal))
    scores = all_scores(model, known, without_target, horizons)
    if out is not None:
        from shrinkage.io.atomic import write_text
        from shrinkage.report.evaluation_page import NewRows, render_evaluation

        write_text(out, render_evaluation(model, NewRows(file, given, decimal, known, scores, horizons)))
    if json:
        terminal.show_json(scores)
    else:
        each = scores.pop("targets", {})
        blocks = [f"{printable(name)}:\n{_lines(own, '  ')}" for name, own in each.items()]
        terminal.show("\n\n".join([_lines(scores), *blocks]))


def _lines(scores: dict[str, Any], indent: str = "") -> str:
    width = max(map(len, scores))
    return "\n".join(
        f"{indent}{name.replace('_', ' '):{width}}  {score_text(scores[name])}" for name in scores
    )
