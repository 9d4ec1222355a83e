"""Hand results to a user safely: files appear whole or not at all, and their text stays text."""

import json
import os
import secrets
import shutil
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of `path` only when the block ends without an error."""
    target = Path(path)
    if target.exists() and not target.is_file():
        # A device or a pipe cannot be replaced, and a folder gives the right error.
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        if draft.exists():
            draft.unlink()


def printable(text: object) -> str:
    """`text` with its control characters spelled out, so that a terminal does not obey them."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def wrapped(text: str, width: int) -> str:
    """Printable lines that break only at spaces, so that names and paths stay whole."""
    return textwrap.fill(printable(text), width, break_long_words=False, break_on_hyphens=False)


def listing(items: Iterable[object], most: int = 10, quoted: bool = True) -> str:
    """Names for a sentence: 'a', 'b' and 3 more."""
    items = list(items)
    words = [repr(str(item)) if quoted and isinstance(item, str) else str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return " and ".join([", ".join(words[:-1]), words[-1]] if len(words) > 1 else words)


def plain_data(value: Any) -> Any:
    """`value` as strict JSON can hold it: a gap is None, an array a list, and any other object its text."""
    lenient = json.dumps(value, default=lambda part: part.tolist() if hasattr(part, "tolist") else str(part))
    return json.loads(lenient, parse_constant=lambda _: None)


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else f"{share:.2%}"
