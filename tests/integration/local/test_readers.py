"""One table gives the same vectors, whichever file format trains a model and whichever reader feeds it."""

import csv
import io
from datetime import date, timedelta

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from tallyvec.errors import TallyvecError

ROW_COUNT = 60
ENTITY_COUNT = 6
FORMATS = ["csv", "parquet", "xlsx"]
TIMESTAMPS = pd.to_datetime(["2026-01-02 03:04:05", "2026-07-01 00:00:00"]).tz_localize("Europe/Berlin")
VALUES = {
    "member": pd.Series([True, False]),
    "whole": pd.Series([10, 20, None], dtype="float64"),
    "fraction": pd.Series([0.1, 2.5, 1e-5, None]),
    "single": pd.Series([1.1, 2.7], dtype="float32"),
    "day": pd.Series([date(2026, 1, 2), date(2026, 3, 4), None]),
    "zoned": pd.Series(TIMESTAMPS),
    "wait": pd.Series([timedelta(minutes=90), timedelta(hours=25, seconds=1), None]),
    "drink": pd.Series(["tea", "caf\u00e9", None]),
    "padded": pd.Series(["00501", "10001"]),
    "code": pd.Series(["00501", "501", "250.10", "250.1"]),
}


def build_raw_config(formats_by_input):
    """Return one set with an input for each file, which builds faster than a set for each."""
    inputs = {
        name: {"from": f"{file_format}_rows", "categorical": list(VALUES)}
        for name, file_format in formats_by_input.items()
    }
    return {"inputs": inputs, "pca": False}


def build_table():
    rng = np.random.default_rng(0)
    columns = {name: values.sample(ROW_COUNT, replace=True, random_state=rng) for name, values in VALUES.items()}
    table = pd.DataFrame({name: values.reset_index(drop=True) for name, values in columns.items()})
    return table.assign(id=np.arange(ROW_COUNT) % ENTITY_COUNT)


def write_parquet(table):
    stream = io.BytesIO()
    arrow_table = pa.table(table)
    drinks = arrow_table["drink"].cast(pa.binary())
    pq.write_table(arrow_table.drop_columns("drink").append_column("drink", drinks).replace_schema_metadata(), stream)
    return stream.getvalue()


def write_workbook(table):
    """A workbook has no zones, so its timestamps are in UTC."""
    book = openpyxl.Workbook()
    book.active.append(list(table))
    for row in table.assign(zoned=table.zoned.dt.tz_convert(None)).to_dict("records"):
        book.active.append([None if pd.isna(value) else value for value in row.values()])
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


TABLE = build_table()
FILES = {"csv": TABLE.to_csv(index=False).encode(), "parquet": write_parquet(TABLE), "xlsx": write_workbook(TABLE)}


def read_frames():
    """Return the table as each reader gives it. The codes, which no number can tell apart, are read as text."""
    arrow_options = pyarrow.csv.ConvertOptions(column_types={"code": pa.string()})
    frames = {
        "pandas csv": pd.read_csv(io.BytesIO(FILES["csv"]), dtype={"code": str}),
        "pandas parquet": pd.read_parquet(io.BytesIO(FILES["parquet"])),
        "pandas xlsx": pd.read_excel(io.BytesIO(FILES["xlsx"]), engine="openpyxl", dtype={"code": str}),
        "polars csv": pl.read_csv(FILES["csv"], schema_overrides={"code": pl.String}, try_parse_dates=True),
        "polars parquet": pl.read_parquet(FILES["parquet"]),
        "arrow csv": pyarrow.csv.read_csv(io.BytesIO(FILES["csv"]), convert_options=arrow_options),
        "arrow parquet": pq.read_table(io.BytesIO(FILES["parquet"])),
    }
    method_names = {"pandas": ("to_dict", "records"), "polars": ("to_dicts",), "arrow": ("to_pylist",)}
    for name, frame in list(frames.items()):
        method_name, *arguments = method_names[name.split()[0]]
        frames[f"{name} dicts"] = getattr(frame, method_name)(*arguments)
    return frames | {"text dicts": list(csv.DictReader(io.StringIO(FILES["csv"].decode())))}


