"""A loaded model is thread-safe, and names what is wrong with its arguments."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pytest

from support.edge_case_rows import generate_edge_case_rows
from support.edge_case_sets import CONFIGS
from support.unfitted import resolve_test_config
from tallyvec.aggregation import aggregate_events
from tallyvec.errors import TallyvecError
from tallyvec.local.loaded_model import LoadedModel
from tallyvec.local.training_data import fit_aggregated_events

AS_OF = "2026-01-16"
TABLE = generate_edge_case_rows(5)
KEYLESS_ROWS = TABLE.drop_columns(["Id", "part", "y"]).to_pylist()


@pytest.fixture(scope="module")
def model():
    config = resolve_test_config(CONFIGS["typed"])
    return LoadedModel(fit_aggregated_events(config, aggregate_events(config, TABLE)))


def test_threads_share_a_model(model):
    requests = [KEYLESS_ROWS[start : start + 9] for start in range(200)]
    with ThreadPoolExecutor(8) as pool:
        vectors = list(pool.map(lambda rows: model.transform_one(rows, as_of=AS_OF), requests))
    np.testing.assert_array_equal(vectors, [model.transform_one(rows, as_of=AS_OF) for rows in requests])
    assert len({tuple(vector) for vector in vectors}) > 100


def test_no_rows_give_a_result_with_all_features(model):
    assert model.transform_one([], as_of=AS_OF).shape == model.transform_one(KEYLESS_ROWS, as_of=AS_OF).shape
    assert model.transform(TABLE[:0], as_of=AS_OF).features.shape == (0, len(model.names))


@pytest.mark.parametrize(
    ("rows", "as_of", "message"),
    [
        (KEYLESS_ROWS, None, "count from a cutoff. Give that as `as_of`"),
        (KEYLESS_ROWS, np.datetime64("NaT", "us"), "`as_of` must be a date or time"),
        (KEYLESS_ROWS, "16/1/2026", "`as_of` must be a date or time in ISO form"),
        ([{"at": None, "cod": "a"}], AS_OF, "names the column `code`.*Did you mean `cod`"),
        (TABLE.to_pylist(), AS_OF, "several entities, such as .* Use `transform`"),
        (KEYLESS_ROWS[0], AS_OF, "must be a pandas, Polars or Arrow frame, or a list of dicts"),
        ([KEYLESS_ROWS[0] | {"at": "2026-01-01", "paid": date(2026, 1, 1)}], AS_OF, "of type date, but needs a number"),
    ],
)
def test_invalid_arguments_are_named(model, rows, as_of, message):
    with pytest.raises(TallyvecError, match=message):
        model.transform_one(rows, as_of=as_of)
