"""`shrinkage predict`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from shrinkage.cli import arguments as shared
from shrinkage.cli import outputs, terminal
from shrinkage.errors import InputError
from shrinkage.io.results_folder import model_path
from shrinkage.text import printable

if TYPE_CHECKING:
    import polars as pl

    from shrinkage.arrays import Array
    from shrinkage.model.model import Model
    from shrinkage.targets.observations import Observations


def predict(
    model_file: shared.ModelFile,
    file: shared.File,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the CSV here, not to standard output.")
    ] = None,
    keep: Annotated[list[str] | None, shared.columns("Copied to the output, such as a key.")] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add a baseline and each term's part of the linear predictor.")
    ] = False,
    offset: shared.Offset = None,
    exposure: shared.NewExposure = None,
    times: Annotated[
        str | None,
        Option(metavar="T,T,...", help="For a Cox model: add the chance of no event by each time."),
    ] = None,
    interval: Annotated[
        float | None,
        Option(
            metavar="LEVEL", help="Add the ends of an interval that holds this share of rows, such as 0.9."
        ),
    ] = None,
    of_mean: Annotated[
        bool, Option("--of-mean", help="Make --interval that of the expected target, not of a row's own.")
    ] = False,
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
    from shrinkage.cli.reading import horizons_of, input_files, listed_columns, rows_for
    from shrinkage.io.atomic import writing
    from shrinkage.model.baseline import survival_curves
    from shrinkage.model.chunks import each_chunk, warnings_merged
    from shrinkage.model.intervals import check_interval, interval_ends
    from shrinkage.model.saving import load_model
    from shrinkage.model.training import quietly
    from shrinkage.targets.sources import columns_of

    model_file = model_path(model_file)
    if out is not None:
        outputs.refuse_overwriting(out, model_file, *input_files(file))
    model = load_model(model_file)
    horizons = horizons_of(model, times)
    if of_mean and interval is None:
        raise InputError("--of-mean changes an interval. Give its level too, as --interval 0.9.")
    if interval is not None:
        check_interval(model, interval, not of_mean)
    model, given = rows_for(model, arguments, with_strata=bool(horizons))
    for_terminal, rows = out is None and sys.stdout.isatty(), 0
    if keep and not model.encoding and given.first_index is None:
        # A model of an array takes every other column, in order.
        given = replace(given, drop=listed_columns(columns_of(given) or [], keep))

    def table_of(chunk: "Observations") -> "pl.DataFrame":
        kept, eta = _kept(chunk, keep), model.eta(chunk)
        columns = _predictions(model, eta)
        if interval is not None:
            with quietly():
                columns["lower"], columns["upper"] = interval_ends(model, interval, not of_mean, chunk)
        if horizons:
            curves = survival_curves(model.baseline, eta[:, 0], list(horizons.values()), chunk)
            columns |= zip((f"survival_{time}" for time in horizons), curves.T, strict=True)
        if clash := [name for name in kept if name in columns]:
            raise InputError(
                f"--keep names {clash[0]!r}, which is a column of the output. Rename it in the file."
            )
        columns = kept | columns
        return _as_csv_table(
            columns | (_contributions(model, chunk, columns) if explain else {}), for_terminal
        )

    # Nothing is written until the last row has been read, so a damaged file leaves no partial output.
    with writing(out) as output, terminal.progress(compiles=False) as progress, warnings_merged():
        for table in each_chunk(model, given, table_of):
            table.write_csv(output, include_header=not rows)
            rows += table.height
            if progress:
                progress.rows(1, rows, None)


def _predictions(model: "Model", eta: "Array") -> dict[str, Any]:
    import polars as pl

    from shrinkage.model.model import likeliest

    names = model.output_names
    if model.classes is not None:
        chances = zip((f"probability_{name}" for name in names), model.to_probabilities(eta).T, strict=True)
        return {"prediction": pl.Series(names).gather(likeliest(eta)), **dict(chances)}
    if len(model.coef) == 1:
        return {"prediction": model.to_predictions(eta)}
    return dict(zip((f"prediction_{name}" for name in names), model.to_predictions(eta).T, strict=True))


def _kept(given: "Observations", keep: list[str] | None) -> dict[str, Any]:
    if not keep:
        return {}
    from shrinkage.cli.reading import listed_columns

    table = given.X if given.table is None else given.table
    if not hasattr(table, "columns"):
        raise InputError("--keep names a column, but an svmlight file has no names. Leave it out.")
    return {name: table[name] for name in listed_columns(table.columns, keep)}


def _contributions(model: "Model", given: "Observations", taken: dict[str, Any]) -> dict[str, Any]:
    """The columns of `explain`. One whose name is taken, as by --keep, is called "age (effect)"."""
    from shrinkage.columns.names import make_unique
    from shrinkage.model.explanation import contribution_names, contributions
    from shrinkage.model.training import quietly

    names = contribution_names(model, given.offset is not None or given.exposure is not None)
    names = make_unique([*taken, *(f"{name} (effect)" if name in taken else name for name in names)])
    with quietly():
        return dict(zip(names[len(taken) :], contributions(model, given).T + 0.0, strict=True))  # No -0.0.


def _as_csv_table(columns: dict[str, Any], for_terminal: bool) -> "pl.DataFrame":
    """No heading or cell can act as a formula in a spreadsheet, or as a control code in a terminal."""
    import polars as pl

    from shrinkage.columns.names import make_unique
    from shrinkage.export.cells import as_text, as_texts

    names = make_unique(as_text(printable(name) if for_terminal else name) for name in columns)
    table = pl.DataFrame(dict(zip(names, columns.values(), strict=True)))
    for at, dtype in enumerate(table.dtypes):
        if dtype in (pl.String, pl.Categorical, pl.Enum):
            cells = table.to_series(at).cast(pl.String)
            if for_terminal:
                cells = cells.replace({text: printable(text) for text in cells.drop_nulls().unique()})
            table.replace_column(at, as_texts(cells))
    return table
