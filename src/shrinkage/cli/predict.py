"""`shrinkage predict`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from shrinkage.cli import arguments as shared
from shrinkage.cli import outputs, terminal
from shrinkage.storage.atomic import write_text

if TYPE_CHECKING:
    from shrinkage.api.model import Model
    from shrinkage.arrays import Array

# What a spreadsheet would run as a formula. A signed number and a bare sign are only values.
_FORMULA = re.compile(r"\s*(?![-+][0-9.]*\Z)[-+=@]")


def predict(
    model_file: shared.ModelFile,
    file: shared.File,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the CSV here, not to standard output.")
    ] = None,
    offset: shared.Offset = None,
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
    from shrinkage.api.saving import load_model
    from shrinkage.cli import streamed
    from shrinkage.cli.reading import rows_for

    model_file = outputs.model_path(model_file)
    if out is not None:
        outputs.refuse_overwriting(out, model_file, file)
    model = load_model(model_file)
    for_terminal = out is None and sys.stdout.isatty()
    if streamed.is_wanted(given):
        streamed.predict(model, given, lambda eta: _csv(model, eta, for_terminal))
        return
    rows = rows_for(model, given)
    eta = model.linear_predictor(rows.X, rows.offset)
    text = _csv(model, eta, for_terminal)
    if out is None:
        sys.stdout.buffer.write(text.encode())
    else:
        write_text(out, text)


def _csv(model: "Model", eta: "Array", for_terminal: bool) -> str:
    import polars as pl

    from shrinkage.api.model import likeliest

    if model.classes is None:
        columns: dict[str, Any] = {"prediction": model.to_predictions(eta)}
    else:
        names = [
            str(label).lower() if isinstance(label, bool) else str(label) for label in model.classes.tolist()
        ]
        names = [terminal.harmless(name) for name in names] if for_terminal else names
        cells = pl.Series([f"'{name}" if _FORMULA.match(name) else name for name in names])
        columns = {"prediction": cells.gather(likeliest(eta))}
        columns |= zip((f"probability_{name}" for name in names), model.to_probabilities(eta).T, strict=True)
    return pl.DataFrame(columns).write_csv()
