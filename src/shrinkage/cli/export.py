"""`shrinkage export`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from shrinkage.checks import one_of
from shrinkage.cli import arguments as shared
from shrinkage.cli import outputs
from shrinkage.errors import InputError
from shrinkage.io.results_folder import model_path

FORMS = ("sql", "xlsx", "csv")


def export(
    model_file: shared.ModelFile,
    to: Annotated[
        str | None,
        Option(
            metavar="FORM", help="sql for a query; xlsx or csv for a rating table. By default, as --out ends."
        ),
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here, not to standard output.")] = None,
    table: Annotated[
        str | None, Option(metavar="NAME", help="The table that the query reads; by default, data.")
    ] = None,
    dialect: Annotated[
        str | None, Option(metavar="NAME", help="duckdb (the default), sqlite or postgres.")
    ] = None,
    keep: Annotated[list[str] | None, shared.columns("Copied to the query's result, such as a key.")] = None,
    offset: shared.Offset = None,
    exposure: shared.NewExposure = None,
) -> None:
    """Write a model as a SQL query, or as a rating table to work from by hand."""
    from shrinkage.io.atomic import writing
    from shrinkage.model.saving import load_model

    if to is None and not (out and out.suffix[1:].lower() in FORMS):
        raise InputError("Say what to write with --to sql, --to xlsx or --to csv.")
    form = (to or (out.suffix[1:] if out else "")).lower()
    one_of("--to", form, FORMS)
    for_sql = {"table": table, "dialect": dialect, "keep": keep, "offset": offset, "exposure": exposure}
    if form != "sql" and (given := [name for name, value in for_sql.items() if value]):
        raise InputError(f"--{given[0]} is for --to sql. Leave it out.")
    model_file = model_path(model_file)
    if out is not None:
        outputs.refuse_overwriting(out, model_file)
    elif form == "xlsx" and sys.stdout.isatty():
        raise InputError("A workbook cannot be shown in a terminal. Name its file with --out.")
    model = load_model(model_file)
    with writing(out) as file:
        if form == "sql":
            from shrinkage.cli.fit_options import split_names
            from shrinkage.export.sql import to_sql

            kept = split_names(model.terms.column_names, keep) if keep else []
            query = to_sql(model, table or "data", dialect or "duckdb", kept, offset, exposure)
            file.write(f"{query}\n".encode())
        else:
            from shrinkage.export import rating

            write = rating.write_csv if form == "csv" else rating.write_workbook
            write(rating.rating_table(model), file)
