"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

File = Annotated[
    str,
    Argument(
        metavar="FILE", help="CSV, TSV, Parquet, xlsx or svmlight, gzipped or not; - is standard input."
    ),
]
ModelFile = Annotated[
    Path, Argument(metavar="MODEL", help="A model file, or the folder that fit --out wrote.")
]
OutFolder = Annotated[Path | None, Option(metavar="DIR", help="Write DIR/model.json and DIR/report.html.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Weight = Annotated[
    str | None, Option("--weight", "--weights", metavar="COL", help="How many copies of each row there are.")
]
Offset = Annotated[str | None, Option(metavar="COL", help="A known part of each row's linear predictor.")]

Separator = Annotated[str | None, Option(metavar="CHAR", help="Between cells, if it is not found by itself.")]
Decimal = Annotated[
    str | None, Option(metavar="CHAR", help="The decimal mark, . or , where numbers leave it open.")
]
DayFirst = Annotated[
    bool | None,
    Option("--day-first/--month-first", help="The order in dates such as 01/02/2024.", show_default=False),
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]
TextEncoding = Annotated[str, Option(metavar="NAME", help="Of a text file, such as cp1252 or utf-16.")]
