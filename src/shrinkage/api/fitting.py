"""One model: `lam` given or chosen, and the solution there polished until it is exact."""

from dataclasses import replace

import numpy as np

from shrinkage import threads
from shrinkage.api.giveaways import giveaways
from shrinkage.api.inputs import prepare
from shrinkage.api.model import HeldOutError, Model
from shrinkage.api.options import Options
from shrinkage.api.paths import finish, validate
from shrinkage.api.rows import Observations, name_of
from shrinkage.path.collect import collect
from shrinkage.path.training import Route, Training, choose_route


def fit_model(given: Observations, options: Options) -> Model:
    with threads.budget(options.n_jobs):
        prepared = prepare(given, options)
        data, cv, error = prepared.data, None, None
        if isinstance(options.lam, str):
            validated = validate(prepared, options)
            cv, training = validated.result, validated.training
            at = cv.index_min if options.lam == "cv" else cv.index_1se
            exact = training.polish(validated.solution(at))
            error = HeldOutError(
                cv.error_name, float(cv.mean[at]), float(cv.se[at]), cv.null_mean, cv.null_se, cv.n_folds
            )
        else:
            training, lams = (
                Training(data, lambda: data.everything, choose_route(data, 1)),
                np.array([float(options.lam)]),
            )
            if training.route is Route.WALK and lams[0] > 0:
                next(training.solve(lams, 1e-4))  # Float32 gets near more cheaply.
            exact = next(training.solve(lams, 0.0))
        point = finish(collect(training, [exact], 1), prepared, options.tol)
    model = Model(
        family=data.family.name,
        l1_ratio=data.l1_ratio,
        lam=float(point.lams[0]),
        chosen_by=options.lam if isinstance(options.lam, str) else None,
        coef=np.ascontiguousarray(point.coef(0)),
        intercept=np.atleast_1d(point.intercepts[0]),
        sds=point.sds,
        gap=float(point.gaps[0]),
        tol=float(options.tol),
        standardize=data.standardize,
        fit_intercept=data.fit_intercept,
        has_offset=given.offset is not None,
        rows=len(data.everything.rows),
        rows_without_target=prepared.rows.without_target,
        training_error=float(point.training_error[0]),
        null_error=point.null_error,
        classes=prepared.classes,
        encoding=prepared.encoding,
        target=name_of(given.y),
        log_target=bool(options.log_target),
        offset_column=name_of(given.offset),
        held_out_error=error,
        path=cv.path if cv else point,
        cv=cv,
    )
    return replace(model, giveaways=giveaways(model, prepared))
