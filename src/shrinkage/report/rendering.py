"""Filling a page's template. Every value is escaped, but for the pictures that are drawn here."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from shrinkage.plot import svg
from shrinkage.report import words
from shrinkage.text import counted, number, printable, with_se


def render_page(title: str, sections: tuple[str, ...], **values: Any) -> str:
    """One HTML page that loads nothing. Each section is a file in `templates/`."""
    return (
        _environment().get_template("page.html").render(title=title, sections=sections, words=words, **values)
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "sort_keys": True}
    environment.filters.update(
        number=number,
        counted=counted,
        with_se=with_se,
        printable=printable,
        svg=lambda chart: Markup(svg.to_svg(chart)),
        swatch=lambda mark: Markup(svg.swatch(mark)),
    )
    return environment
