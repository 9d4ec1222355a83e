"""Write results into the manual, between a page's `<!-- generated: NAME -->` and `<!-- end -->` lines."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from stablelearn._core.output import replacing

ROOT = Path(__file__).parents[1]
SLOT = re.compile(r"^<!-- generated: (.+?) -->\n.*?^<!-- end -->", re.MULTILINE | re.DOTALL)


def markdown(table: pd.DataFrame) -> str:
    """A table with its index as the first column, and floats to three places."""

    def line(cells: Iterable[object]) -> str:
        texts = (
            "" if pd.isna(cell) else f"{cell:z.3f}" if isinstance(cell, float) else str(cell)
            for cell in cells
        )
        return "| " + " | ".join(text.replace("|", r"\|") for text in texts) + " |"

    header = [table.index.name, *map(str, table.columns)]
    return "\n".join(map(line, [header, ["---"] * len(header), *table.itertuples()]))


def filled(text: str, contents: Mapping[str, str]) -> str:
    """`text` with each slot that `contents` names written anew. The other slots stay as they are."""

    def write(slot: re.Match[str]) -> str:
        name = slot[1]
        return (
            f"<!-- generated: {name} -->\n\n{contents[name]}\n\n<!-- end -->" if name in contents else slot[0]
        )

    return SLOT.sub(write, text)


def fill(page: Path, contents: Mapping[str, str]) -> None:
    text = filled(page.read_text(encoding="utf-8"), contents)
    with replacing(page) as file:
        file.write(text.encode())
