"""Run every `python` and `console` example of the README and the manual, and the example scripts."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from stablelearn._cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def run_commands(block):
    """Run each `$ stablelearn ...` line. It must succeed, unless its comment says `exits with N`."""
    for line in re.findall(r"^\$ (.*)", block.replace("\\\n", ""), re.MULTILINE):
        program, *arguments = shlex.split(line, comments=True)
        assert program == "stablelearn", f"Put other programs in an sh block: {line}"
        status = re.search(r"# exits with (\d+)", line)
        assert main(arguments) == (int(status[1]) if status else 0), line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page):
    names = {"__name__": "__main__"}
    for language, block in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        else:
            run_commands(block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http|#)([^)#\s]+)[^)]*\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda script: script.name)
def test_an_example_script_runs(script, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [script.name])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
