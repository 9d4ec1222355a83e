"""Run a page's examples, and compare or rewrite the output that it shows: `python -m tests.shown [PAGE...]`.

In a `console` block, the lines under a `$` command are its output. If the last is `...`, they are only its
first paragraphs, or its first lines if it has one paragraph. A command with no lines under it is run, and its
output is not shown. A `python` block's output is shown in a `text` block after an `<!-- output -->` line.
"""

import io
import math
import os
import re
import shlex
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from stablelearn._cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(
    r"^```(?P<language>python|console)\n(?P<code>.*?)^```\n"
    r"(?:\n<!-- output -->\n```text\n(?P<shown>.*?)^```)?",
    re.MULTILINE | re.DOTALL,
)
COMMAND = re.compile(r"^\$ (?P<line>(?:.*\\\n)*.*)\n(?P<shown>(?:(?!\$ ).*\n)*)", re.MULTILINE)
NUMBER = re.compile(r"(?<![\w.])[-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?%?")
MORE = "...\n"
# How far a figure may move, as it does between releases of LightGBM and NumPy.
ABSOLUTE, RELATIVE = 0.005, 0.02


class Output(NamedTuple):
    """What a page shows at `span`, and what it should show."""

    span: tuple[int, int]
    shown: str
    real: str


def outputs(text: str) -> Iterator[Output]:
    """Run every example of a page in order, in a new folder that holds examples/."""
    names = {"__name__": "__main__"}
    with tempfile.TemporaryDirectory() as folder, chdir(folder), mock.patch.dict(os.environ, COLUMNS="100"):
        shutil.copytree(ROOT / "examples", "examples")
        for block in EXAMPLE.finditer(text):
            if block["language"] == "python":
                with _printed() as printed, warnings.catch_warnings(action="ignore"):
                    exec(compile(block["code"], "the page", "exec"), names)
                runs = [(block, printed.getvalue().decode())]
            else:
                runs = [(each, _run(each["line"])) for each in COMMAND.finditer(text, *block.span("code"))]
                assert runs, f"A console block needs a command: {block['code']}"
            for example, real in runs:
                if shown := example["shown"]:
                    yield Output(example.span("shown"), shown, _cut_like(shown, real))


@contextmanager
def _printed() -> Iterator[io.BytesIO]:
    """Standard output and standard error together, as a terminal shows them."""
    stream = io.TextIOWrapper(printed := io.BytesIO(), "utf-8", newline="\n", write_through=True)
    with redirect_stdout(stream), redirect_stderr(stream):
        yield printed
    stream.detach()


def _run(line: str) -> str:
    """A command must succeed, unless its comment says `exits with N`."""
    program, *arguments = shlex.split(line.replace("\\\n", ""), comments=True)
    assert program == "stablelearn", f"Put other programs in an sh block: {line}"
    with _printed() as printed, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        status = main(arguments)
    expected = re.search(r"#.*exits with (\d+)", line)
    assert status == (int(expected[1]) if expected else 0), f"{line}\n{printed.getvalue().decode()}"
    return printed.getvalue().decode()


def _cut_like(shown: str, real: str) -> str:
    """As much of the real output as is shown, and the same blank lines after it."""
    body = shown.rstrip("\n") + "\n"
    real = "".join(f"{line.rstrip()}\n" for line in real.strip("\n").splitlines())
    if body.endswith(MORE):
        separator = "\n\n" if "\n\n" in real else "\n"
        count = body.removesuffix(MORE).rstrip("\n").count(separator) + 1
        real = separator.join(real.split(separator)[:count]).rstrip("\n") + "\n" + MORE
    return real + shown[len(body) :]


def agree(shown: str, real: str) -> bool:
    """Whether they have the same words and nearly the same figures.

    A slight change in a figure can reorder a table's rows or a list's names, or move a line break.
    """
    ours, theirs = sorted(_statements(shown)), sorted(_statements(real))
    return [words for words, _ in ours] == [words for words, _ in theirs] and all(
        math.isclose(a, b, rel_tol=RELATIVE, abs_tol=ABSOLUTE + last_digit)
        for (_, first), (_, second) in zip(ours, theirs, strict=True)
        for (a, last_digit), (b, _) in zip(first, second, strict=True)
    )


def _statements(text: str) -> Iterator[tuple[list[str], list[tuple[float, float]]]]:
    """The sorted words, and the figures, of each row of a table and of each paragraph of prose."""
    for paragraph in text.strip().split("\n\n"):
        for statement in paragraph.splitlines() if "  " in paragraph else [paragraph]:
            words = re.findall(r"[\w*#]+", NUMBER.sub(" # ", statement))
            yield sorted(words), [_figure(number) for number in NUMBER.findall(statement)]


def _figure(number: str) -> tuple[float, float]:
    """Its value, and how far rounding can move it. A count is not rounded."""
    value, places = float(number.replace(",", "").rstrip("%")), len(number.rstrip("%").partition(".")[2])
    if number.endswith("%"):
        value, places = value / 100, places + 2
    return value, 10.0**-places if places else 0.0


def rewritten(text: str) -> str:
    for (start, end), _, real in reversed(list(outputs(text))):
        text = text[:start] + real + text[end:]
    return text


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        old = page.read_text(encoding="utf-8")
        if (new := rewritten(old)) != old:
            page.write_text(new, encoding="utf-8", newline="\n")
            print(f"Rewrote {page.name}. Read it, to see that its prose still holds.")
