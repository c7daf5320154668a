"""`shrinkage fit`."""

from dataclasses import replace
from typing import Annotated

from typer import Context, Option

from shrinkage.cli import arguments as shared
from shrinkage.cli import outputs, terminal
from shrinkage.cli.cluster import connected
from shrinkage.cli.invocation import invocation


def fit(
    context: Context,
    file: shared.File,
    target: shared.Target = None,
    out: shared.OutFolder = None,
    json: shared.Json = False,
    diagnose: Annotated[
        bool, Option("--diagnose", help="Say whether the model underfits or overfits, and what helps.")
    ] = False,
    model: Annotated[
        str,
        Option(
            metavar="KIND",
            help="linear, additive (curves and surfaces), or auto: linear unless additive is clearly better.",
        ),
    ] = "auto",
    infer: Annotated[
        list[str] | None,
        shared.columns("Give these columns' effects, with intervals and p-values.", "--infer"),
    ] = None,
    family: shared.Family = "auto",
    log_target: shared.LogTarget = False,
    exposure: shared.Exposure = None,
    trials: shared.Trials = None,
    power: shared.Power = None,
    dispersion: shared.Dispersion = None,
    threshold: shared.Threshold = None,
    class_weight: Annotated[
        list[str] | None, Option(metavar="CLASS=WEIGHT", help="Repeat it for each class, or give balanced.")
    ] = None,
    event: shared.Event = None,
    start: shared.Start = None,
    strata: shared.Strata = None,
    ties: shared.Ties = None,
    weight: shared.Weight = None,
    offset: shared.Offset = None,
    categorical: shared.Categorical = None,
    drop: shared.Drop = None,
    missing: shared.Missing = None,
    pairs: Annotated[
        list[str] | None,
        Option("--pairs", "--pair", metavar="N|A*B", help="The most surfaces, or each pair of columns."),
    ] = None,
    monotone: Annotated[
        list[str] | None,
        Option(metavar="COL=1|-1", help="An effect that may only rise, or only fall. Repeatable."),
    ] = None,
    shape: Annotated[
        list[str] | None,
        Option(metavar="[COL=]SHAPE", help="smooth, or steps for a few bands. Repeatable."),
    ] = None,
    penalty: Annotated[
        str | None,
        Option(metavar="NAME", help="lasso, ridge or elastic-net. By default ridge for classes, else lasso."),
    ] = None,
    l1_ratio: Annotated[
        str | None,
        Option(metavar="SHARES", help="The lasso's share, from 0 to 1. Of several, as 0.1,0.5,1, the best."),
    ] = None,
    unpenalised: Annotated[
        list[str] | None, shared.columns("Never shrunk.", "--unpenalised", "--unpenalized")
    ] = None,
    lower: Annotated[
        list[str] | None,
        Option(metavar="[COL=]N", help="A lower bound on every coefficient, or on a column's. Repeatable."),
    ] = None,
    upper: Annotated[list[str] | None, Option(metavar="[COL=]N", help="An upper bound, likewise.")] = None,
    feature_groups: Annotated[
        list[str] | None,
        Option(
            "--feature-groups",
            "--feature-group",
            metavar="COLS",
            help="Columns that are kept or dropped together; repeat it for each group. "
            "The word columns makes a group of each column's levels.",
        ),
    ] = None,
    within_groups: Annotated[
        float, Option(metavar="SHARE", help="The share of a group penalty that acts on single features.")
    ] = 0.0,
    grouped: Annotated[
        bool, Option("--grouped", help="Keep or drop a feature for all classes at once.")
    ] = False,
    relax: Annotated[
        bool, Option("--relax", help="Blend in an unpenalised refit of the kept features.")
    ] = False,
    blend: Annotated[
        float | None,
        Option(metavar="SHARE", help="Relax with this share of the penalised fit, not the best."),
    ] = None,
    adaptive: Annotated[
        bool, Option("--adaptive", help="Penalise less the features that a first fit finds strong.")
    ] = False,
    standardize: Annotated[bool, Option(help="Penalise coefficients in standard deviations.")] = True,
    fit_intercept: shared.Intercept = True,
    lam: Annotated[
        str | None,
        Option(
            metavar="VALUE",
            help="The penalty's strength: a number, cv (the default), 1se, aic, bic or evidence. It is for "
            "the mean loss, so a textbook's ridge with lambda 1 on 118 rows is --lam 1/118 --no-standardize.",
        ),
    ] = None,
    budget: Annotated[
        float | None, Option(metavar="SIZE", help="In place of --lam, a limit on the coefficients' size.")
    ] = None,
    max_features: Annotated[
        int | None, Option(metavar="N", help="Stop the path before it has more features.")
    ] = None,
    folds: shared.Folds = None,
    group: shared.Group = None,
    scoring: Annotated[
        str | None,
        Option(metavar="NAME", help="deviance (the default), mse, mae, auc, accuracy or concordance."),
    ] = None,
    nested: Annotated[
        bool, Option("--nested", help="Also give an error that the choice of lam has not flattered. Slower.")
    ] = False,
    random_state: shared.Seed = 0,
    degree: Annotated[
        str | None, Option(metavar="N", help="Add products of features up to this degree; cv chooses it.")
    ] = None,
    interactions: Annotated[
        list[str] | None, shared.columns("Products such as 'a^2*b'.", "--interactions", "--interaction")
    ] = None,
    splines: Annotated[list[str] | None, shared.columns("Fitted as curves.", "--splines", "--spline")] = None,
    tol: Annotated[float, Option(metavar="GAP", help="The largest duality gap along the path.")] = 1e-4,
    solver: Annotated[str, Option(metavar="NAME", help="auto, normal, gd, lbfgs, bfgs or cg.")] = "auto",
    learning_rate: Annotated[
        float | None, Option(metavar="STEP", help="The step of --solver gd; by default, a safe one.")
    ] = None,
    max_iter: Annotated[int | None, Option(metavar="N", help="A limit on the solver's iterations.")] = None,
    n_jobs: shared.Jobs = None,
    stream: shared.Stream = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler, whose workers read the files.")
    ] = None,
    device: Annotated[str, Option(metavar="NAME", help="cpu, or cuda for a GPU.")] = "cpu",
    separator: shared.Separator = None,
    header: shared.Header = None,
    decimal: shared.Decimal = None,
    day_first: shared.DayFirst = None,
    sheet: shared.Sheet = None,
    encoding: shared.TextEncoding = "utf-8",
) -> None:
    """Fit a model to a table and print its summary."""
    # A parameter with the name of a field of `ModelSpec` reaches the fit as it is.
    arguments = dict(locals())
    from shrinkage.cli.training import training_set

    outputs.check_folder(out, file)
    with connected(scheduler), terminal.progress() as progress:
        given, spec = training_set(arguments, progress)
        from shrinkage.api.fitting import fit_model

        fitted, diagnosis, inferred = fit_model(given, spec), None, None
        if infer:
            from shrinkage.analysis.inference.infer import effect_table
            from shrinkage.cli.reading import listed_columns

            columns = listed_columns(list(fitted.terms.column_names), infer)
            inferred = effect_table(given, spec, fitted, columns)
        if diagnose:
            from shrinkage.analysis.diagnosis.diagnose import diagnose_with

            diagnosis = diagnose_with(given, replace(spec, progress=None), fitted)
    outputs.deliver(fitted, out, json, diagnosis, inferred, invocation(context))
