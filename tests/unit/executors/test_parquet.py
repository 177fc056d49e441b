"""The executors' own reading of a table's files."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tallyvec.executors import parquet
from tallyvec.model.arrow import find_indices


@pytest.mark.parametrize("seed", range(8))
def test_each_row_gets_its_own_stored_values(tmp_path, monkeypatch, seed):
    """Any subset of the rows of two files, across row groups and batches, in any order."""
    monkeypatch.setattr(parquet, "BATCH_VALUES", 40)
    rng = np.random.default_rng(seed)
    stored = {}
    for file in ("a", "b"):
        rows = [{"x.y": [f"{file}{n}"] * (n % 4), "unread": n, "z": f"z{n % 3}"} for n in range(60)]
        pq.write_table(pa.Table.from_pylist(rows), tmp_path / file, row_group_size=int(rng.integers(5, 70)))
        stored |= {(file, n): (row["z"], row["x.y"]) for n, row in enumerate(rows)}
    locations = [list(stored)[index] for index in rng.permutation(120)[: rng.integers(1, 121)]]
    files, row_indices = zip(*locations, strict=True)
    input_batches = pa.table({"c0": range(len(locations)), "c1": files, "c2": row_indices}).to_batches(7)

    batches = parquet.attach_stored_columns(str(tmp_path), ["z", "x.y"], input_batches)
    actual = sorted(tuple(row.values()) for batch in batches for row in batch.to_pylist())
    assert actual == [(index, *stored[location]) for index, location in enumerate(locations)]


def test_dictionary_encoded_strings_have_the_indices_of_plain_ones():
    encoded = pa.array(["b", "unseen", None, "a", "b"]).dictionary_encode()
    assert find_indices(encoded, pa.array(["a", "b"])).tolist() == [1, 2, 2, 0, 1]
