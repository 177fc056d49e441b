"""Drives dbt and the job on inline rows."""

import itertools
import os
import re
import shutil
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest
import yaml
from pyspark.ml import PipelineModel

from support.cli import run_cli
from support.processes import run_command
from tallyvec import load_model, read_matrix
from tallyvec.errors import TallyvecError
from tallyvec.job.catalog import read_publication, save_model
from tallyvec.job.model_store import get_pipeline_uri
from tallyvec.job.read import read_config
from tallyvec.job.vectorize import vectorize
from tallyvec.local.loaded_model import LoadedModel
from tallyvec.model.model import Model
from tallyvec.model.serialization import StoredModel
from tallyvec.project.load import load_files
from tallyvec.project.project import Project
from tallyvec.project.scaffold.model_files import build_model_files
from tallyvec.project.sets import JOB_INPUTS, read_raw_configs

_schema_numbers = itertools.count()


def to_dense(vectors):
    return np.array([vector.toArray() for vector in vectors])


def write_project(root, schema, tables, sets, file_sources=(), staging=()):
    """Write a dbt project with the dbt `tables` of `sets` to `root`, whose sources are in `schema`.

    `file_sources` has the options of each file source, and `staging` the SQL of each staging model.
    """
    file_sources = dict(file_sources)
    staging = dict(staging)
    models = root / "models"
    shutil.rmtree(models, ignore_errors=True)
    models.mkdir()
    shutil.rmtree(root / "macros", ignore_errors=True)
    sources = set(file_sources)
    for name, query in staging.items():
        (models / f"{name}.sql").write_text(query)

    def with_source(config):
        table = config.get("from", "rows")
        if table in staging:
            return config
        sources.add(table)
        return config | {"from": {"source": "raw", "table": table}}

    declared = {}
    for name, config in sets.items():
        declared[name] = {"entity": ["id"]} | config
        if "inputs" in config:
            declared[name]["inputs"] = {input_name: with_source(rows) for input_name, rows in config["inputs"].items()}
        if "inputs" not in config or "from" in config:
            declared[name] = with_source(declared[name])
        if "spine" in config:
            declared[name]["spine"] = with_source(config["spine"])
        if tables == "all":
            files = build_model_files(name, declared[name])
        else:
            files = {f"{name}__{table}.sql": f"{{{{ tallyvec.{table}('{name}') }}}}" for table in tables}
        for file, content in files.items():
            (models / file).write_text(content)
    source_tables = [
        {"name": name, "config": {"meta": {"tallyvec": file_sources[name]}}} if name in file_sources else {"name": name}
        for name in sorted(sources)
    ]
    raw = {"name": "raw", "schema": schema, "tables": source_tables}
    (models / "sources.yml").write_text(yaml.safe_dump({"sources": [raw]}))
    definition = {"name": "consumer", "profile": "tallyvec", "vars": {"tallyvec_feature_sets": declared}}
    (root / "dbt_project.yml").write_text(yaml.safe_dump(definition, sort_keys=False))


