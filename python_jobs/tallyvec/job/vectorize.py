"""The job from end to end: read the dbt tables, fit or load a model, apply it, and publish the results."""

from collections.abc import Collection, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyspark.sql import SparkSession

from tallyvec.config.feature_set import FilePin
from tallyvec.executors.blocks import EncodedBlocks
from tallyvec.job import apply, pinning, preflight
from tallyvec.job.drift import compute_drift
from tallyvec.job.findings import Findings, collect_findings, describe_zero_rows
from tallyvec.job.fit import fit_tables
from tallyvec.job.metadata import ModelMetadata
from tallyvec.job.model_store import ModelStore, ModelVersion, read_model
from tallyvec.job.output_tables import RunOutput
from tallyvec.job.positions import write_positions
from tallyvec.job.publish import Publisher
from tallyvec.job.read import SetTables, read_tables
from tallyvec.job.summary import JobResult, ModelOrigin
from tallyvec.log import log
from tallyvec.model.model import IS_ZERO_COLUMN, Model
from tallyvec.model.serialization import StoredModel
from tallyvec.warehouse import store
from tallyvec.warehouse.cleanup import delete_abandoned_dbt_tables
from tallyvec.warehouse.lock import Lock
from tallyvec.warehouse.sql import validate_name


def vectorize(spark: SparkSession, schema: str, name: str, project_dir: str | Path = ".") -> JobResult:
    """Fit a model on the dbt tables of the set `name` in `schema`, or load its pinned one, and publish its vectors.

    The path of a pinned model file is relative to `project_dir`.
    """
    schema = validate_name(schema, "schema")
    name = validate_name(name, "feature set")
    with Lock(spark, schema, name) as lock:
        tables = read_tables(spark, schema, name)
        result = vectorize_locked(spark, schema, tables, Path(project_dir), lock)
        delete_abandoned_data(spark, schema, name, tables.config.tables.values())
        return result


def vectorize_locked(spark: SparkSession, schema: str, tables: SetTables, project_dir: Path, lock: Lock) -> JobResult:
    """Run the job on `tables`, the dbt tables of a set in `schema` whose `lock` the caller holds.

    The path of a pinned model file is relative to `project_dir`.
    """
    pin = tables.config.pin
    with ThreadPoolExecutor(3) as pool:
        job = _Job(spark, schema, tables, pool)
        if pin:
            prepared = job.load_pinned_model(project_dir)
            applied = job.apply_model(prepared)
        else:
            with job.fit_model() as prepared:
                applied = job.apply_model(prepared)
    job.publish(prepared, applied, lock)
    return JobResult(
        schema=schema,
        name=tables.config.name,
        entities=tables.entity_count,
        inputs=tables.input_counts,
        model=applied.model_metadata,
        origin=prepared.origin,
        findings=applied.findings,
        pinned_file=pin.file if isinstance(pin, FilePin) else None,
    )


def delete_abandoned_data(spark: SparkSession, schema: str, name: str, dbt_views: Collection[str]) -> None:
    """Delete what failed runs of the set `name` in `schema` left: versions of `dbt_views`, and orphan directories.

    Call it under the lock after a successful run, and not while dbt builds the set: a table's directory exists before
    the table does.
    """
    delete_abandoned_dbt_tables(spark, dbt_views)
    store.delete_orphan_directories(spark, store.get_table_prefix(schema, name))


@dataclass(frozen=True, kw_only=True)
class _PreparedModel:
    """A fitted or pinned model, and the set's rows as it reads them."""

    origin: ModelOrigin
    stored_model: StoredModel
    model: Model
    """What computes the vectors. After an unchanged refit it is the store's copy, whose last digits can differ."""
    metadata: ModelMetadata | None
    """None if the store does not have the model yet."""
    replaced_model: StoredModel | None
    """After a fit, the model that was published before, without its PCA."""
    tables: SetTables
    level_counts: dict[str, pa.Table]
    blocks: EncodedBlocks


@dataclass(frozen=True)
class _AppliedModel:
    """What a run has written but not yet published."""

    vectors_table: store.StoredTable
    model_metadata: ModelMetadata
    findings: Findings


