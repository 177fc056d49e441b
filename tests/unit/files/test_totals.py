"""Rows that are not data: totals, footers, titles and empty rows."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.data_files import (
    SALES_CSV,
    SALES_ROWS,
    load_rows,
    load_source,
)
from support.dialects import dialects, serialize_table, tables, total_like_rows
from tallyvec.errors import TallyvecError
from tallyvec.files.totals import AmbiguousRowError

NAMES_CSV = "name,item,paid\nAnn,tea,5\nAnn,jam,3\nBob,tea,4\n"
NAMES_ROWS = [["Ann", "tea", "5"], ["Ann", "jam", "3"], ["Bob", "tea", "4"]]


def parse_rows(content):
    return [[cell or None for cell in row] for row in csv.reader(io.StringIO(content)) if any(row)][1:]


@pytest.mark.parametrize(
    "content, expected_counts",
    [
        (SALES_CSV + "Total,All,12\n", {"totals": 1}),
        (SALES_CSV + "Grand Total,(all),12\nConfidential\n", {"totals": 1, "footer": 1}),
        (SALES_CSV + "Total,,12\n,,\nExported by the till, today\n", {"totals": 1, "empty": 1, "footer": 1}),
        (SALES_CSV + ",Grand total:,12.00\n", {"totals": 1}),
        (SALES_CSV.replace(",", ";") + "Summe;;12,00 €\n", {"totals": 1}),
        (SALES_CSV + "(3 rows)", {"footer": 1}),
        (SALES_CSV + "Exported on 2 January,,\n", {"footer": 1}),
        (SALES_CSV + '\n\nSales\nConfidential\n"Acme"\n', {"footer": 3}),
        (SALES_CSV.replace("\n3,", "\nid,item,paid\n3,"), {"repeated_header": 1}),
        ("Sales\n" + SALES_CSV.replace("\n3,", "\nSales\nid,item,paid\n3,"), {"title": 1, "repeated_header": 2}),
        (SALES_CSV.replace("\n3,", "\n,,\n3,"), {"empty": 1}),
        (SALES_CSV.replace("\n", "\n--,----,----\n", 1), {"empty": 1}),
    ],
)
def test_rows_that_cannot_be_data_are_skipped_and_counted(content, expected_counts):
    result = load_source({"a.csv": content})
    assert (result.rows, result.skipped_counts) == (SALES_ROWS, expected_counts)


def test_footer_below_an_empty_first_column_is_skipped():
    assert load_rows({"a.csv": "paid,code,id\n,tea,4\n\nExported by the till\n"}) == [[None, "tea", "4"]]


def test_verified_total_is_logged_and_can_be_kept(caplog):
    files = {"a.csv": "label,file_row_number\nA,5\nB,3\nTotal,8\n"}
    with caplog.at_level("INFO", "tallyvec"):
        assert len(load_rows(files)) == 2
    assert "a.csv: skipped 1 rows that are totals" in caplog.text
    assert len(load_rows(files, totals="keep")) == 3


@pytest.mark.parametrize(
    "content, line_number, data_rows",
    [
        (SALES_CSV + "Grand Total,(all),37515\n", 5, SALES_ROWS),
        (SALES_CSV + "Total sales,,12 EUR\n", 5, SALES_ROWS),
        (SALES_CSV + "Closing balance,EUR,99\n", 5, SALES_ROWS),
        (SALES_CSV.replace("\n3,", "\nSubtotal,,8\n3,") + "Total,,12\n", 4, SALES_ROWS),
        (SALES_CSV.replace("\n1,", "\nAll,,12\n1,"), 2, SALES_ROWS),
        (NAMES_CSV.replace("\nBob,", "\nAnn Total,,8\nBob,") + "Bob Total,,4\n", 4, NAMES_ROWS),
        (NAMES_CSV + "Total,3 items,12\n", 5, NAMES_ROWS),
        (NAMES_CSV + "Ann,rye,1\n,,\nMary Jane,,\n", 7, [*NAMES_ROWS, ["Ann", "rye", "1"]]),
        ("id,brand\n1,Shell\n2,BP\n3,Total\n", 4, [["1", "Shell"], ["2", "BP"]]),
        ("brand,id\nShell,7\nTotal,7\n", 3, [["Shell", "7"]]),
        (NAMES_CSV + "Total,2026-01-03,12\n", 5, NAMES_ROWS),
        (NAMES_CSV + "Average,,4\n", 5, NAMES_ROWS),
        (NAMES_CSV + "Mary Jane van Dyke,,\n", 5, NAMES_ROWS),
    ],
)
def test_ambiguous_row_needs_the_totals_key(content, line_number, data_rows):
    files = {"a.csv": content}
    with pytest.raises(TallyvecError, match=rf"a\.csv, line {line_number}: .*`totals: skip`.*`totals: keep`"):
        load_rows(files)
    assert load_rows(files, totals="keep") == parse_rows(content)
    result = load_source(files, totals="skip")
    assert result.rows == data_rows
    assert result.skipped_counts.get("totals", 0) + result.skipped_counts.get("footer", 0) == len(
        parse_rows(content)
    ) - len(data_rows)


@pytest.mark.parametrize("keys", [{}, {"totals": "skip"}])
@pytest.mark.parametrize(
    "content",
    [
        "type,customer_id,merchant\npurchase,77,Acme\nbalance transfer,77,\nrefund,78,Acme\nbalance transfer,78,\n",
        "test,patient,flag\nsodium,99,low\nbilirubin total,99,\n",
        "test,patient\nsodium,1\niron,2\nbilirubin total,3\nsodium,4\nbilirubin total,4\n",
        NAMES_CSV + "Colgate Total,paste,2\nColgate Total,,1\nTotal,oil,1\nMary Jane,,\n",
        SALES_CSV + "4,Total,7\n",
        SALES_CSV + "Not known yet,tea,7\n",
    ],
)
def test_data_with_a_total_like_label_is_kept(content, keys):
    assert load_rows({"a.csv": content}, **keys) == parse_rows(content)


def test_skipping_subtotals_preserves_the_row_order():
    lines = [f"{index},1\n" if index % 100 else "Subtotal,99\n" for index in range(1, 150_000)]
    table = load_source({"a.csv": "id,paid\n" + "".join(lines)}, totals="skip").table
    assert table["id"].to_pylist() == [str(index) for index in range(1, 150_000) if index % 100]


@given(tables, st.lists(total_like_rows, min_size=1, max_size=3), dialects, st.randoms())
def test_planted_total_like_rows_are_never_lost(rows, planted_rows, dialect, rng):
    for row in planted_rows:
        rows.insert(rng.randint(0, len(rows)), row)
    files = serialize_table(rows, dialect)
    try:
        actual = load_rows(files, numbers=["paid"])
    except AmbiguousRowError:
        actual = load_rows(files, numbers=["paid"], totals="keep")
    assert actual == [[str(key), code, paid and float(paid)] for key, code, paid in rows]


def test_repeated_header_with_special_casing_is_skipped():
    assert load_rows({"a.csv": "İL,ΠΟΣΟΣ\nx,1\n" * 2}) == [["x", "1"]] * 2
