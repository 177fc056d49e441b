"""`tallyvec run` skips a step whose inputs are the same, and then gives what a fresh run gives."""

import random

import pytest

from support.events import make_random_events
from tallyvec.project.project import Project
from tallyvec.project.run import run_feature_sets

ROWS = "{{ source('raw', 'events') }}"
TABLES = ("collected", "levels", "settings", "level_labels")


class Pipeline:
    """A file behind a staging view, a set, and a model that reads its vectors."""

    def __init__(self, project):
        self.project = project
        self.seed = 0
        self.condition = "true"
        self.config = {"from": "staged", "categorical": {"item": {}}, "label": "outcome", "pca": {"components": 2}}
        self.config["attributes"] = {"paid": {"rule": "max"}}
        self.replace_rows()

    def replace_rows(self):
        self.seed += 1
        self.project.add_file_source("events", {"a.csv": make_random_events(self.seed, 200, 20).to_csv(index=False)})

    def run(self, caplog, **options):
        """Run the set, and return the names of the models that dbt built, with `job` if the job ran."""
        self.project.staging = {"staged": f"select * from {ROWS} where {self.condition}"}
        self.project.declare_sets(TABLES, s=self.config)
        (self.project.root / "models/reader.sql").write_text(
            "{{ config(materialized='table') }} select id, pca from {{ source('s', 's__embeddings') }}"
        )
        job_source = {"name": "s", "schema": self.project.schema, "tables": [{"name": "s__embeddings"}]}
        (self.project.root / "models/job.yml").write_text(str({"sources": [job_source]}))
        caplog.clear()
        with caplog.at_level("INFO", "tallyvec"):
            (self.result,) = run_feature_sets(Project(self.project.root), self.project.connection, [], **options)
        built = {line.split()[1].removeprefix("s__") for line in caplog.messages if line.startswith("Built ")}
        return built | ({"job"} if "Writing the vectors" in caplog.messages else set())

    def read_tables(self):
        queries = [
            f"select * from {table}" for table in ("s__collected", "s__levels", "s__level_labels", "s__settings")
        ]
        queries += ["select id, transform(pca, x -> round(x, 6) + 0) from reader"]
        return [sorted(map(repr, self.project.run_sql(query))) for query in queries]


@pytest.mark.parametrize("change_count", [3, pytest.param(7, marks=pytest.mark.faults)])
def test_each_change_reruns_its_descendants_and_equals_a_fresh_run(project, caplog, change_count):
    pipeline = Pipeline(project)
    all_steps = {"staged", *TABLES, "job", "reader"}
    from_collected = all_steps - {"staged"}
    from_settings = {"settings", "job", "reader"}
    assert pipeline.run(caplog) == all_steps
    assert pipeline.run(caplog) == set()
    assert "the vectors and all 4 dbt tables" in pipeline.result.summary()

    def run_plain_dbt():
        (project.root / "models/staged.sql").write_text(f"select * from {ROWS} limit 9")
        project.run_dbt("run", "--select", "staged")

    changes = [
        (
            lambda: pipeline.config.update(pca={"components": 3}, categorical={"item": {"weighting": "log"}}),
            from_settings,
        ),
        (lambda: pipeline.config.update(null_values=["i1"]), from_collected),
        (lambda: pipeline.config.update(numeric=pipeline.config.pop("attributes")), from_collected),
        (pipeline.replace_rows, all_steps),
        (run_plain_dbt, all_steps),
        (lambda: project.run_sql("drop view s__level_labels"), {"level_labels"}),
        (lambda: project.run_sql("drop view s__features"), {"job", "reader"}),
    ]
    for change, expected_steps in random.Random(10).sample(changes, change_count):
        change()
        assert pipeline.run(caplog) == expected_steps
    cached_tables = pipeline.read_tables()
    assert pipeline.run(caplog, full_refresh=True) == all_steps
    assert pipeline.read_tables() == cached_tables

    pipeline.condition = "current_date > date '2000-01-01'"
    assert [pipeline.run(caplog) for _ in range(2)] == [all_steps] * 2
