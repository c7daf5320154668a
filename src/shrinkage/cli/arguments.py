"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def column(text: str, *names: str) -> Any:
    return Option(*names, metavar="COL", help=text)


def columns(text: str, *names: str) -> Any:
    return Option(*names, metavar="COLS", help=f"{text} Repeat the option, or separate names with commas.")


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
Exposure = Annotated[str | None, column("The time or size over which a count or amount built up.")]
NewExposure = Annotated[
    str | None,
    Option(metavar="COL|N", help="The time or size to predict for: a column, or 1 for the rate."),
]
Trials = Annotated[
    str | None, column("The number of trials. The target counts successes, or is their share.")
]
Event = Annotated[
    str | None,
    Option(
        metavar="COL[=VALUE]",
        help="Whether the time in --target ended in the event: 0/1, 1/2, or as in status=dead.",
    ),
]
Start = Annotated[str | None, column("When the row's time at risk began.")]
Strata = Annotated[str | None, column("Each of its values has its own baseline hazard.")]
Target = Annotated[list[str] | None, columns("The column to predict, or several.", "--target")]
Power = Annotated[float | None, Option(metavar="P", help="Tweedie's, from 1 to 2; by default 1.5.")]
Dispersion = Annotated[
    float | None, Option(metavar="D", help="The negative binomial's variance is mean + D * mean^2.")
]
Threshold = Annotated[
    float | None,
    Option(metavar="SIZE", help="The residual at which Huber's loss turns from squared to absolute."),
]
Ties = Annotated[str | None, Option(metavar="RULE", help="efron (the default) or breslow.")]
Missing = Annotated[
    list[str] | None,
    Option(metavar="[COL=]VALUE", help="A code for a missing value, in every column or in one. Repeatable."),
]
Stream = Annotated[bool | None, Option(help="Read a block at a time; by default, if the data is large.")]
Header = Annotated[
    bool | None, Option(help="Whether the first row names the columns, if it is not found by itself.")
]
Family = Annotated[
    str,
    Option(
        metavar="NAME",
        help="gaussian, binomial, multinomial, poisson, negative_binomial, gamma, tweedie, huber, "
        "multigaussian or cox. auto goes by the other options and the target's values.",
    ),
]
Folds = Annotated[
    str | None,
    Option(
        "--folds",
        "--cv",
        metavar="HOW",
        help="A count (10), loo, time (rows in order), time:COL, or a column of fold labels.",
    ),
]
Seed = Annotated[int, Option("--seed", min=0, metavar="N", help="Seeds the folds.")]
LogTarget = Annotated[bool, Option("--log-target", help="Fit the target's logarithm; predict undoes it.")]
Group = Annotated[str | None, column("Rows of one group stay in one fold.", "--group", "--groups")]
Categorical = Annotated[list[str] | None, columns("Categories, whatever they hold.")]
Drop = Annotated[list[str] | None, columns("Left out.")]
Jobs = Annotated[int | None, Option("--jobs", metavar="N", help="Threads to use; by default, all cores.")]
Intercept = Annotated[bool, Option("--intercept/--no-intercept", help="Fit an intercept.")]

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
