"""Scoring without Spark reads values as the macros do. `test_properties.py` adds sets of every type_name."""

import random
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from support.edge_case_rows import generate_edge_case_rows
from support.edge_case_sets import CONFIGS, NULL_VALUES
from tallyvec.aggregation import number_parsing
from tallyvec.aggregation.frames import DictionaryColumn
from tallyvec.aggregation.key_hash import compute_key_hash
from tallyvec.aggregation.time_parsing import Period, get_period, parse_time
from tallyvec.aggregation.time_zones import load_zone
from tallyvec.aggregation.values import NullValueMatcher, ValueParseError
from tallyvec.spark_ml import pipeline

TIME_FORMATS = {
    "M/d/yyyy H:mm": "%-m/%-d/%Y %-H:%M",
    "dd.MM.yy": "%d.%m.%y",
    "yyyyMMddHHmmss": "%Y%m%d%H%M%S",
    "d MMM yyyy h:mm:ss a": "%-d %b %Y %-I:%M:%S %p",
    "MMMM d, yyyy[ 'at' HH:mm]": "%B %-d, %Y at %H:%M",
    "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX": "%Y-%m-%dT%H:%M:%S.%f-03:30",
    "dd/MMM/yyyy:HH:mm:ss Z": "%d/%b/%Y:%H:%M:%S +0100",
    "yyyy-MM-dd HH:mm VV": "%Y-%m-%d %H:%M Europe/Berlin",
    "yyyy-MM-dd kk:mm z": "%Y-%m-%d %H:%M UTC",
    "yyyy-DDD K a O": "%Y-%j 3 %p GMT+8",
    "yyyy-MM": "%Y-%m",
    "epoch_seconds": "%s.25",
    "epoch_millis": "%s123",
    "excel_days": "4%m%d.%H%M%S%f",
    "sas_days": "%y%j",
    "yyyy-MM-dd HH:mm:ss zzz": "%Y-%m-%d %H:%M:%S CEST",
    "yyyy-MM-dd HH:mm[ XXX]": "%Y-%m-%d %H:%M",
    "d/M/yyyy[ HHmm]": "%-d/%-m/%Y %H%M",
}
BYTES = [text.encode() for text in ("tea", "?", "é", "€", "\U0001f375", "\n", "\x00", "\x1b", "\x7f")]
BYTES += [bytes.fromhex(text) for text in ("c3", "80", "c0af", "e080", "eda080", "ed9fbf", "f4908080", "f48fbfbf")]
PLAIN_TIMES = [
    "%Y-%m-%d",
    "%Y-%-m-%-d %-H:%M:%S.%f",
    "%Y-%m-%dT%H:%MZ",
    "%Y-%m-%d %H:%M:%S +02:00",
    "%Y%m%d",
    "%Y/%-m/%-d",
]
PLAIN_TIMES += ["%-d.%-m.%Y %H:%M", "%d-%b-%Y", "%B %-d, %Y %-I:%M %p", "%Y-%m-%dT%H:%M:%S-0530", "%Y-%m-%d %H", "%s"]


def mutate_text(rng, text, characters):
    """Return `text` unchanged half of the time, and otherwise with a character deleted, inserted or replaced."""
    index = rng.randrange(len(text) + 1)
    if rng.random() < 0.5:
        return text
    return text[:index] + rng.choice(["", *characters]) + text[index + rng.randrange(2) :]


def generate_timestamps(rng, count):
    return [datetime(1965, 1, 1) + timedelta(days=rng.random() * 25_000) for _ in range(count)]


def generate_texts(rng, tokens, count, max_token_count=5):
    return ["".join(rng.choices(tokens, k=rng.randint(0, max_token_count))) for _ in range(count)]


