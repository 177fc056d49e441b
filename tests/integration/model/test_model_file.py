"""The manual's steps from training a model to pinning its file in another project."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

import tallyvec
from support.cli import run_cli
from support.events import make_random_events
from support.manual import read_code_blocks
from tallyvec.job import pinning
from tallyvec.job.read import read_config


def test_the_manual_trains_in_one_project_and_pins_in_another(project, cluster_environment, tmp_path):
    names = {"id": "member_id", "item": "diagnosis", "shop": "provider"}
    old, new = (make_random_events(seed, 400, 20).rename(columns=names) for seed in (1, 2))
    old.to_csv(tmp_path / "claims.csv", index=False)
    claims = pa.concat_tables(map(pa.table, [old, new.assign(member_id=new.member_id + 20)]))
    claims.to_pandas().to_csv(tmp_path / "new_claims.csv", index=False)
    for line in "".join(read_code_blocks("model-files.md", "sh")).splitlines():
        stdout = run_cli(*shlex.split(line.removeprefix("tallyvec ")), cwd=tmp_path, **cluster_environment).stdout
        # The analysts' tables have tests of their own.
        for model in tmp_path.glob("*/models/*/*.*"):
            if not model.stem.endswith(("collected", "__levels", "settings", "sources")):
                model.unlink()
    model = tallyvec.load_model(tmp_path / "scoring/members.tvec")
    assert f"pinned from members.tvec (id {model.id})" in stdout
    trained, pinned = (
        {int(row.member_id): row.pca for row in project.read_rows(f"{name}__embeddings")}
        for name in ("members", "applicants")
    )
    np.testing.assert_allclose([pinned[member] for member in trained], list(trained.values()), atol=1e-12)

    config = read_config(project.spark, project.schema, "applicants")
    uri_config = replace(config, pin=replace(config.pin, file=(tmp_path / "scoring/members.tvec").as_uri()))
    assert pinning.load_pinned_model(project.spark, project.schema, uri_config, Path("elsewhere"))[0]["version"] == 1

    scored = model.transform(claims)
    assert len(scored.entities) == len(pinned) == 40
    for member, vector in zip(scored.entities.member_id, scored.entities.dense_features, strict=True):
        np.testing.assert_allclose(vector, pinned[int(member)], atol=1e-12)
