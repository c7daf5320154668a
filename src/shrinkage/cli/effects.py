"""`shrinkage fit --infer`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shrinkage.analysis.inference.table import EffectTable
    from shrinkage.model.model import Model
    from shrinkage.spec.model_spec import ModelSpec
    from shrinkage.targets.observations import Observations


def effects_of(values: list[str], given: "Observations", spec: "ModelSpec", model: "Model") -> "EffectTable":
    """The effects of the columns that the option's values name."""
    from shrinkage.analysis.inference.infer import effect_table
    from shrinkage.cli.reading import listed_columns

    return effect_table(given, spec, model, listed_columns(list(model.terms.column_names), values))
