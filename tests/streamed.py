"""The pipeline with the streamed engine, whatever the data's size or container."""

from dataclasses import replace

from shrinkage.api import fitting, paths
from shrinkage.api.streamed_engine import StreamedEngine


def fit_model(given, spec):
    model, engine = fitting.fit_with_engine(replace(given, stream=True), spec)
    assert isinstance(engine, StreamedEngine)
    return model


def fit_path(given, spec):
    return paths.path_of(replace(given, stream=True), spec)


def cv_path(given, spec):
    return paths.validation_of(replace(given, stream=True), spec)
