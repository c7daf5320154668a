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


def fit(
    file: shared.File,
    target: shared.Target = None,
    out: shared.OutFolder = None,
    json: shared.Json = False,
    family: shared.Family = "auto",
    penalty: Annotated[
        str | None, Option(metavar="NAME", help="lasso (the default), ridge or elastic-net.")
    ] = None,
    l1_ratio: Annotated[
        float | None, Option(metavar="SHARE", help="The lasso's share of an elastic net, from 0 to 1.")
    ] = None,
    lam: Annotated[
        str,
        Option(
            metavar="VALUE",
            help="The penalty's strength: a number, cv (least held-out error), 1se, aic, bic or evidence.",
        ),
    ] = "cv",
    budget: Annotated[
        float | None, Option(metavar="SIZE", help="In place of --lam, a limit on the coefficients' size.")
    ] = None,
    degree: Annotated[
        str, Option(metavar="N", help="Add products of features up to this degree; cv chooses it.")
    ] = "1",
    interactions: Annotated[
        list[str] | None, shared.columns("Products such as 'a^2*b'.", "--interactions", "--interaction")
    ] = None,
    splines: Annotated[list[str] | None, shared.columns("Fitted as curves.", "--splines", "--spline")] = None,
    diagnose: Annotated[
        bool, Option("--diagnose", help="Say whether the model underfits or overfits, and what helps.")
    ] = False,
    folds: shared.Folds = None,
    random_state: shared.Seed = 0,
    log_target: shared.LogTarget = False,
    weight: shared.Weight = None,
    group: shared.Group = None,
    offset: shared.Offset = None,
    categorical: shared.Categorical = None,
    unpenalised: Annotated[
        list[str] | None, shared.columns("Never shrunk.", "--unpenalised", "--unpenalized")
    ] = None,
    drop: shared.Drop = None,
    standardize: Annotated[bool, Option(help="Penalise coefficients in standard deviations.")] = True,
    fit_intercept: shared.Intercept = True,
    tol: Annotated[float, Option(metavar="GAP", help="The largest duality gap along the path.")] = 1e-4,
    solver: Annotated[str, Option(metavar="NAME", help="auto, normal, gd, lbfgs, bfgs or cg.")] = "auto",
    learning_rate: Annotated[
        float | None, Option(metavar="STEP", help="The step of --solver gd; by default, a safe one.")
    ] = None,
    max_iter: Annotated[int | None, Option(metavar="N", help="A limit on the solver's iterations.")] = None,
    n_jobs: shared.Jobs = None,
    stream: Annotated[
        bool | None, Option(help="Read a block at a time; by default, if the data is large.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler, whose workers read the files.")
    ] = None,
    device: Annotated[str, Option(metavar="NAME", help="cpu, or cuda for a GPU.")] = "cpu",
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
    from shrinkage.cli import streamed
    from shrinkage.cli.training import training_set

    outputs.check_folder(out, file)
    settings = given | {"l1_ratio": _l1_ratio(penalty, l1_ratio), "lam": _number_or_word(lam)}
    settings["degree"] = int(degree) if degree.isdecimal() else degree
    # A mistyped option is refused before a large file is read.
    Options.pick(settings | {"family": "gaussian" if family == "auto" else family})
    if streamed.is_wanted(given):
        outputs.deliver(streamed.fit(given, settings), out, json)
        return
    training = training_set(given)
    settings |= training.settings
    model, diagnosis = fit_showing_progress(training.observations, settings), None
    if diagnose:
        from shrinkage.api.diagnosis import diagnose_with

        diagnosis = diagnose_with(training.observations, Options.pick(settings), model)
    outputs.deliver(replace(model, first_index=training.first_index), out, json, diagnosis)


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