def generate_typed_values(rng):
    floats = [rng.choice([1, -1]) * round(rng.random() * 10, rng.randrange(6)) for _ in range(300)]
    floats = [float(f"{number}e{rng.choice([0, 0, 3, 7, 9, 14, -3, -4, -11, -14, 30])}") for number in floats]
    floats += [0.0, -0.0, -999, 2.5, 1000, 1e15, 1e7, float("nan"), float("inf"), None]
    words = ["17850", "-999", "2.5", "0", "1", ".0", ",0", "00", " ", "\t", "\xa0", "?", "NA", "é", "a" * 31, "E5"]
    return {
        "double": pa.array(floats),
        "float": pa.array(
            [number for number in floats if number is None or not 1e7 < abs(number) < 1e35], pa.float32()
        ),
        "decimal(20,4)": pa.array(
            map(Decimal, ["2.5", "100", "-999", "0", "0.0001", "17850.10"]), pa.decimal128(20, 4)
        ),
        "bigint": pa.array([0, -999, 1000, 2**62, None]),
        "boolean": pa.array([True, False, None]),
        "binary": pa.array(
            [b"\x00\xfe", None, *(b"".join(rng.choices(BYTES, k=rng.randrange(4))) for _ in range(900))]
        ),
        "interval day to second": pa.array([timedelta(0), timedelta(seconds=-999), timedelta(3, 2, 1500), None]),
        "date": pa.array([date(9999, 12, 31), date(2026, 1, 2)]),
        "timestamp_ntz": pa.array(
            [datetime(9999, 12, 31), datetime(2026, 1, 2, 3, 4, 50, 1200), *generate_timestamps(rng, 5)]
        ),
        "string": pa.array([*generate_texts(rng, words, 1500, 3), "9999-12-31 00:00:00", None]),
    }


def assert_sql_matches_python(spark, values, functions_by_sql):
    """Assert that each SQL expression of the column `v` in `functions_by_sql` equals its function on `values`."""
    frame = spark.createDataFrame(pa.table({"n": np.arange(len(values)), "v": values}))
    rows = (
        frame.selectExpr("n", *(f"{sql} as c{index}" for index, sql in enumerate(functions_by_sql)))
        .orderBy("n")
        .collect()
    )
    column = DictionaryColumn("v", "test", values)
    differences = []
    for index, (sql, function) in enumerate(functions_by_sql.items(), 1):
        assert any(row[index] is not None for row in rows), sql
        for row, code in zip(rows, column.get_codes(slice(None)), strict=True):
            try:
                actual = function(column.values[code])
            except ValueParseError:
                actual = None
            if actual != row[index]:
                differences.append((column.values[code], actual, row[index], index))
    assert not differences, differences[:10]


def build_field(type_name, null_values):
    return {"sql": "v", "type": type_name, "item_type": type_name, "null_values": null_values, "is_array": False}


def test_levels_keys_and_folds_of_every_type(macros, spark):
    for type_name, values in generate_typed_values(random.Random(1)).items():
        functions_by_sql = {}
        for spellings in ([], NULL_VALUES):
            nulls = NullValueMatcher(spellings)
            functions_by_sql[macros("_cast_column_to_levels", build_field(type_name, spellings), {})] = nulls.to_level
            functions_by_sql[macros("_cast_to_key", build_field(type_name, spellings))] = nulls.to_key
        for as_written in (False, True) if not type_name.startswith("interval") else ():
            sql = f"if(v is null, null, {pipeline.build_key_hash_sql(['v', 'v'], as_written)})"
            functions_by_sql[sql] = lambda value, as_written=as_written: (
                None if value is None else compute_key_hash([value, value], as_written)
            )
        assert_sql_matches_python(spark, values, functions_by_sql)