class _Job:
    """The steps of one run on `tables` in `schema`. `pool` runs the queries that can overlap with the main one."""

    def __init__(self, spark: SparkSession, schema: str, tables: SetTables, pool: Executor) -> None:
        self._spark = spark
        self._schema = schema
        self._tables = tables
        self._pool = pool
        self._table_prefix = store.get_table_prefix(schema, tables.config.name)
        self._model_store = ModelStore(spark, schema, tables.config.name)
        # These two raise on a name conflict, which must not cost a fit.
        self._vectors_schema = apply.build_vectors_schema(tables)
        self._publisher = Publisher(spark, schema, tables.config)

    def load_pinned_model(self, project_dir: Path) -> _PreparedModel:
        """Load the pinned model, from the store or from a file under `project_dir`, and match the rows to it."""
        metadata, stored_model = pinning.load_pinned_model(self._spark, self._schema, self._tables.config, project_dir)
        tables, level_counts = pinning.match_to_pinned_model(self._tables, stored_model)
        return _PreparedModel(
            origin=ModelOrigin.PINNED,
            stored_model=stored_model,
            model=stored_model.model,
            metadata=metadata,
            replaced_model=None,
            tables=tables,
            level_counts=level_counts,
            blocks=apply.encode_collected(tables, stored_model.model.encoders),
        )

    @contextmanager
    def fit_model(self) -> Iterator[_PreparedModel]:
        """Fit a model, and look for its equivalent in the store. The encoded rows stay cached inside the block."""
        preflight.check_fit_where(self._tables.config, self._tables.collected)
        log.info(f"Fitting `{self._tables.config.name}` on {self._tables.entity_count:,} entities")
        previous_future = self._pool.submit(self._read_previous_model)
        with fit_tables(self._tables) as fit_result:
            previous = previous_future.result()
            equivalent = self._model_store.find_equivalent(fit_result.stored_model, previous)
            yield _PreparedModel(
                origin=ModelOrigin.UNCHANGED if equivalent else ModelOrigin.NEW,
                stored_model=fit_result.stored_model,
                model=equivalent.stored_model.model if equivalent else fit_result.stored_model.model,
                metadata=equivalent.metadata if equivalent else None,
                replaced_model=previous.stored_model if previous else None,
                tables=fit_result.tables,
                level_counts=fit_result.level_counts,
                blocks=fit_result.blocks,
            )

    def apply_model(self, prepared: _PreparedModel) -> _AppliedModel:
        """Write the vectors of `prepared`, and concurrently its model, if that is new, and collect the findings."""
        log.info("Writing the vectors")
        metadata_future = self._pool.submit(self._write_model_if_new, prepared)
        findings_future = self._pool.submit(
            collect_findings, prepared.tables, prepared.stored_model, prepared.level_counts
        )
        vectors_table = store.create_table(self._spark, f"{self._table_prefix}vectors", self._vectors_schema)
        with store.drop_on_error(self._spark, vectors_table):
            apply.write_vectors(prepared.model, prepared.blocks, vectors_table)
            zero_row_count = self._spark.table(vectors_table.name).where(IS_ZERO_COLUMN).count()
            model_metadata = metadata_future.result()
        zero_rows = describe_zero_rows(prepared.model, zero_row_count, prepared.tables.row_count)
        return _AppliedModel(vectors_table, model_metadata, findings_future.result() | zero_rows)

    def publish(self, prepared: _PreparedModel, applied: _AppliedModel, lock: Lock) -> None:
        """If `lock` is still held, commit the model of `prepared`, publish `applied`, and delete superseded tables."""
        # A new fit has no drift from itself, so the rows are also compared with the model that it replaces.
        replaced_model = prepared.replaced_model
        output = RunOutput(
            vectors_table=applied.vectors_table,
            model_metadata=applied.model_metadata,
            pca=prepared.stored_model.model.pca,
            drift=compute_drift(prepared.stored_model, prepared.level_counts),
            drift_since_last_fit=compute_drift(replaced_model, prepared.level_counts) if replaced_model else {},
            position_tables=write_positions(
                self._spark, f"{self._table_prefix}positions", applied.model_metadata, prepared.tables
            ),
        )
        lock.verify()
        if not prepared.metadata:
            self._model_store.commit(applied.model_metadata)
        self._publisher.switch(output)
        self._publisher.delete_superseded_tables(applied.vectors_table, self._model_store)

    def _read_previous_model(self) -> ModelVersion | None:
        """Return the published model without its PCA, or None before the set's first run."""
        if not self._publisher.previous:
            return None
        metadata = self._publisher.previous["model"]
        return ModelVersion(metadata, read_model(self._spark, metadata, with_pca=False))

    def _write_model_if_new(self, prepared: _PreparedModel) -> ModelMetadata:
        if prepared.metadata:
            return prepared.metadata
        return self._model_store.write(self._model_store.read_next_version(), prepared.stored_model)
