"""The size limits of a gRPC message and of an executor's heap."""

import pickle
import uuid

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from tallyvec.executors import blocks


def test_a_block_that_is_too_large_for_a_message_is_split(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_MESSAGE_BYTES", 5000)
    keys = [str(uuid.UUID(int=index)) for index in range(101)]
    matrix = sparse.random_array((101, 40), density=0.3, rng=0)
    chunks = list(blocks._split_block((pa.record_batch({"key": keys}), [matrix.tocsr()])))
    chunk_sizes = [len(pickle.dumps(chunk)) for chunk in chunks]
    assert max(chunk_sizes) <= 6000 < sum(chunk_sizes)
    assert [key for batch, _ in chunks for key in batch["key"].to_pylist()] == keys
    np.testing.assert_array_equal(sparse.vstack([matrices[0] for _, matrices in chunks]).toarray(), matrix.toarray())


@pytest.mark.parametrize(
    ("setting", "expected_mib"),
    [
        ("${spark.executor.memory}", 1024),
        ("2g", 2048),
        ("600M", 600),
        ("1500", 1500),
        ("2097152k", 2048),
        ("8gb", 8192),
    ],
)
def test_the_heap_is_one_gigabyte_unless_it_is_set(macros, setting, expected_mib):
    values_per_mib = 4200
    assert macros("_compute_max_entity_values", setting) // values_per_mib == expected_mib
