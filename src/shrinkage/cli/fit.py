"""`shrinkage fit`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from shrinkage.cli import arguments as shared
from shrinkage.cli import outputs, terminal
from shrinkage.errors import InputError

if TYPE_CHECKING:
    from shrinkage.api.model import Model
    from shrinkage.api.rows import Observations

PENALTIES = {"lasso": 1.0, "ridge": 0.0, "elastic-net": 0.5}


def _column(text: str, *names: str) -> Any:
    return Option(*names, metavar="COL", help=text)


def _columns(text: str, *names: str) -> Any:
    return Option(*names, metavar="COLS", help=f"{text} Repeat the option, or separate names with commas.")


def fit(
    file: shared.File,
    target: Annotated[str | None, _column("The column to predict. An svmlight file needs none.")] = None,
    out: shared.OutFolder = None,
    json: shared.Json = False,
    family: Annotated[
        str,
        Option(metavar="NAME", help="gaussian, binomial or multinomial. auto goes by the target's values."),
    ] = "auto",
    penalty: Annotated[
        str | None, Option(metavar="NAME", help="lasso (the default), ridge or elastic-net.")
    ] = None,
    l1_ratio: Annotated[
        float | None, Option(metavar="SHARE", help="The lasso's share of an elastic net, from 0 to 1.")
    ] = None,
    lam: Annotated[
        str,
        Option(metavar="VALUE", help="The penalty's strength: a number, cv (least held-out error) or 1se."),
    ] = "cv",
    folds: Annotated[
        str | None,
        Option(
            "--folds",
            "--cv",
            metavar="HOW",
            help="A count (10), loo, time (rows in order), or a column of fold labels.",
        ),
    ] = None,
    random_state: Annotated[int, Option("--seed", min=0, metavar="N", help="Seeds the folds.")] = 0,
    log_target: Annotated[
        bool, Option("--log-target", help="Fit the target's logarithm; predict undoes it.")
    ] = False,
    weight: shared.Weight = None,
    group: Annotated[
        str | None, _column("Rows of one group stay in one fold.", "--group", "--groups")
    ] = None,
    offset: shared.Offset = None,
    categorical: Annotated[list[str] | None, _columns("Categories, whatever they hold.")] = None,
    unpenalised: Annotated[
        list[str] | None, _columns("Never shrunk.", "--unpenalised", "--unpenalized")
    ] = None,
    drop: Annotated[list[str] | None, _columns("Left out.")] = None,
    standardize: Annotated[bool, Option(help="Penalise coefficients in standard deviations.")] = True,
    fit_intercept: Annotated[bool, Option("--intercept/--no-intercept", help="Fit an intercept.")] = True,
    tol: Annotated[float, Option(metavar="GAP", help="The largest duality gap along the path.")] = 1e-4,
    n_jobs: Annotated[
        int | None, Option("--jobs", metavar="N", help="Threads to use; by default, all cores.")
    ] = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    day_first: shared.DayFirst = None,
    sheet: shared.Sheet = None,
    encoding: shared.TextEncoding = "utf-8",
) -> None:
    """Fit a model to a table and print its summary."""
    # A parameter with the name of a field of `Options` reaches the fit as it is.
    given = dict(locals())
    from shrinkage.api.options import Options
    from shrinkage.cli.training import training_set

    outputs.check_folder(out, file)
    settings = given | {"l1_ratio": _l1_ratio(penalty, l1_ratio), "lam": _number_or_word(lam)}
    # A mistyped option is refused before a large file is read.
    Options.pick(settings | {"family": "gaussian" if family == "auto" else family})
    training = training_set(given)
    model = fit_showing_progress(training.observations, settings | training.settings)
    outputs.deliver(replace(model, first_index=training.first_index), out, json)


def fit_showing_progress(observations: "Observations", settings: dict[str, Any]) -> "Model":
    from shrinkage.api.fitting import fit_model
    from shrinkage.api.options import Options

    with terminal.progress() as progress:
        return fit_model(observations, Options.pick(settings | {"progress": progress}))


def _l1_ratio(penalty: str | None, l1_ratio: float | None) -> float:
    from shrinkage.api.options import one_of

    if penalty is None:
        return PENALTIES["lasso"] if l1_ratio is None else l1_ratio
    one_of("--penalty", penalty, list(PENALTIES))
    if penalty != "elastic-net" and l1_ratio not in (None, PENALTIES[penalty]):
        raise InputError(
            f"--penalty {penalty} means --l1-ratio {PENALTIES[penalty]:g}. Give only one of them."
        )
    return PENALTIES[penalty] if l1_ratio is None else l1_ratio


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
