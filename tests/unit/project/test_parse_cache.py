"""The cached parse is dropped when any file that dbt reads changes."""

import shutil

import pytest

from support.paths import REPO
from tallyvec.errors import TallyvecError
from tallyvec.project.project import Project

DEFINITION = """
name: cached
profile: tallyvec
seed-paths: ["{{ env_var('NO_SUCH_VARIABLE', 'data') }}"]
"""
CONFLICTING_SOURCE = """
sources:
  - name: raw
    schema: "{{ target.schema }}"
    tables: [{name: rows, identifier: "`STG`", config: {meta: {tallyvec: {path: a.csv}}}}]
"""


def test_the_cache_follows_the_files_that_dbt_reads(tmp_path):
    files = {"dbt_project.yml": DEFINITION, "data/EVENTS.CSV": "id\n1\n", "models/stg.SQL": "select 1 as id"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    shutil.copy(REPO / "profiles.yml", tmp_path)
    nodes = Project(tmp_path).nodes
    assert {node.name for node in nodes.values()} == {"EVENTS", "stg"}
    assert Project(tmp_path).get_cached_nodes() == nodes

    (tmp_path / "macros").mkdir()
    for name in ("macros/new.SQL", "models/new.sql.j2", ".dbtignore"):
        (tmp_path / name).touch()
        assert Project(tmp_path).get_cached_nodes() is None
        (tmp_path / name).unlink()
        assert Project(tmp_path).get_cached_nodes() == nodes

    (tmp_path / "data/EVENTS.CSV").write_text("id\n2\n")
    assert Project(tmp_path).nodes["seed.cached.EVENTS"].definition_hash != nodes["seed.cached.EVENTS"].definition_hash

    (tmp_path / "models/sources.YML").write_text(CONFLICTING_SOURCE)
    with pytest.raises(TallyvecError, match=r"source `raw\.rows` .* and the model `stg`"):
        _ = Project(tmp_path).nodes
