"""`shrinkage select`."""

from typing import Annotated

from typer import Option

from shrinkage.cli import arguments as shared
from shrinkage.cli import terminal


def select(
    file: shared.File,
    target: shared.Target = None,
    method: Annotated[
        str, Option(metavar="NAME", help="forward, backward, best, lasso or stability.")
    ] = "forward",
    criterion: Annotated[str, Option(metavar="NAME", help="What chooses the size: cv, aic or bic.")] = "cv",
    n_features: Annotated[int | None, Option(metavar="N", help="Keep exactly this many columns.")] = None,
    max_features: Annotated[int | None, Option(metavar="N", help="Keep at most this many.")] = None,
    keep: Annotated[list[str] | None, shared.columns("In every subset.", "--keep", "--force-in")] = None,
    drop: Annotated[list[str] | None, shared.columns("In no subset.", "--drop", "--force-out")] = None,
    json: shared.Json = False,
    family: shared.Family = "auto",
    exposure: shared.Exposure = None,
    trials: shared.Trials = None,
    power: shared.Power = None,
    dispersion: shared.Dispersion = None,
    threshold: shared.Threshold = None,
    event: shared.Event = None,
    start: shared.Start = None,
    strata: shared.Strata = None,
    ties: shared.Ties = None,
    folds: shared.Folds = None,
    random_state: shared.Seed = 0,
    log_target: shared.LogTarget = False,
    weight: shared.Weight = None,
    group: shared.Group = None,
    offset: shared.Offset = None,
    categorical: shared.Categorical = None,
    missing: shared.Missing = None,
    fit_intercept: shared.Intercept = True,
    n_jobs: shared.Jobs = None,
    separator: shared.Separator = None,
    header: shared.Header = None,
    decimal: shared.Decimal = None,
    day_first: shared.DayFirst = None,
    sheet: shared.Sheet = None,
    encoding: shared.TextEncoding = "utf-8",
) -> None:
    """Choose a subset of the columns, and refit them without a penalty."""
    arguments = dict(locals())
    from inspect import signature

    from shrinkage.analysis.subsets.select_features import METHODS, select_features
    from shrinkage.checks import one_of
    from shrinkage.cli.training import training_set

    one_of("--method", method, METHODS)  # Before a large file is read.
    given, spec = training_set(arguments | {"stream": False, "max_features": None}, None)
    given, taken = given.by_name(), signature(select_features).parameters
    options = {name: value for name, value in vars(spec).items() if name in taken and name != "threshold"}
    options |= {
        "huber_threshold": spec.threshold,
        "method": method,
        "criterion": criterion,
        "n_features": n_features,
        "max_features": max_features,
    }
    selection = select_features(given.X, **given.roles, **options)
    if json:
        terminal.show_json(selection.to_dict())
    else:
        terminal.show(str(selection))
