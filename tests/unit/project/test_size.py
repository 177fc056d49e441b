"""Which projects get an engine with the options for a small job."""

import json

from tallyvec.project.project import Project
from tallyvec.project.scaffold.init import make_project
from tallyvec.project.size import MAX_SMALL_PROJECT_BYTES, is_small_project


def test_a_project_is_small_only_if_all_its_rows_come_from_small_files(tmp_path):
    make_project(tmp_path)
    (tmp_path / "models").mkdir()
    (tmp_path / "rows.csv").write_text("id\n1\n")
    tables = [{"name": "rows", "config": {"meta": {"tallyvec": {"path": "rows.csv"}}}}, {"name": "stored"}]
    (tmp_path / "models/sources.yml").write_text(json.dumps({"sources": [{"name": "raw", "tables": tables}]}))

    def is_small_when_reading(table):
        (tmp_path / "models/one.sql").write_text(f"select * from {table}")
        assert not is_small_project(Project(tmp_path)), "the cached nodes are stale"
        assert Project(tmp_path).nodes
        return is_small_project(Project(tmp_path))

    assert not is_small_when_reading("{{ source('raw', 'stored') }}")
    assert not is_small_when_reading("other.events")
    assert not is_small_when_reading("range(1e9)")
    assert is_small_when_reading("{{ source('raw', 'rows') }}")
    (tmp_path / "rows.csv").write_text("1\n" * MAX_SMALL_PROJECT_BYTES)
    assert not is_small_project(Project(tmp_path))
