"""The manual is true: its examples run and print what it shows, and its figures are the kept results."""

import doctest
import re
import runpy
import sys
from importlib import import_module
from pathlib import Path

import pytest

import stablelearn
from benchmarks import pages, summary
from tests import shown
from tests.shown import EXAMPLE, PAGES, ROOT

LINK = re.compile(r"\]\((?!http|#)([^)#\s]+)[^)]*\)")
SOURCE = Path(stablelearn.__file__).parent


def read(path):
    return path.read_text(encoding="utf-8")


def holding(pattern, paths):
    return [path for path in paths if re.search(pattern, read(path))]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", holding(EXAMPLE, PAGES), ids=lambda page: page.name)
def test_a_pages_examples_run_in_order_and_print_what_it_shows(page):
    for output in list(shown.outputs(read(page))):
        if not shown.agree(output.shown, output.real):
            assert output.shown == output.real, "Run python -m tests.shown, and reread the page."


def test_shown_output_may_move_a_little_but_not_drift():
    table = "fee     0.120   cause\nplan    0.116   effect\n\nBroken: fee, in 35% of 1,000 rows.\n"
    assert shown.agree(
        table, "plan  0.119  effect\nfee  0.118  cause\n\nBroken: fee, in 36%\nof 1,000 rows.\n"
    )
    assert not shown.agree(
        table, "fee  0.120  effect\nplan  0.116  cause\n\nBroken: fee, in 35% of 1,000 rows."
    )
    for old, new in [("0.120", "0.140"), ("35%", "39%"), ("Broken", "Intact"), ("0.116", "-0.116")]:
        assert not shown.agree(table, table.replace(old, new))


def test_rewriting_replaces_shown_output_and_keeps_its_length():
    def page(version, printed):
        return (
            f"```console\n$ stablelearn --help\n$ stablelearn --version\n{version}\n\n```\n\n"
            f"```python\nprint('a\\n\\nb\\n\\nc')\n```\n\n<!-- output -->\n```text\n{printed}\n...\n```\n"
        )

    assert shown.rewritten(page("?", "x\n\ny")) == page(stablelearn.__version__, "a\n\nb")


def test_no_example_hides_in_a_block_that_is_not_run():
    blocks = re.findall(r"^```(\S*)\n(.*?)^```", "".join(map(read, PAGES)), re.MULTILINE | re.DOTALL)
    is_example = re.compile(r"^(\$ )?stablelearn |^(from|import) stablelearn", re.MULTILINE).search
    assert {language for language, block in blocks if is_example(block)} == {"python", "console"}


def test_the_pages_show_the_kept_benchmark_results():
    contents, text = summary.contents(), "".join(map(read, summary.PAGES))
    assert sorted(pages.SLOT.findall(text)) == sorted(contents)
    assert pages.filled(text, contents) == text, "Run python -m benchmarks pages."


def test_links_lead_somewhere_and_reach_every_page():
    targets = {(page.parent / link).resolve() for page in PAGES for link in LINK.findall(read(page))}
    assert [target for target in targets if not target.exists()] == []
    # The site's own front page and changelog only include the two files at the root.
    assert {page.stem for page in PAGES[1:] if page not in targets} == {"index", "changelog"}


@pytest.mark.parametrize("module", ["", "datasets", "plots", "shifts", "vision"])
def test_the_reference_lists_every_public_name(module):
    public = set(import_module(f"stablelearn.{module}".rstrip(".")).__all__)
    listed = re.findall(r"^   (?:(\w+)\.)?(\w+)$", read(ROOT / "docs" / "api.md"), re.MULTILINE)
    assert {name for home, name in listed if home == module} == public - {home for home, _ in listed}


@pytest.mark.parametrize("path", holding(">>> ", sorted(SOURCE.rglob("*.py"))), ids=lambda path: path.stem)
def test_a_modules_docstring_examples_hold(path):
    name = ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    result = doctest.testmod(import_module(name), optionflags=doctest.NORMALIZE_WHITESPACE)
    assert result.attempted and not result.failed


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda script: script.name)
def test_an_example_script_runs(script, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [script.name])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
