"""The training rows in memory, with the coding that they teach."""

from shrinkage.families import Target
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.coding import TargetCoding
from shrinkage.targets.events import learn_events
from shrinkage.targets.observations import Observations, target_columns
from shrinkage.targets.response import TargetSummary, revised
from shrinkage.targets.rows import RowReader, Rows


def read_training_rows(given: Observations, spec: ModelSpec) -> tuple[TargetCoding, Rows, TargetSummary]:
    coding, family = TargetCoding(counts=given.from_file), spec.reading_family
    if family.target is Target.SURVIVAL and 2 <= len(columns := target_columns(given.y)) <= 3:
        name, events = columns.popitem()
        coding = learn_events(coding, events, name, spec.event)
    reader = RowReader(family, bool(spec.log_target), spec.decimal, coding)
    rows = reader.read(given)
    if (better := revised(reader, TargetSummary.of(rows))) != reader:
        reader, rows = better, better.read(given)
    return reader.coding, rows, TargetSummary.of(rows)
