"""Run every example: those of the README, the manual and the docstrings, and the example scripts."""

import doctest
import re
import runpy
import shlex
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest

import stablelearn
from stablelearn._cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!http|#)([^)#\s]+)[^)]*\)")
SOURCE = Path(stablelearn.__file__).parent


def holding(pattern, paths):
    return [path for path in paths if re.search(pattern, path.read_text(encoding="utf-8"))]


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def run_commands(block):
    """Run each `$ stablelearn ...` line. It must succeed, unless its comment says `exits with N`."""
    lines = re.findall(r"^\$ (.*)", block.replace("\\\n", ""), re.MULTILINE)
    assert lines, f"A console block needs a command: {block}"
    for line in lines:
        program, *arguments = shlex.split(line, comments=True)
        assert program == "stablelearn", f"Put other programs in an sh block: {line}"
        status = re.search(r"# exits with (\d+)", line)
        assert main(arguments) == (int(status[1]) if status else 0), line


@pytest.mark.parametrize("page", holding(EXAMPLE, PAGES), ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page):
    names = {"__name__": "__main__"}
    for language, block in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        else:
            run_commands(block)


def test_no_example_hides_in_a_block_that_is_not_run():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    is_example = re.compile(r"^(\$ )?stablelearn |^(from|import) stablelearn", re.MULTILINE).search
    assert {language for language, block in blocks if is_example(block)} == {"python", "console"}


def test_links_lead_somewhere_and_reach_every_page():
    targets = {
        (page.parent / link).resolve()
        for page in PAGES
        for link in LINK.findall(page.read_text(encoding="utf-8"))
    }
    assert [target for target in targets if not target.exists()] == []
    assert targets >= set(PAGES[1:])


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
