"""The manual's examples run. A fragment that should not is fenced as `py`, not `python`."""

import re
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import shrinkage as sh

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def examples(page):
    """Each block, padded so that a traceback gives the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    return ["\n" * text.count("\n", 0, at.start(1)) + textwrap.dedent(at[1]) for at in BLOCK.finditer(text)]


PAGES = [page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]) if examples(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_in_order_in_an_empty_folder(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = {"__name__": "__main__"}
    try:
        for example in examples(page):
            exec(compile(example, page, "exec"), namespace)
    finally:
        plt.close("all")


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text("utf-8")))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: (\S+)", (ROOT / "docs" / "reference.md").read_text("utf-8"), re.MULTILINE)
    missing = [
        name
        for name in sh.__all__
        if f"shrinkage.{name}" not in listed and getattr(sh, name).__module__ not in listed
    ]
    assert not missing
