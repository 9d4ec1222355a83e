"""Read a sheet of an Excel or OpenDocument workbook."""

import datetime as dt
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from stablelearn._core.output import listing
from stablelearn._files import layout
from stablelearn._files.request import Request
from stablelearn._tables.columns import ID
from stablelearn._tables.declaring import DECLARED
from stablelearn._tables.notation import Survey, frame_evidence, without_open_mark

Cells = Sequence[object]


def read_sheet(path: Path, request: Request) -> pd.DataFrame:
    """The table on the sheet that is asked for, or on the first visible one that holds a table."""
    try:
        with path.open("rb") as file:
            rows = _grid(CalamineWorkbook.from_filelike(file), request.sheet)
    except CalamineError as error:
        raise ValueError(f"it is damaged, or not a workbook ({str(error).splitlines()[0]})") from None
    header = layout.find_header([_as_text(row) for row in rows[: layout.TOP_ROWS]], request)
    skipped = layout.Skipped("row")
    # Only a row without a number can be blank or a repeated header.
    numbers = [
        number
        for number, row in enumerate(rows[header.first_row :], header.first_row + 1)
        if float in map(type, row) or not skipped.take(_as_text(row), number, header)
    ]
    foot = numbers[-layout.FOOT_ROWS :]
    del numbers[len(numbers) - skipped.take_footer([_as_text(rows[number - 1]) for number in foot], foot) :]
    skipped.warn(max(numbers, default=0))

    columns = dict(enumerate(map(_column, zip(*(rows[number - 1] for number in numbers), strict=True))))
    kept = [
        j for j, column in columns.items() if (header.cells and header.is_named(j)) or column.notna().any()
    ]
    frame = pd.DataFrame({j: columns[j] for j in kept})
    frame.columns, frame.index = pd.Index([header.names[j] for j in kept]), pd.Index(numbers, name="row")
    survey = Survey()
    survey.add(frame_evidence(frame, range(len(kept))))
    frame.attrs = without_open_mark(survey.settle(request.mark, request.date_order, usual=None))
    labels = [j for j in header.row_labels if j in kept and columns[j].dtype.kind in "if"]
    frame.attrs[DECLARED] = {header.names[j]: ID for j in labels}
    return frame


def _grid(book: CalamineWorkbook, sheet: str | None) -> Sequence[Cells]:
    if sheet is not None and sheet not in book.sheet_names:
        raise ValueError(f"it has no sheet {sheet!r}, only {listing(book.sheet_names, 30)}")
    visible = [
        found.name
        for found in book.sheets_metadata
        if found.visible == SheetVisibleEnum.Visible and found.typ == SheetTypeEnum.WorkSheet
    ]
    best: Sequence[Cells] = []
    for name in visible if sheet is None else [sheet]:
        found = book.get_sheet_by_name(name)
        # A cover sheet has a single row or column.
        if min(found.width, found.height) > 1:
            return found.to_python(skip_empty_area=False)
        if found.height > len(best):
            best = found.to_python(skip_empty_area=False)
    return best


def _typed(cell: object) -> object:
    """A workbook holds every number as a float, but an id or a label of 7 must not come back as 7.0."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    return None if cell == "" else cell


def _as_text(row: Cells) -> list[str]:
    return ["" if cell == "" else str(_typed(cell)) for cell in row]


def _column(cells: Cells) -> pd.Series:
    typed = [_typed(cell) for cell in cells]
    kinds = set(map(type, typed)) - {type(None)}
    if kinds == {int}:
        return pd.Series(typed, dtype="Int64")
    if kinds <= {int, float}:
        return pd.Series(np.array(typed, dtype=float))
    if kinds <= {dt.date, dt.datetime}:
        return pd.Series(np.array(typed, dtype="datetime64[us]"))
    return pd.Series(typed, dtype=object if len(kinds) > 1 else None)
