"""The help of `fit`, which has its options under headings."""

from typing import Any

from typer.core import TyperCommand

# Each heading covers this parameter and those after it.
HEADINGS = {
    "family": "The kind of target",
    "event": "Time to an event (Cox)",
    "weight": "Columns",
    "pairs": "The additive model",
    "penalty": "The linear model's penalty",
    "lam": "Choosing lam",
    "degree": "Curves and products",
    "tol": "Solving",
    "separator": "Reading the file",
}


class Sectioned(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        heading, sections = "Options", dict[str, list[tuple[str, str]]](Arguments=[], Options=[])
        for parameter in self.get_params(ctx):
            heading = "Options" if parameter.name == "help" else HEADINGS.get(parameter.name or "", heading)
            if record := parameter.get_help_record(ctx):
                is_argument = parameter.param_type_name == "argument"
                sections.setdefault("Arguments" if is_argument else heading, []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)
