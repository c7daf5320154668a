"""The pipeline with the streamed engine, whatever the data's size or container."""

from dataclasses import replace
from unittest import mock

from shrinkage.api import fitting, paths
from shrinkage.api.streamed_engine import StreamedEngine


def streamed(module, run, given, spec):
    """The result of `run`, which must have opened one engine through `module`, and a streamed one."""
    engines, engine_for = [], module.engine_for

    def recorded(*arguments, **options):
        engines.append(engine_for(*arguments, **options))
        return engines[-1]

    with mock.patch.object(module, "engine_for", recorded):
        result = run(replace(given, stream=True), spec)
    assert [type(engine) for engine in engines] == [StreamedEngine]
    return result


def fit_model(given, spec):
    return streamed(fitting, fitting.fit_model, given, spec)


def fit_path(given, spec):
    return streamed(paths, paths.path_of, given, spec)


def cv_path(given, spec):
    return streamed(paths, paths.validation_of, given, spec)
