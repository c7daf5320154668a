"""`shrinkage predict`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from shrinkage.cli import arguments as shared
from shrinkage.cli import outputs
from shrinkage.errors import InputError
from shrinkage.io.atomic import write_text
from shrinkage.text import printable

if TYPE_CHECKING:
    from shrinkage.arrays import Array
    from shrinkage.model.model import Model

# What a spreadsheet would run as a formula. A signed number and a bare sign are only values.
_FORMULA = re.compile(r"\s*(?![-+][0-9.]*\Z)[-+=@]")


def predict(
    model_file: shared.ModelFile,
    file: shared.File,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the CSV here, not to standard output.")
    ] = None,
    offset: shared.Offset = None,
    exposure: shared.Exposure = None,
    times: Annotated[
        str | None,
        Option(metavar="T,T,...", help="For a Cox model: add the chance of no event by each time."),
    ] = None,
    strata: shared.Strata = None,
    stream: Annotated[
        bool | None, Option(help="Read a block at a time; by default, if the data is large.")
    ] = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    day_first: shared.DayFirst = None,
    sheet: shared.Sheet = None,
    encoding: shared.TextEncoding = "utf-8",
) -> None:
    """Print a CSV with a prediction for each row, in order, and each class's probability."""
    given = dict(locals())
    from shrinkage.cli import streamed
    from shrinkage.cli.reading import check_strata, rows_for
    from shrinkage.cli.settings import number
    from shrinkage.model.saving import load_model
    from shrinkage.targets.survival import survival_curves

    model_file = outputs.model_path(model_file)
    if out is not None:
        outputs.refuse_overwriting(out, model_file, file)
    model = load_model(model_file)
    for_terminal = out is None and sys.stdout.isatty()
    moments = {part.strip(): number("times", part) for part in times.split(",")} if times is not None else {}
    if moments and not model.baseline:
        raise InputError(f"--times is for a Cox model, and this one is {model.family}. Leave it out.")
    if moments:
        check_strata(model, given)
    if streamed.is_wanted(given):
        if moments:
            raise InputError("--times needs the rows in memory. Read one file at a time, with --no-stream.")
        streamed.predict(model, given, lambda eta: _csv(model, eta, for_terminal))
        return
    rows = rows_for(model, given)
    eta = model.linear_predictor(rows.X, rows.offset)
    survival = {}
    if moments:
        curves = survival_curves(model.baseline, eta[:, 0], list(moments.values()), rows.X, rows.strata)
        survival = dict(zip((f"survival_{time}" for time in moments), curves.T, strict=True))
    text = _csv(model, eta, for_terminal, **survival)
    if out is None:
        sys.stdout.buffer.write(text.encode())
    else:
        write_text(out, text)


def _csv(model: "Model", eta: "Array", for_terminal: bool, **more: "Array") -> str:
    import polars as pl

    from shrinkage.model.model import likeliest
    from shrinkage.report.words import labels

    columns: dict[str, Any]
    if model.classes is None and len(model.coef) > 1:
        names = [printable(name) if for_terminal else name for name in labels(model)]
        columns = dict(
            zip((f"prediction_{name}" for name in names), model.to_predictions(eta).T, strict=True)
        )
    elif model.classes is None:
        columns = {"prediction": model.to_predictions(eta)}
    else:
        names = [
            str(label).lower() if isinstance(label, bool) else str(label) for label in model.classes.tolist()
        ]
        names = [printable(name) for name in names] if for_terminal else names
        cells = pl.Series([f"'{name}" if _FORMULA.match(name) else name for name in names])
        columns = {"prediction": cells.gather(likeliest(eta))}
        columns |= zip((f"probability_{name}" for name in names), model.to_probabilities(eta).T, strict=True)
    return pl.DataFrame(columns | more).write_csv()
