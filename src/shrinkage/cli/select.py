"""`shrinkage select`."""

from typing import Annotated

from typer import Option

from shrinkage.cli import arguments as shared
from shrinkage.cli import terminal

# The options that `select_features` takes as `fit` has read them.
_FROM_SPEC = (
    *("family", "power", "dispersion", "ties", "event", "log_target", "fit_intercept", "penalty_factor"),
    *("categorical", "decimal", "day_first", "missing", "cv", "n_jobs", "random_state"),
)


def select(
    file: shared.File,
    target: shared.Target = None,
    method: Annotated[
        str, Option(metavar="NAME", help="forward, backward, best, lasso or stability.")
    ] = "forward",
    criterion: Annotated[str, Option(metavar="NAME", help="What chooses the size: cv, aic or bic.")] = "cv",
    fdr: Annotated[
        float | None,
        Option(metavar="SHARE", help="In place of a method: keep columns at this false discovery rate."),
    ] = None,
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
    from shrinkage.analysis.subsets.select_features import METHODS, select_features
    from shrinkage.checks import one_of
    from shrinkage.cli.training import training_set

    one_of("--method", method, METHODS)  # Before a large file is read.
    given, spec = training_set(arguments | {"stream": False, "max_features": None}, None)
    given = given.by_name()
    selection = select_features(
        given.X,
        **given.roles,
        **{name: getattr(spec, name) for name in _FROM_SPEC},
        method=method,
        criterion=criterion,
        fdr=fdr,
        n_features=n_features,
        max_features=max_features,
        huber_threshold=spec.threshold,
    )
    if json:
        terminal.show_json(selection.to_dict())
    else:
        terminal.show(str(selection))
