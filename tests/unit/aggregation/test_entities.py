"""Keys match across inputs of different types, and a key that cannot match is an error."""

import re
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from support.unfitted import build_unfitted_model
from tallyvec.errors import TallyvecError

TWO_INPUTS = {
    "numeric": ["events"],
    "inputs": {"calls": {"from": "calls", "entity": ["caller"], "numeric": ["events"]}},
}
LEADING_ZEROS_MESSAGE = re.escape(
    'the column `caller` holds "007", a key with leading zeros, but another input has numbers for keys. Cast one of '
    "them in a staging model."
)


def build_frames(ids, callers, build_frame=list):
    return {"": build_frame([{"id": key} for key in ids]), "calls": build_frame([{"caller": key} for key in callers])}


@pytest.mark.parametrize("build_frame", [list, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
@pytest.mark.parametrize("number_type", [int, float, Decimal])
def test_a_zero_padded_key_is_rejected_where_another_input_has_numeric_keys(build_frame, number_type):
    frames = build_frames([number_type(7), number_type(123)], ["123", " 007"], build_frame)
    with pytest.raises(TallyvecError, match=LEADING_ZEROS_MESSAGE):
        build_unfitted_model(TWO_INPUTS).transform(frames)


@pytest.mark.parametrize(("event_key", "spine_key"), [("007", 7), (7, "007")])
def test_a_zero_padded_key_is_rejected_against_a_spine(event_key, spine_key):
    model = build_unfitted_model({"entity": ["caller"], "time": "t", "numeric": ["events"], "spine": {"from": "spine"}})
    rows = [{"caller": event_key, "t": "2026-01-01"}]
    spine_row = {"caller": spine_key, "cutoff": "2026-02-01"}
    with pytest.raises(TallyvecError, match=LEADING_ZEROS_MESSAGE):
        model.transform(rows, spine=[spine_row])
    with pytest.raises(TallyvecError, match=LEADING_ZEROS_MESSAGE):
        model.transform_one(rows, spine=spine_row)


@pytest.mark.parametrize(
    ("ids", "callers", "expected"),
    [
        (["7", "007"], ["007"], [[1, 0], [1, 1]]),
        ([0, 70], ["0", "70", "0A"], [[1, 1], [1, 1], [0, 1]]),
        ([7], ["7", "000"], [[1, 1]]),
    ],
    ids=["both are text", "no padded number", "listed in null_values"],
)
def test_other_keys_are_matched_as_text(ids, callers, expected):
    model = build_unfitted_model(TWO_INPUTS | {"null_values": ["000"]})
    assert model.transform(build_frames(ids, callers)).features.toarray().tolist() == expected
