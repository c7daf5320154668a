"""`shrinkage select`."""

from typing import Annotated

from typer import Option

from shrinkage.cli import arguments as shared
from shrinkage.cli import terminal

# The arguments that `select_features` takes under the same name.
_PASSED_ON = (
    "n_features",
    "max_features",
    "log_target",
    "fit_intercept",
    "decimal",
    "day_first",
    "n_jobs",
    "random_state",
)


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
    folds: shared.Folds = None,
    random_state: shared.Seed = 0,
    log_target: shared.LogTarget = False,
    weight: shared.Weight = None,
    group: shared.Group = None,
    offset: shared.Offset = None,
    categorical: shared.Categorical = None,
    fit_intercept: shared.Intercept = True,
    n_jobs: shared.Jobs = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    day_first: shared.DayFirst = None,
    sheet: shared.Sheet = None,
    encoding: shared.TextEncoding = "utf-8",
) -> None:
    """Choose a subset of the columns, and refit them without a penalty."""
    given = dict(locals())
    from shrinkage.analysis.subsets.select_features import METHODS, select_features
    from shrinkage.checks import one_of
    from shrinkage.cli.training import training_set

    one_of("--method", method, METHODS)  # Before a large file is read.
    training = training_set(given)
    settings = training.settings
    selection = select_features(
        **{name: value for name, value in vars(training.observations).items() if value is not None},
        method=method,
        criterion=criterion,
        family=settings["family"],
        cv=settings["cv"],
        categorical=settings.get("categorical"),
        force_in=settings.get("keep", ()),
        **{name: given[name] for name in _PASSED_ON},
    )
    if json:
        terminal.show_json(selection.to_dict())
    else:
        terminal.show(str(selection))
