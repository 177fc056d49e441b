"""Several files as one table."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.data_files import (
    build_parquet,
    build_workbook,
    load_directory,
    load_rows,
    load_source,
    write_files,
)
from tallyvec.errors import TallyvecError
from tallyvec.files import parts


def test_one_decimal_separator_applies_to_all_files():
    files = {"a.csv": "id;paid;code\n1;1.234,50;250.80\n", "b.csv": "id;paid;code\n2;1.234;1\n"}
    assert [row[1] for row in load_rows(files, numbers=["paid"])] == [1234.5, 1234]
    assert {name: comment.split()[-1] for name, comment in load_source(files).comments.items()} == {
        "id": "unknown",
        "paid": ",",
        "code": ".",
    }


def test_unusable_columns_get_a_comment():
    files = {"a.csv": "id,item,c,C\n1,tea,a,b\n", "b.csv": "id,product,c\n2,jam,a\n"}
    comments = load_source(files, optional=["Product"]).comments
    assert "b.csv lacks it" in comments["item"]
    assert "a.csv has two columns of this name" in comments["c"]
    assert "product" not in comments


@pytest.mark.parametrize("name, content", [("part.parquet", build_parquet(id=["1"])), ("part.csv", "id\n1\n")])
@pytest.mark.parametrize("path", ["data", "data/*/*/part.*"])
def test_partition_directories_become_columns(name, content, path):
    files = {f"store=007/city=K%C3%B6ln/{name}": content, f"store=8/city=__HIVE_DEFAULT_PARTITION__/{name}": content}
    assert load_source(files, path=path).table.to_pydict() == {
        "id": ["1", "1"],
        "store": ["007", "8"],
        "city": ["Köln", None],
    }


@pytest.mark.parametrize(
    "first, second, expected",
    [
        ([2**53 + 1, 2**53], [1.0, float("nan")], [2**53 + 1, 2**53, 1, None]),
        ([2**53 + 1], [1.5, 2.0], ["9007199254740993", "1.5", "2"]),
        ([1], [Decimal("2.50")], [1, 2.5]),
        (["a", "1"], [1.0, 2.5], ["a", "1", "1", "2.5"]),
        ([1, 2], pa.nulls(1, pa.string()), [1, 2, None]),
        (pa.array([1], pa.int8()), [2**40], [1, 2**40]),
        ([dt.date(2026, 1, 2)], [dt.datetime(2026, 1, 2, 3)], [dt.datetime(2026, 1, 2), dt.datetime(2026, 1, 2, 3)]),
        (["10.0", "20.0", None], ["10", "V1"], ["10", "20", None, "10", "V1"]),
        (["250", "250.0", "250.00"], ["250"], ["250", "250.0", "250.00", "250"]),
        (["250.0", "401.9"], ["250"], ["250.0", "401.9", "250"]),
    ],
)
def test_files_that_differ_in_type_or_spelling_give_one_column(first, second, expected):
    assert (
        load_source({"a.parquet": build_parquet(c=first), "b.parquet": build_parquet(c=second)}).table["c"].to_pylist()
        == expected
    )


@pytest.mark.parametrize("keys", [{}, {"row_number": "n", "numbers": ["paid"]}])
def test_incremental_load_equals_a_full_load(tmp_path, monkeypatch, keys):
    converted_names = []
    convert_file = parts._convert_file

    def record_conversion(database, file, *arguments):
        converted_names.append(file.path.name)
        return convert_file(database, file, *arguments)

    monkeypatch.setattr(parts, "_convert_file", record_conversion)
    steps = [
        ({"b.csv": "id|paid\n1|12\n|\n", "c.csv": "id|paid\nsecret|3\n"}, None),
        # The new file shifts the row numbers, and sets the decimal separator and the type of `paid`.
        ({"a.csv": "id|paid\n7|1.234,50\n8|2,5\n"}, None),
        ({"d.parquet": build_parquet(id=[9], paid=[1.5])}, "c.csv"),
        ({"b.csv": "id|paid\n2|13\n"}, "a.csv"),
    ]
    previous_cache = None
    for index, (new_files, deleted_name) in enumerate(steps):
        write_files(tmp_path / "data", new_files)
        if deleted_name:
            (tmp_path / "data" / deleted_name).unlink()
        incremental, full = tmp_path / f"incremental_{index}", tmp_path / f"full_{index}"
        incremental.mkdir()
        full.mkdir()
        converted_names.clear()
        actual = load_directory(tmp_path, incremental, previous_cache, **keys)
        # The first file names the header that the others expect, so b.csv is converted again when its role changes.
        assert converted_names == sorted({*new_files, "b.csv"} if index == 1 else new_files)
        assert actual == load_directory(tmp_path, full, **keys)
        previous_cache = incremental / "cache"
        cached_ids = [key for path in previous_cache.glob("*.parquet") for key in pq.read_table(path)["id"].to_pylist()]
        assert ("secret" in cached_ids) == (tmp_path / "data/c.csv").exists()


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_integers_grouped_with_points_need_the_decimal_key(delimiter):
    files = {"a.csv": "id,paid\n1,1.234\n2,987\n3,-12.500\n4,\n".replace(",", delimiter)}
    with pytest.raises(TallyvecError, match=r'line 2: .*"1\.234".*`decimal`'):
        load_rows(files, numbers=["paid"])
    assert load_source(files).comments == {"paid": "tallyvec: text from a file, with the decimal mark unknown"}
    assert [row[1] for row in load_rows(files, numbers=["paid"], decimal=",")] == [1234, 987, -12500, None]


@pytest.mark.parametrize(
    "values", [["1.234", "987", "0.125"], ["1.234", "987", "1234.567"], ["1.234", "987", "1000"], ["1.234", "12.500"]]
)
def test_numbers_with_three_decimals_load(values):
    files = {"a.csv": "id,paid\n" + "".join(f"1,{value}\n" for value in values)}
    assert [row[1] for row in load_rows(files, numbers=["paid"])] == list(map(float, values))
    assert "unknown" not in load_source(files).comments.get("paid", "")


def test_workbook_numbers_with_three_decimals_load():
    files = {"a.xlsx": build_workbook(Data=[["id", "paid"], [1, 1.234], [2, 987]])}
    assert load_rows(files, numbers=["paid"]) == [["1", 1.234], ["2", 987]]


def test_data_files_with_an_underscore_prefix_are_logged(caplog):
    with caplog.at_level("INFO", "tallyvec"):
        assert load_rows({"a.csv": "id\n1\n", "_b.csv.gz": "", "_old/c.csv": "", "_SUCCESS": ""}) == [["1"]]
    assert "starts with an underscore: data/_b.csv.gz, data/_old/c.csv." in caplog.text