def test_lists_in_text(macros, spark):
    rng = random.Random(2)
    tokens = [
        "a",
        "b c",
        ",",
        ", ",
        " ",
        "'",
        '"',
        "'x'",
        '"y,z"',
        "'it\\'s'",
        "\\",
        "\\n",
        "\\u00e9",
        "None",
        "?",
        "|",
        "-999",
    ]
    texts = generate_texts(rng, [*tokens, "[", "]"], 500) + [f"[{text}]" for text in generate_texts(rng, tokens, 1500)]
    texts += [
        f"[{text}]" for text in generate_texts(rng, ["a", ", ", "[", "]", "[b, 'c]']", "[[d], []]", "{", "}"], 500)
    ]
    texts += ["[" * depth + "a" + "]" * depth for depth in range(8)]
    nulls = NullValueMatcher(NULL_VALUES)
    functions_by_sql = {
        macros("_cast_column_to_levels", build_field("string", NULL_VALUES), {"split": separator}): (
            lambda value, separator=separator: nulls.to_levels(value, separator)
        )
        for separator in (",", "|", ", ")
    }
    assert_sql_matches_python(spark, pa.array(texts), functions_by_sql)


def test_numbers_in_text(macros, spark):
    rng = random.Random(3)
    nulls = NullValueMatcher(NULL_VALUES)
    tokens = [
        "1",
        "23",
        "456",
        "0",
        ",",
        ".",
        ",234",
        ".567",
        "-",
        "+",
        "(",
        ")",
        "$",
        "€",
        "kr",
        "R$",
        " ",
        "\xa0",
        "e3",
        "'",
    ]
    texts = generate_texts(rng, [*tokens, "\u2212", "\u0663", "NaN", "-999", "USD"], 6000)
    nullified_sql = macros("_nullify_missing_number", build_field("string", NULL_VALUES))
    functions_by_sql = {
        macros("_cast_to_number", nullified_sql, "string", decimal_separator): (
            lambda value, decimal_separator=decimal_separator: number_parsing.parse_number(
                number_parsing.nullify_missing_number(nulls, value), decimal_separator
            )
        )
        for decimal_separator in (None, ".", ",", "unknown")
    }
    currency = macros("_extract_currency", nullified_sql, None)
    assert_sql_matches_python(
        spark,
        pa.array(texts),
        functions_by_sql | {currency: lambda value: number_parsing.find_currency(nulls.trim_and_nullify(value), None)},
    )


def test_times_in_text(macros, spark):
    rng = random.Random(4)
    for pattern, spellings in [
        (None, PLAIN_TIMES),
        *((pattern, [spelling]) for pattern, spelling in TIME_FORMATS.items()),
    ]:
        texts = [
            mutate_text(rng, rng.choice([str, str, str.lower])(timestamp.strftime(spelling)), "0139 :.-/")
            for spelling in spellings
            for timestamp in generate_timestamps(rng, 300)
        ]
        # Spark also reads a year such as -1990, which scoring rejects.
        zone_name = None if pattern is None else "America/New_York"
        time = macros("_cast_to_utc", "v", "string", pattern, zone_name)
        is_date = macros("_is_date_only", "v", "string", pattern)
        read_time = partial(parse_time, pattern=pattern, zone=load_zone(zone_name))

        def check_is_date(value, pattern=pattern):
            return None if parse_time(value, pattern) is None else get_period(value, pattern) != Period.INSTANT

        functions_by_sql = {
            f"if(year({time}) > 0, unix_micros(timestamp({time})), null)": read_time,
            f"if(year({time}) > 0, {is_date}, null)": check_is_date,
        }
        assert_sql_matches_python(spark, pa.array(texts), functions_by_sql)


@pytest.fixture(scope="module")
def project(module_project):
    rows = generate_edge_case_rows(5)
    module_project.create_table("awkward", rows)
    text = rows.drop_columns("items").to_pandas().to_csv(sep=";", index=False, decimal=",")
    module_project.add_file_source("awkward_file", {"a.csv": text}, decimal=",")
    module_project.run(**CONFIGS)
    return module_project


def test_edge_case_rows_from_a_table_and_from_a_file_whose_decimal_separator_the_model_keeps(project):
    for name, config in CONFIGS.items():
        rows = project.read_arrow(config["from"])
        model, scored = project.assert_scoring_gives_table(rows, name, as_of=date(2026, 1, 16))
        for frame in (pl.from_arrow(rows), rows.to_pandas(), rows.to_pylist()):
            assert abs(model.transform(frame, as_of="2026-01-16").features - scored.features).max() < 1e-12
