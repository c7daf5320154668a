"""`shrinkage predict`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from shrinkage.cli import arguments as shared
from shrinkage.cli import outputs, terminal
from shrinkage.errors import InputError
from shrinkage.text import printable

if TYPE_CHECKING:
    import polars as pl

    from shrinkage.model.model import Model
    from shrinkage.targets.observations import Observations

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
    stream: shared.Stream = None,
    separator: shared.Separator = None,
    header: shared.Header = None,
    decimal: shared.Decimal = None,
    day_first: shared.DayFirst = None,
    sheet: shared.Sheet = None,
    encoding: shared.TextEncoding = "utf-8",
) -> None:
    """Print a CSV with a prediction for each row, in order, and each class's probability."""
    arguments = dict(locals())
    from shrinkage.cli.fit_options import number
    from shrinkage.cli.reading import input_files, rows_for
    from shrinkage.io.atomic import writing
    from shrinkage.model.chunks import each_chunk, warnings_merged
    from shrinkage.model.saving import load_model

    model_file = outputs.model_path(model_file)
    if out is not None:
        outputs.refuse_overwriting(out, model_file, *input_files(file))
    model = load_model(model_file)
    horizons = {part.strip(): number("times", part) for part in times.split(",")} if times is not None else {}
    if horizons and not model.baseline:
        raise InputError(f"--times is for a Cox model, and this one is {model.family}. Leave it out.")
    model, given = rows_for(model, arguments, with_strata=bool(horizons))
    for_terminal, rows = out is None and sys.stdout.isatty(), 0
    # Nothing is written until the last row has been read, so a damaged file leaves no partial output.
    with writing(out) as output, terminal.progress(compiles=False) as progress, warnings_merged():
        for table in each_chunk(
            model, given, lambda chunk: _predictions(model, chunk, horizons, for_terminal)
        ):
            table.write_csv(output, include_header=not rows)
            rows += table.height
            if progress:
                progress.rows(1, rows, None)


def _predictions(
    model: "Model", given: "Observations", horizons: dict[str, float], for_terminal: bool
) -> "pl.DataFrame":
    import polars as pl

    from shrinkage.model.baseline import survival_curves
    from shrinkage.model.model import likeliest
    from shrinkage.report.words import labels

    eta = model.eta(given)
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
    if horizons:
        curves = survival_curves(model.baseline, eta[:, 0], list(horizons.values()), given)
        columns |= zip((f"survival_{time}" for time in horizons), curves.T, strict=True)
    return pl.DataFrame(columns)
