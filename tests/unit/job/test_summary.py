"""The result of a job survives the build cache, and its summary has a fixed layout."""

import json

from tallyvec.job.summary import JobResult, ModelOrigin


def test_a_result_keeps_its_origin_and_summary_through_json():
    result = JobResult(
        schema="db",
        name="s",
        entities=1200,
        inputs={"": {"rows_read": 5000, "left_out": {"null_entity": 2, "after_cutoff": 0}}},
        model={"set": "s", "version": 3, "id": "abc", "positions": 7, "components": 0, "variance_kept": None},
        origin=ModelOrigin.PINNED,
        findings={"keys": [], "mostly null": [f"c{index}" for index in range(10)]},
        pinned_file="m.tvec",
    )
    restored = JobResult.from_json(json.loads(json.dumps(result.to_json())))
    assert restored == result
    assert restored.is_pinned
    assert restored.summary().splitlines()[:-1] == [
        "s",
        "  entities       1,200",
        "  positions      7",
        "  PCA            none",
        "  rows left out  2 (null_entity)",
        "  mostly null    c0",
        *(f"                 c{index}" for index in range(1, 8)),
        "                 and 2 more",
        "  model          version 3 of s, pinned from m.tvec (id abc)",
    ]
