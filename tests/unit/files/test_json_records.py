"""JSON files."""

import json

import pandas as pd
import pytest

from support.data_files import (
    load_rows,
    load_source,
)
from tallyvec.errors import TallyvecError


def test_json_keeps_ids_codes_and_nested_names():
    records = [
        {"id": 9007199254740993, "code": ["2026-1-5", 3.0], "level": 3, "at": "2026-01-02T03:04:05+02:00"},
        {"id": 1.0, "code": [], "level": 3.0, "mixed": "3.0", "about": {"UUID": "a", "TIME": "2026-01-02"}},
        {"id": 2, "level": float("nan"), "mixed": 3.0, "paid": 2.5},
    ]
    assert load_source({"a.jsonl": "\n\n".join(map(json.dumps, records))}).table.to_pydict() == {
        "id": [9007199254740993, 1, 2],
        "code": [["2026-1-5", "3"], [], None],
        "level": [3, 3, None],
        "at": ["2026-01-02T03:04:05+02:00", None, None],
        "mixed": [None, "3.0", "3"],
        "about": [None, {"UUID": "a", "TIME": "2026-01-02"}, None],
        "paid": [None, None, 2.5],
    }


def test_long_integers_in_arrays_stay_distinct():
    ids = [10**19 + 1, 10**19 + 2, 10**20 + 1, 10**20 + 2]
    content = "\n".join(json.dumps({"ids": [key, 1], "nested": [[key]]}) for key in ids)
    assert load_rows({"a.jsonl": content}) == [[[str(key), "1"], [[str(key)]]] for key in ids]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_table_nested_in_one_object_raises(orient, indent):
    content = pd.DataFrame({"id": [1, 2], "item": ["tea", "jam"]}).to_json(orient=orient, indent=indent)
    with pytest.raises(TallyvecError, match=r"a\.json is a single JSON object.*orient='records'"):
        load_rows({"a.json": content})


@pytest.mark.parametrize("content", ['{"id": 1, "c": ["a"]}', '[{"id": 1, "c": ["a"]}]'])
def test_single_record_loads(content):
    assert load_rows({"a.json": content}) == [[1, ["a"]]]
