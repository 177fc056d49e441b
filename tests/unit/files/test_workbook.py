"""Workbooks."""

import datetime as dt
import io
import re
import zipfile

import pytest

from support.data_files import (
    build_workbook,
    build_zip,
    load_rows,
    load_source,
)
from tallyvec.errors import TallyvecError


def test_cells_load_as_the_sheet_shows_them():
    rows = [["Claims, 2026"], [], ["id", "zip", "code", "paid", "day", "open"]]
    rows += [
        [17850, 501, 250.1, 1.2345, dt.date(2026, 1, 2), True],
        [2, "00601", 250, 0.1 + 0.2, dt.datetime(2026, 1, 2, 3)],
    ]
    formats = {"B4": "00000", "C4": "0.00", "D4": "0.00"}
    expected = [
        ["17850", "00501", "250.10", "1.2345", "2026-01-02", "TRUE"],
        ["2", "00601", "250", "0.3", "2026-01-02 03:00:00", None],
    ]
    assert load_rows({"a.xlsx": build_workbook(formats, Data=[*rows, ["Total", None, None, 1.5345]])}) == expected
    result = load_source({"a.xlsx": build_workbook(Notes=[["About"]], Data=[["id", "c"], [1, "#N/A"]])})
    assert (result.table.to_pydict(), result.detected_keys) == ({"id": ["1"], "c": ["#N/A"]}, {"sheet": "Data"})
    assert (
        load_rows({"a.XLSX": build_workbook(formats, Notes=[["About"]], Data=rows), "~$a.xlsx": ""}, sheet="data")
        == expected
    )


def test_number_formats_apply_on_any_row():
    cases = [
        (250.1, "0.00", "250.10"),
        (-250.1, "0.00_);[Red]\\-0.00", "-250.10"),
        (501, "00000;;", "00501"),
        (1234567, "00000", "1234567"),
        (12345678, "000\\-00\\-0000", "012-34-5678"),
        (7, '"ID-"000', "ID-007"),
        (1234.5, "#,##0.00", "1234.5"),
        (0.25, "0%", "0.25"),
    ]
    rows = [["id", "code"], *[[1, 2]] * 1100, *([1, value] for value, _, _ in cases)]
    formats = {f"B{number}": case[1] for number, case in enumerate(cases, 1102)}
    actual = load_rows({"a.xlsx": build_workbook(formats, Data=rows)})
    assert [row[1] for row in actual[1100:]] == [expected for _, _, expected in cases]


def test_cells_merged_downwards_fill_every_row():
    rows = [["Sales"], ["id", "item", "paid"], [1, "tea", 5], [None, None, 3], [None, "jam", 4], [2, "rye", 1], []]
    content = build_workbook({"A3": "000"}, ["A1:C1", "A3:A5", "B3:B4", "A6:A7"], Data=rows)
    expected = [["001", "tea", "5"], ["001", "tea", "3"], ["001", "jam", "4"], ["2", "rye", "1"]]
    assert load_rows({"a.xlsx": content}) == expected


def test_formula_needs_a_cached_value():
    content = build_workbook(Data=[["id", "paid"], [1, 5], [2, "=B2*2"]])
    with pytest.raises(TallyvecError, match=r"a\.xlsx, cell B3: the formula has no cached value"):
        load_rows({"a.xlsx": content})

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    for cached_cell, expected in [("><f>B2*2</f><v>10</v>", "10"), (' t="str"><f>B2*2</f><v></v>', None)]:
        saved = {name: re.sub(r"><f>.*?(?=</c>)", cached_cell, xml) for name, xml in members.items()}
        assert load_rows({"a.xlsx": build_zip(saved)}) == [["1", "5"], ["2", expected]]