@pytest.fixture(scope="module")
def project(module_project):
    for name, content in FILES.items():
        module_project.add_file_source(f"{name}_rows", {f"rows.{name}": content})
    module_project.create_table(
        "respelled",
        "select * from values (1, '10', 'True', 5), (1, '10.0', 'TRUE', 7), (1, '20.0', '', 1), "
        "(2, '10', 'true', 1), (2, '20', null, 2) as t(id, whole, member, paid)",
    )
    module_project.create_table("intervals", pa.table(TABLE[["id", "wait"]]))
    summed = {"sum": ["wait"], "numeric": {"sum_wait": {"standardize": False}}}
    duration_inputs = {"file": summed | {"from": "parquet_rows"}, "table": summed | {"from": "intervals"}}
    module_project.run(
        formats=build_raw_config({name: name for name in FORMATS}),
        durations={"inputs": duration_inputs, "pca": False},
        fitted={"from": "respelled", "categorical": ["whole", "member"], "fit_where": "id = 2", "pca": False},
    )
    return module_project


@pytest.fixture(scope="module")
def model(project):
    return project.load_saved_model("formats")


def score_input(model, input_name, frame):
    """Return the features of `frame` as the input `input_name`, with no rows for the other inputs."""
    return model.transform({name: [] for name in FORMATS} | {input_name: frame}).features.toarray()


@pytest.mark.parametrize("name", FORMATS)
def test_each_reader_gives_the_training_vectors(project, model, name):
    expected = project.read_vectors(name="formats")
    columns = np.array([column for column, _ in project.read_positions("formats")])
    for column in VALUES:
        counts = pd.crosstab(TABLE.id, pd.factorize(TABLE[column])[0]).to_numpy()
        assert sorted(expected[:, columns == f"{name}_{column}"].T.tolist()) == sorted(counts.T.tolist()), column
    is_of_input = np.char.startswith(columns, f"{name}_")
    for reader, frame in read_frames().items():
        is_different = (score_input(model, name, frame) != expected).any(axis=0)
        assert set(columns[is_different & is_of_input]) == set(), reader


@pytest.mark.parametrize("name", FORMATS)
def test_codes_that_a_reader_has_merged_are_rejected(model, name):
    with pytest.raises(TallyvecError, match=rf"column `{name}_code` is not text.*could be the model's level"):
        score_input(model, name, pd.read_csv(io.BytesIO(FILES["csv"])))


def test_a_pin_matches_levels_as_scoring_does(project):
    raw_config = build_raw_config({"csv": "parquet", "parquet": "xlsx", "xlsx": "xlsx"})
    project.run(pinned=raw_config | {"model": {"set": "formats", "version": 1}})
    np.testing.assert_array_equal(project.read_vectors(name="pinned"), project.read_vectors(name="formats"))


def test_rows_outside_the_fit_are_matched_as_scoring_does(project):
    levels = [("whole", "10"), ("whole", "20"), ("member", "NULL_VALUE"), ("member", "true")]
    assert project.read_positions("fitted") == levels
    assert project.read_vectors(name="fitted").tolist() == [[2, 1, 1, 2], [1, 1, 1, 1]]
    project.assert_scoring_gives_table(project.read_arrow("respelled"), "fitted")


def test_a_summed_duration_is_its_seconds(project):
    expected = [[seconds, seconds] for seconds in TABLE.groupby("id").wait.sum().dt.total_seconds()]
    assert project.read_vectors(name="durations").tolist() == expected
    duration_model = project.load_saved_model("durations")
    for frame in (TABLE, pl.from_pandas(TABLE), TABLE.to_dict("records")):
        assert duration_model.transform({"file": frame, "table": frame}).features.toarray().tolist() == expected
