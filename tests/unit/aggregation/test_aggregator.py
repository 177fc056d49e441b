"""`aggregate_events` returns what a fit needs: columns, keys, labels and the source's types."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from support.unfitted import resolve_test_config
from tallyvec.aggregation import aggregate_events

EVENTS = pd.DataFrame(
    [
        ("b", "2026-01-01", "tea", 2.0, 1),
        ("a", "2026-01-05", "jam", 3.0, 0),
        ("b", "2026-01-09", "tea", 4.0, 1),
        ("b", "2026-01-09", None, None, 1),
        ("a", "2026-02-01", "tea", 8.0, 0),
    ],
    columns=["id", "t", "item", "paid", "y"],
)


def list_items(column):
    """Return the sorted pairs of row index and level in the `EncodedLevels` `column`."""
    return sorted(zip(column.row_indices.tolist(), [column.levels[code] for code in column.codes], strict=True))


def test_the_columns_have_their_names_in_collected_and_as_of_defaults_to_the_configured_one():
    config = resolve_test_config(
        {"time": "t", "as_of": "2026-01-10", "windows": ["7d"], "label": "y"}
        | {"categorical": {"item": {"value": "paid"}}, "sum": ["paid"], "numeric": ["sum_paid"]}
    )
    aggregated = aggregate_events(config, EVENTS)
    assert aggregated.row_count == 2
    assert aggregated.key_columns == {"id": ["b", "a"]}
    assert aggregated.collect_labels().to_pylist() == [1, 0]
    assert list_items(aggregated.columns["collected_item_7d"]) == [(0, "tea"), (1, "jam")]
    assert list_items(aggregated.columns["values_item_7d"]) == [(0, "tea"), (1, "jam")]
    assert aggregated.columns["values_item_7d"].values.tolist() == [4, 3]
    assert aggregated.columns["sum_paid_7d"].tolist() == [4, 3]
    assert aggregate_events(config, EVENTS, as_of="2026-02-02").columns["sum_paid_7d"].tolist() == [0, 8]


def test_the_rows_of_one_entity_in_a_spine_share_their_entity_index_and_key_hash():
    config = resolve_test_config({"time": "t", "numeric": ["events"], "spine": {"from": "spine"}})
    spine = pd.DataFrame({"id": ["a", "b", "a"], "cutoff": ["2026-01-06", "2026-01-06", "2026-03-01"]})
    for aggregated in (
        aggregate_events(config, EVENTS, spine=spine),
        aggregate_events(config, {"": EVENTS, "spine": spine}),
    ):
        assert aggregated.columns["events"].tolist() == [1, 1, 2]
        assert aggregated.entity_indices.tolist() == [0, 1, 0]
        assert pd.factorize(aggregated.compute_key_hashes())[0].tolist() == [0, 1, 0]
        assert aggregated.collect_labels() is None
        assert list(aggregated.build_passthrough_columns()) == ["id", "cutoff", "events"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("tea", None),
        (b"tea", "binary"),
        (True, "boolean"),
        (7, "bigint"),
        (2.5, "double"),
        (np.float32(2.5), "float"),
        (Decimal("2.50"), "decimal(38,18)"),
        (date(2026, 1, 2), "date"),
        (datetime(2026, 1, 2), "timestamp_ntz"),
        (datetime(2026, 1, 2, tzinfo=UTC), "timestamp"),
        (timedelta(hours=1), "interval day to second"),
        ([1, 2], "array<bigint>"),
    ],
)
def test_each_kind_of_frame_gives_the_same_column_type(value, expected):
    config = resolve_test_config({"categorical": ["Code"]})
    table = pa.table({"id": [1, 2], "code": [value, None]})
    for frame in (table, pl.from_arrow(table), [{"id": 1, "code": value}, {"id": 2, "code": None}]):
        assert aggregate_events(config, frame).infer_column_types() == {"": {"code": expected} if expected else {}}
