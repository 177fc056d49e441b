"""Exports a worksheet as CSV, so that the rules for headers, footers and totals apply to it too."""

import csv
import html
import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from tallyvec.errors import TallyvecError
from tallyvec.files.layout import MAX_TITLE_ROWS
from tallyvec.files.listing import DataFile
from tallyvec.files.spec import FileSpec

_FORMULA_WITHOUT_VALUE = rb"(</(\w+:)?f>|<(\w+:)?f [^>]*/>)(?!\s*<(\w+:)?v>[^<])"
_LITERAL = r'\\.|"[^"]*"|[-() /]'


def export_sheet(file: DataFile, spec: FileSpec, expected_names: Collection[str], path: Path) -> str | None:
    """Write a sheet of `file` to `path`: `spec.sheet`, or else the one with the most `expected_names`.

    Returns the sheet's name, or None if the workbook has no other.
    """
    try:
        with file.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            name = _select_sheet(file, workbook, spec.sheet, expected_names)
            has_other_sheets = len(workbook.sheet_names) > 1
            try:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
                merged_ranges = sheet.merged_cell_ranges or []
            except MergedCellsNotSupported:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                merged_ranges = []
            rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise TallyvecError(f"{file.name} cannot be read as a workbook: {error}. Save it again as .xlsx.") from None

    if _needs_cell_details(file.path):
        _apply_cell_details(file, name, rows, spec.decimal or ".")
    # A range is filled downwards only, since one that is merged across is a title. Filling an otherwise empty row
    # would duplicate the row above.
    for (top, column), (bottom, _) in merged_ranges:
        for row in rows[top + 1 : bottom + 1]:
            if column < len(row) and any(value != "" for value in row):
                row[column] = rows[top][column]
    with path.open("w", encoding="utf-8", newline="") as output:
        lines = ([_format_cell(value, "", spec.decimal or ".") for value in row] for row in rows)
        csv.writer(output, lineterminator="\n").writerows(lines)
    return name if has_other_sheets else None


def _select_sheet(file: DataFile, workbook: CalamineWorkbook, name: str | None, expected_names: Collection[str]) -> str:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]

    def score_sheet(sheet_name: str) -> tuple[int, int]:
        sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
        cells = {str(cell).strip().lower() for row in sheet.to_python(nrows=MAX_TITLE_ROWS) for cell in row}
        # A sheet with one column is usually notes.
        return len(cells.intersection(expected_names)), min(sheet.width, 2)

    if name:
        matches = [sheet.name for sheet in sheets if sheet.name.strip().lower() == name.strip().lower()]
    else:
        matches = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        if len(matches) > 1:
            scores = {match: score_sheet(match) for match in matches}
            matches = [match for match in matches if scores[match] == max(scores.values())]
    if len(matches) != 1:
        raise TallyvecError(
            f"{file.name} has {f'no sheet {name!r}' if name else 'several sheets'}. Choose one with `sheet`, or "
            f"for `init` with --sheet: {', '.join(sheet.name for sheet in sheets)}."
        )
    return matches[0]


def _needs_cell_details(path: Path) -> bool:
    """Return whether the workbook at `path` may have a padding format, or a formula with no cached value.

    calamine reads neither. openpyxl does, but takes ten times as long.
    """
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        members = archive.namelist()
        if "xl/workbook.xml" not in members:
            return False
        styles = archive.read("xl/styles.xml").decode() if "xl/styles.xml" in members else ""
        # 2 is the id of the built-in format 0.00.
        formats = map(html.unescape, re.findall(r'formatCode="([^"]*)"', styles))
        if 'numFmtId="2"' in styles or any(map(_parse_format, formats)):
            return True
        sheets = (archive.read(member) for member in members if member.startswith("xl/worksheets/"))
        return any(re.search(_FORMULA_WITHOUT_VALUE, sheet) for sheet in sheets)


def _apply_cell_details(file: DataFile, sheet_name: str, rows: list[list[Any]], decimal_separator: str) -> None:
    """Apply each cell's number format to `rows` in place, and raise for a formula with no cached value."""
    empty_formulas = set()
    for row_index, index, cell in _read_cells(file, sheet_name, data_only=False):
        if row_index < len(rows) and index < len(rows[row_index]) and rows[row_index][index] != "":
            rows[row_index][index] = _format_cell(rows[row_index][index], cell.number_format or "", decimal_separator)
        elif cell.data_type == "f":
            empty_formulas.add((row_index, index))
    if not empty_formulas:
        return
    for row_index, index, cell in _read_cells(file, sheet_name, data_only=True):
        # A formula whose cached value is the empty string has a text type.
        if (row_index, index) in empty_formulas and cell.data_type == "n":
            raise TallyvecError(
                f"{file.name}, cell {cell.coordinate}: the formula has no cached value. Open the workbook in a "
                "spreadsheet program and save it, so that its formulas are calculated."
            )


def _read_cells(file: DataFile, sheet_name: str, data_only: bool) -> Iterator[tuple[int, int, Any]]:
    """Yield each openpyxl cell with its row and column index. With `data_only`, a formula gives its cached value."""
    import openpyxl

    with (
        file.path.open("rb") as stream,
        closing(openpyxl.load_workbook(stream, read_only=True, data_only=data_only)) as workbook,
    ):
        workbook[sheet_name].reset_dimensions()
        for row_index, cells in enumerate(workbook[sheet_name].iter_rows()):
            yield from ((row_index, index, cell) for index, cell in enumerate(cells))


@cache
def _parse_format(number_format: str) -> list[str]:
    """Return the tokens of a format that pads with zeros: each is `0`, `.` or a literal. Otherwise return none."""
    section = re.sub(r"\[[^]]*]|[_*].", "", number_format).split(";")[0]
    tokens = re.findall(rf"{_LITERAL}|.", section)
    is_code = tokens.count("0") > 1 and re.fullmatch(rf"(0|{_LITERAL})+", section)
    return tokens if is_code or re.fullmatch(r"0+\.0+", section) else []


def _format_cell(value: Any, number_format: str, decimal_separator: str) -> Any:
    """Return `value` with the zeros and literals that `number_format` adds, as in 00501. No digit is rounded off."""
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, float | int):
        return value
    # A sheet keeps 15 digits. A longer id gets an exponent, from which a set knows that it was rounded.
    text = f"{value:.15g}"
    tokens = _parse_format(number_format)
    if not tokens or "e" in text:
        return text.replace(".", decimal_separator)
    sign = "-" if value < 0 else ""
    digits, _, fraction = text.removeprefix("-").partition(".")
    integer_tokens = tokens[: tokens.index(".")] if "." in tokens else tokens
    fraction = fraction.ljust(len(tokens) - len(integer_tokens) - 1, "0")
    digits = digits.zfill(integer_tokens.count("0"))
    # The first placeholder takes the digits that exceed the format.
    overflow = len(digits) - integer_tokens.count("0") + 1
    pieces = iter([digits[:overflow], *digits[overflow:]])
    integer = "".join(next(pieces) if token == "0" else token.removeprefix("\\").strip('"') for token in integer_tokens)
    return f"{sign}{integer}{decimal_separator}{fraction}" if fraction else f"{sign}{integer}"
