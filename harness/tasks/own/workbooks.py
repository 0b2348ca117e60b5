"""The cells of an .xlsx file, as text."""

import io
import re
import warnings
from contextlib import closing
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from harness.core import limits
from harness.core.errors import InputError
from harness.tasks.reading import read_bytes

Row = tuple[str, list[str]]  # where it lies, and its cells


class NoValue(str):
    """Why a cell has no value. That is a fault only on a sheet that is used."""


def read_sheets(path: Path) -> dict[str, list[Row]]:
    """The rows of each visible sheet, by its title."""
    data = read_bytes(path)
    try:
        size = sum(part.file_size for part in ZipFile(io.BytesIO(data)).infolist())
        limits.enforce(size, limits.RECORD_BYTES, "bytes once unpacked", path)
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            return _sheets(data, path)
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever a damaged part raises
        fix = "Save it again as .xlsx, with no password"
        raise InputError(f"{path}: not a workbook that can be read ({error}). {fix}") from None


@lru_cache(maxsize=2)  # a suite is read several times, and openpyxl is slow
def _sheets(data: bytes, path: Path) -> dict[str, list[Row]]:
    from openpyxl import load_workbook

    def opened(results: bool) -> Any:
        return load_workbook(io.BytesIO(data), read_only=True, data_only=results)

    sheets: dict[str, list[Row]] = {}
    size = 0
    with closing(opened(results=True)) as results, closing(opened(results=False)) as formulas:
        for sheet, typed in zip(results.worksheets, formulas.worksheets, strict=True):
            if sheet.sheet_state != "visible":
                continue
            for either in (sheet, typed):
                either.reset_dimensions()  # many programs record a wrong size
            rows = sheets[sheet.title] = []
            for number, (cells, sources) in enumerate(zip(sheet.rows, typed.rows, strict=True), 1):
                size += len(cells) + 1
                limits.enforce(size, limits.WORKBOOK_CELLS, "cells", path)
                if any(texts := list(map(_text, cells, sources))):
                    rows.append((f"{path}, sheet {sheet.title!r}, row {number}", texts))
    return sheets


def _text(cell: Any, source: Any) -> str:
    value = cell.value
    if cell.data_type == "e":
        return NoValue(f"cell {cell.coordinate} holds the error {value}")
    if value is None and source.data_type == "f" and cell.data_type == "n":
        fix = "Open the file in a spreadsheet and save it"
        return NoValue(f"the formula in {source.coordinate} has no saved result. {fix}")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
        if (shown := cell.number_format).endswith("%"):
            return f"{(number * 100).normalize():f}%"
        return f"{number:f}".zfill(len(shown) if re.fullmatch("0+", shown) else 0)
    if isinstance(value, datetime) and value.time() == time.min:
        # The cell cannot say whether 00:00 was typed, and pandas shows it for every date.
        return str(value.date())
    if isinstance(value, time) and not value.second:
        return f"{value:%H:%M}"
    return "" if value is None else str(value).strip()