class SparkProject:
    """A dbt project in `root`, with a new schema on the engine of `connection`."""

    def __init__(self, root, connection):
        self.root = root
        self.connection = connection
        self.spark = connection.spark
        self.schema = f"test{os.getpid()}_{next(_schema_numbers)}"
        self.spark.sql(f"create schema {self.schema}")
        self.file_sources = {}
        self.staging = {}

    def add_file_source(self, name, contents, **keys):
        """Declare the source `name` with the options `keys`, backed by the files in `contents`. `build` loads it."""
        directory = self.root / "data" / self.schema / name
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        for file, content in contents.items():
            (directory / file).write_bytes(content.encode() if isinstance(content, str) else content)
        self.file_sources[name] = {"path": str(directory.relative_to(self.root))} | keys

    def create_table(self, name, rows, columns=None, partitions=1):
        """Create the source table `name` from `rows`: tuples with the DDL `columns`, a pandas frame, or a query."""
        frame = self.spark.sql(rows) if isinstance(rows, str) else self.spark.createDataFrame(rows, columns)
        frame.repartition(partitions).write.mode("overwrite").saveAsTable(f"{self.schema}.{name}")

    def declare_sets(self, tables=JOB_INPUTS, **sets):
        """Make `sets` the project's only sets. A set's `from` names a source table, which is `rows` by default."""
        os.environ["TALLYVEC_SCHEMA"] = self.schema
        write_project(self.root, self.schema, tables, sets, self.file_sources, self.staging)

    def run_dbt(self, *arguments, variables=None):
        return Project(self.root, variables=variables).run_dbt(*arguments)

    def build(self, tables=JOB_INPUTS, **sets):
        self.declare_sets(tables, **sets)
        self.load_files()
        self.run_dbt("build")

    def load_files(self):
        if self.file_sources:
            load_files(Project(self.root), self.spark)

    def get_build_errors(self, tables=("collected",), **sets):
        """Build the `tables` of `sets`, and return the error message of each set that fails."""
        try:
            self.build(tables, **sets)
        except TallyvecError as error:
            assert "org.apache" not in str(error)
            return dict(re.findall(r"^\w+: feature set `(\w+)`: (.*)", str(error), re.MULTILINE)) or {"": str(error)}
        return {}

    def run_job(self, name="s"):
        return vectorize(self.spark, self.schema, name, self.root)

    def run(self, tables=JOB_INPUTS, **sets):
        self.build(tables, **sets)
        return [self.run_job(name) for name in sets][-1]

    def load_saved_model(self, name="s"):
        """Save the model of the set `name` to a file, and load it as a service would."""
        path = self.root / f"{self.schema}_{name}.tvec"
        save_model(self.spark, self.schema, name, None, path)
        return load_model(path)

    def assert_scoring_gives_table(self, frames, name="s", **options):
        """Assert that the saved model of the set `name` makes of `frames` what dbt and the job made.

        `options` is `as_of` or `spine`. Returns the model and its result.
        """
        model = self.load_saved_model(name)
        stored = read_matrix(self.spark, self.schema, name)
        scored = model.transform(frames, **options)
        assert (scored.names, list(scored.entities)) == (stored.names, list(stored.entities))
        config = read_config(self.spark, self.schema, name)
        key = [*config.key, "label"] if config.label_rule == "split" else config.key
        scored_rows = scored.entities.sort_values(key, key=lambda column: column.astype(str))
        stored_rows = stored.entities.sort_values(key, key=lambda column: column.astype(str))
        np.testing.assert_allclose(
            scored.features[scored_rows.index].toarray(), stored.features[stored_rows.index].toarray(), atol=1e-9
        )
        for column in stored_rows:
            for actual, expected in zip(scored_rows[column], stored_rows[column], strict=True):
                is_number = isinstance(expected, float | np.ndarray)
                assert actual == (pytest.approx(expected, abs=1e-9, nan_ok=True) if is_number else expected), column
        return model, scored

    def get_scoring_error(self, name, rows, **options):
        """Return the error from scoring `rows`, which dbt rejected, so that the set `name` has no fitted model."""
        for set_name in read_raw_configs(Project(self.root)):
            for table in ("levels", "settings"):
                path = self.root / f"models/{set_name}__{table}.sql"
                if not path.exists():
                    path.write_text(f"{{{{ tallyvec.{table}('{set_name}') }}}}")
        config = Project(self.root).configs[name]
        empty_counts = pa.table({"level": pa.array([], pa.string()), "events": pa.array([], pa.int64())})
        levels = {column.name: empty_counts for column in config.level_columns}
        with pytest.raises(TallyvecError) as error:
            LoadedModel(StoredModel(Model([]), config, levels, 0)).transform(rows, **options)
        return str(error.value)

    def read_arrow(self, table):
        return self.spark.table(f"{self.schema}.{table}").toArrow()

    def run_cli(self, *arguments, check=True, **environment):
        """Run `tallyvec` in this process. With `environment`, which a process may read at its start, in a new one."""
        if environment:
            return run_command("tallyvec", *arguments, cwd=self.root, check=check, **environment)
        return run_cli(*arguments, cwd=self.root, check=check, TALLYVEC_SCHEMA=self.schema)

    def run_sql(self, query):
        """Run `query` over Thrift, as an analyst would, and return its rows."""
        with closing(self.connection.open_thrift()) as thrift:
            cursor = thrift.cursor()
            cursor.execute(f"use {self.schema}")
            cursor.execute(query)
            return cursor.fetchall()

    def read_rows(self, table, *order):
        frame = self.spark.table(f"{self.schema}.{table}")
        return (frame.orderBy(*order) if order else frame).collect()

    def read_frame(self, table):
        return self.spark.table(f"{self.schema}.{table}").toPandas()

    def read_vectors(self, column="features", name="s", key=("id",)):
        return to_dense(row[column] for row in self.read_rows(f"{name}__vectors", *key))

    def read_positions(self, name="s"):
        return [(row.column_name, row.level) for row in self.read_rows(f"{name}__features", "position")]

    def read_audit(self, name="s"):
        return {
            (row.metric, row.column_name) if row.column_name else row.metric: row.value
            for row in self.read_rows(f"{name}__audit")
        }

    def assert_pipeline_gives_table(self, name="s", key=("id",)):
        """Assert that the stored Spark ML pipeline of the set `name` gives the job's vectors, and return it."""
        pipeline = PipelineModel.load(
            get_pipeline_uri(self.spark, read_publication(self.spark, self.schema, name)["model"])
        )
        assert all(type(stage).__module__ == "pyspark.ml.feature" for stage in pipeline.stages)
        pipeline_rows = pipeline.transform(self.spark.table(f"{self.schema}.{name}__collected")).orderBy(*key).collect()
        job_rows = self.read_rows(f"{name}__vectors", *key)
        vectors = [column for column, value in job_rows[0].asDict().items() if hasattr(value, "toArray")]
        assert "features" in vectors
        for column in vectors:
            expected = to_dense(row[column] for row in pipeline_rows)
            np.testing.assert_allclose(
                to_dense(row[column] for row in job_rows), expected, rtol=1e-9, atol=1e-9, err_msg=column
            )
        return pipeline
