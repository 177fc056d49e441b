"""Parquet, Feather and ORC files."""

import datetime as dt
import gzip
import io
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

from support.data_files import (
    build_parquet,
    load_rows,
    load_source,
)
from tallyvec.errors import TallyvecError


def test_types_are_converted_for_spark():
    timestamp = pd.Timestamp("2026-01-02 03:04:05.678901")
    columns = {
        "wall": pa.array([timestamp], pa.timestamp("ns")),
        "zoned": pa.array([timestamp.tz_localize("Europe/Berlin")]),
        "empty": pa.nulls(1),
        "nested": pa.array(
            [{"UUID": [200], "TIME": dt.time(3)}], pa.struct({"UUID": pa.list_(pa.uint8()), "TIME": pa.time64("us")})
        ),
    }
    table = load_source({"a[1].parquet": build_parquet(**columns)}).table
    assert list(table.to_pylist()[0].values()) == [
        timestamp,
        timestamp.tz_localize("Europe/Berlin"),
        None,
        {"UUID": [200], "TIME": "03:00:00"},
    ]
    assert [table.schema.field(name).type for name in ("wall", "zoned")] == [
        pa.timestamp("us"),
        pa.timestamp("us", "UTC"),
    ]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_loads_as_its_seconds(unit):
    durations = pa.array([dt.timedelta(hours=25), dt.timedelta(seconds=-1), None], pa.duration(unit))
    table = load_source({"a.parquet": build_parquet(wait=durations)}).table
    assert table["wait"].to_pylist() == [90_000, -1, None]
    assert table["wait"].type == pa.decimal128(31, 6)


def write_gzipped_parquet(table, stream):
    stream.write(gzip.compress(build_parquet(**table.to_pydict())))


@pytest.mark.parametrize(
    "name, write_table",
    [
        ("a.feather", lambda table, stream: table.to_pandas().to_feather(stream)),
        ("a.orc", orc.write_table),
        ("a.parquet.gzip", lambda table, stream: pq.write_table(table, stream, compression="gzip")),
        ("a.parquet.gz", write_gzipped_parquet),
    ],
)
def test_formats_load_with_their_types(name, write_table):
    columns = {"id": [2**53 + 1, 2], "item": ["tea", None], "day": [dt.date(2026, 1, 2), None]}
    stream = io.BytesIO()
    write_table(pa.table(columns), stream)
    assert load_source({name: stream.getvalue()}).table.to_pydict() == columns


def test_binary_column_is_text_if_every_file_holds_text():
    files = {
        "a.parquet": build_parquet(item=[b"tea", "café".encode()], tags=[[b"red"], None], key=[b"ab", None]),
        "b.parquet": build_parquet(item=["jam"], tags=[["a"]], key=[b"\xff\x00"]),
    }
    assert load_rows(files) == [["tea", ["red"], b"ab"], ["café", None, None], ["jam", ["a"], b"\xff\x00"]]


def test_names_that_differ_only_in_case_cannot_be_used():
    result = load_source({"a.parquet": build_parquet(id=[1], code=["a"], CODE=["b"])})
    assert list(result.comments) == ["code"]
    assert "a.parquet has two columns of this name" in result.comments["code"]


def test_wide_decimals_keep_every_digit():
    texts = [str(2**53), str(2**53 + 1), "0", "100", "0.5"]
    ids = pa.array([*map(Decimal, texts), None], pa.decimal256(76, 38))
    assert load_source({"a.parquet": build_parquet(id=ids)}).table["id"].to_pylist() == [*texts, None]


def test_corrupt_page_names_the_file():
    content = build_parquet(id=list(range(1000)))
    with pytest.raises(TallyvecError, match=r"b\.parquet cannot be read as parquet"):
        load_rows({"a.parquet": content, "b.parquet": content[:4] + b"\xff" * 200 + content[204:]})
