"""From a command's arguments to its input: a table in memory, or files that are read a block at a time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from shrinkage.cli.fit_options import number, split_names
from shrinkage.cli.terminal import ProgressBar
from shrinkage.columns.names import find_column, match_names
from shrinkage.errors import InputError
from shrinkage.io.options import ReadOptions
from shrinkage.io.sources import Files, can_stream
from shrinkage.model.model import Model
from shrinkage.model.saved_names import check_saved_name, offset_and_exposure
from shrinkage.targets.observations import ColumnNames, Observations
from shrinkage.targets.sources import columns_of, read_into_memory


def open_input(
    arguments: Mapping[str, Any],
    expected: Iterable[str | None],
    as_text: Iterable[str | None],
    progress: ProgressBar | None = None,
) -> tuple[Observations, list[str] | None]:
    """The file as X, and the names of its columns; None for svmlight, which also gives y."""
    options = {own.name: arguments[own.name] for own in fields(ReadOptions) if own.name in arguments}
    options |= {"expected": list(filter(None, expected)), "as_text": list(filter(None, as_text))}
    if options["separator"] in (r"\t", "tab"):  # A tab is hard to type in a shell.
        options["separator"] = "\t"
    on_cluster = arguments.get("scheduler") is not None
    files = Files(
        arguments["file"],
        ReadOptions(**options),
        on_cluster=on_cluster,
        watch=progress.rows if progress else None,
    )
    stream = arguments.get("stream")
    if on_cluster or arguments.get("device", "cpu") != "cpu":
        if stream is False:
            raise InputError("--scheduler and --device read a block at a time. Leave out --no-stream.")
        stream = True
    streams = stream is not False and can_stream(files, only_if_large=not stream)
    if stream and not streams:
        raise InputError(
            "Only CSV and Parquet files can be read a block at a time, and a pipe can be read only once. "
            "Save the data as such a file, or leave out --stream, --scheduler and --device."
        )
    given = Observations(replace(files, streams=streams), None, from_file=True, stream=stream)
    given = given if streams else read_into_memory(given)
    return given, columns_of(given)


def input_files(file: str) -> Sequence[str | Path]:
    """The files that a command's FILE stands for."""
    from shrinkage.io.folders import find_files

    return [file] if file == "-" or (Path(file).exists() and not Path(file).is_dir()) else find_files(file)


def spellings(values: list[str] | None) -> list[str]:
    """Every name that some values of an option may mean, before the columns are known."""
    return [name for value in values or () for name in (value, *value.split(","))]


def listed_columns(columns: list[str], values: Sequence[str] | None) -> list[str]:
    """The columns that an option's values name."""
    return [find_column(columns, name) for name in split_names(columns, values or ())]


def event_column(columns: list[str], event: str) -> tuple[str, str | None]:
    """The column of COL or COL=VALUE, and the value that marks an event if one is named."""
    name, equals, value = event.rpartition("=")
    if equals and match_names([event], columns) == [None]:
        return find_column(columns, name), value
    return find_column(columns, event), None


def refuse_names(arguments: Mapping[str, Any], options: Sequence[str]) -> None:
    for option in options:
        if arguments.get(option):
            option = option.replace("_", "-")
            raise InputError(f"--{option} names a column, but an svmlight file has no names. Leave it out.")


def horizons_of(model: Model, times: str | None) -> dict[str, float]:
    """The value of each time in --times, under its own spelling."""
    horizons = {part.strip(): number("times", part) for part in times.split(",")} if times is not None else {}
    if horizons and not model.baseline:
        raise InputError(f"--times is for a Cox model, and this one is {model.family}. Leave it out.")
    if not all(time >= 0 for time in horizons.values()):
        raise InputError("--times must be numbers that are not negative or missing.")
    return horizons


def rows_for(
    model: Model, arguments: Mapping[str, Any], with_target: bool = False, with_strata: bool = False
) -> tuple[Model, Observations]:
    """The file's rows with the roles that this model needs, and the model with any event coding given."""
    targets = _target_names(model, arguments) if with_target else []
    strata = _strata(model, arguments["strata"]) if with_target or with_strata else arguments["strata"]
    labels = targets if model.classes is not None and model.classes.dtype.kind in "OU" else []
    as_text = [*model.text_columns(arguments["decimal"]), *labels, strata]
    # A key that is only copied stays as it is written, such as 007.
    kept = spellings(arguments.get("keep"))
    beside = arguments["offset"], arguments["exposure"], model.offset_column, model.exposure_column
    used = [*model.needed_columns, *filter(None, beside)]
    as_text += [name for name in kept if match_names([name], used) == [None]]
    # A model of an array, or from a version 1 file, knows no notation, so the file's own is applied.
    reading = {**arguments, "keep_notation": bool(model.encoding and model.encoding.strict)}
    given, columns = open_input(reading, [*model.needed_columns, *targets, *kept], as_text)
    if columns is None:
        refuse_names(arguments, ("offset", "exposure", "weight", "trials", "strata"))
        return model, given
    if model.first_index is not None:
        raise InputError("This model was fitted on an svmlight file, so the rows must be in that format too.")
    if with_target and not targets:
        raise InputError("The model does not know its target's name. Name the column with --target.")
    if targets and model.baseline:
        targets[-1], event = event_column(columns, targets[-1])
        model = (
            model
            if event is None
            else replace(model, coding=replace(model.coding, event=event, censored=None))
        )
    targets = listed_columns(columns, targets)
    offset, exposure = offset_and_exposure(model, arguments["offset"], arguments["exposure"], columns)
    trials = arguments.get("trials")
    if with_target and model.trials_column and not (trials or arguments["target"]):
        # In a file without that column, each row is one trial.
        trials = model.trials_column if match_names([model.trials_column], columns) != [None] else None
    given = replace(
        given,
        y=ColumnNames(targets) if len(targets) > 1 else targets[0] if targets else None,
        sample_weight=arguments.get("weight"),
        trials=trials,
        strata=strata,
        offset=offset,
        exposure=exposure,
    )
    for role, option in (("y", "target"), ("exposure", "exposure")):
        if getattr(given, role) is not None and not arguments[option]:
            check_saved_name(model, given, role, option, arguments["decimal"])
    return model, given


def _target_names(model: Model, arguments: Mapping[str, Any]) -> list[str]:
    """The model's own, unless the command gives others. Cox's are (start,) time and event."""
    if model.baseline:
        saved = (None, None, None, *model.targets)[-3:]
        asked = arguments["start"], (arguments["target"] or [None])[0], arguments["event"]
        start, time, event = (name or own for name, own in zip(asked, saved, strict=True))
        if time is None or event is None:
            raise InputError("The model does not know its columns' names. Give --target and --event.")
        return [start, time, event] if start else [time, event]
    for option in ("event", "start"):
        if arguments[option]:
            raise InputError(f"--{option} is for a Cox model, and this one is {model.family}. Leave it out.")
    return list(arguments["target"] or model.targets or filter(None, [model.target]))


def _strata(model: Model, strata: str | None) -> str | None:
    """The column that is named, or else the model's own."""
    strata = strata or model.strata_column
    stratified = any(each.stratum is not None for each in model.baseline)
    if stratified and strata is None:
        raise InputError("This model was fitted with strata. Name their column with --strata.")
    if strata is not None and not stratified:
        raise InputError("This model was fitted without strata. Leave out --strata.")
    return strata
