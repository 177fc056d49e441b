"""Switches all of the job's tables atomically.

One view in the store, `<set>__published`, is the union of them all. Its column `part` names the table that a row
belongs to, and a struct column, that table's slot, holds the row. Each public view selects its part and slot, and Spark
prunes the other parts before it reads anything. So one `alter view` publishes a run.

A view's columns are fixed, so a slot's name includes a hash of its columns. When a run changes them, `<set>__published`
also keeps the old slot, with the new rows in the old columns. The public view reads that until it is redefined.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, cast

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql.types import StructType

from tallyvec.config.feature_set import FeatureSetConfig
from tallyvec.errors import TallyvecError
from tallyvec.job.grants import apply_grants, revoke_grants
from tallyvec.job.metadata import PublicationMetadata
from tallyvec.job.model_store import ModelStore
from tallyvec.job.output_tables import RunOutput, build_output_queries
from tallyvec.job.positions import get_published_positions
from tallyvec.warehouse import store, views
from tallyvec.warehouse.sql import quote_identifier

OUTPUT_TABLES = ("vectors", "embeddings", "features", "components", "loadings", "drift")


def get_published_view(schema: str, name: str) -> str:
    """Return the name of the view that holds all results of the set `name` in `schema`."""
    return f"{store.get_table_prefix(schema, name)}published"


class _Slot(NamedTuple):
    """A struct column of `<set>__published`, which is `expression` in the rows of `part` and null in all others."""

    part: str
    expression: str


class Publisher:
    """Publishes one run of the set with `config` in `schema`.

    The constructor raises `TallyvecError` if the name of a public view is taken, so call it before the fit.
    """

    def __init__(self, spark: SparkSession, schema: str, config: FeatureSetConfig) -> None:
        self._spark = spark
        self._config = config
        self._table_prefix = store.get_table_prefix(schema, config.name)
        self._published_view = get_published_view(schema, config.name)
        self._part_by_view = {f"{schema}.{config.name}__{part}": part for part in OUTPUT_TABLES}
        # A dbt source may expect a table under another schema or name, so it is published there too.
        self._part_by_view |= {
            view.lower(): part for part, view in config.output_sources.items() if part in OUTPUT_TABLES
        }

        metadata_by_view = views.read_views_metadata(spark, self._published_view, *self._part_by_view)
        self.previous = cast(PublicationMetadata | None, metadata_by_view.pop(self._published_view, None))
        """The publication that this run replaces."""
        self._slot_by_existing_view: dict[str, str] = {}
        for view, metadata in metadata_by_view.items():
            if metadata.get("reads") != self._published_view:
                raise TallyvecError(
                    f"`{view}` shows the results of another set or target, and is untouched. Give its source a schema "
                    "that follows the target, or drop the view if it is no longer needed."
                )
            # In format 1 a part has one slot, whose name has no hash.
            self._slot_by_existing_view[view] = metadata.get("slot", f"_{self._part_by_view[view]}")

    def switch(self, output: RunOutput) -> None:
        """Make all public views show `output`."""
        queries = build_output_queries(self._config, output)
        sql_by_part = {part: query.to_sql(output.model_metadata["version"]) for part, query in queries.items()}
        slot_by_part = {part: f"_{part}_{query.hash_columns()}" for part, query in queries.items()}
        outdated_views = [
            view
            for view, part in self._part_by_view.items()
            if self._slot_by_existing_view.get(view) != slot_by_part[part]
        ]
        slots = {slot_name: _Slot(part, "struct(*)") for part, slot_name in slot_by_part.items()}
        slots |= self._build_old_slots(outdated_views, sql_by_part)
        metadata: PublicationMetadata = {
            "data": output.vectors_table.name,
            "model": output.model_metadata,
            "positions": output.position_tables,
            "grants": self._config.grants,
            "key": self._config.key,
            "has_label": self._config.has_label,
        }

        # The grants change first, since the switch exposes the new rows and discards the record of the old grants.
        self._revoke_removed_grants()
        apply_grants(self._spark, self._config.grants, _list_stored_tables(metadata))
        union = _build_union(sql_by_part, slots)
        views.switch_view(self._spark, self._published_view, metadata, union, exists=bool(self.previous))
        self._define_public_views(outdated_views, slot_by_part)
        apply_grants(self._spark, self._config.grants, [self._published_view, *self._part_by_view])

    def delete_superseded_tables(self, vectors_table: store.StoredTable, model_store: ModelStore) -> None:
        """Drop the job's tables that are older than `vectors_table`.

        The tables of the replaced run and the committed models of `model_store` stay. Call it under the lock, after
        `switch`. It drops nothing unless the replaced view's metadata was read.
        """
        if not self.previous:
            return
        names = store.list_tables(self._spark, self._table_prefix)
        candidates = store.select_versions(names, f"{self._table_prefix}vectors")
        candidates += store.select_versions(names, f"{self._table_prefix}positions")
        # In a listing that omits views, every model would look uncommitted.
        if self._published_view in names:
            candidates += model_store.find_uncommitted_tables(names)
        superseded = store.select_superseded(candidates, vectors_table.name, keep=_list_stored_tables(self.previous))
        store.drop_parquet_tables(self._spark, superseded)

    def _build_old_slots(self, outdated_views: list[str], sql_by_part: Mapping[str, str]) -> dict[str, _Slot]:
        """Return, by name, the slots that keep the existing `outdated_views` readable until they are redefined."""
        slots = {}
        for view in outdated_views:
            if view not in self._slot_by_existing_view:
                continue
            part = self._part_by_view[view]
            # A view that is already unreadable needs no slot.
            with suppress(AnalysisException):
                old_schema = self._spark.table(view).schema
                new_schema = self._spark.sql(sql_by_part[part]).schema
                slots[self._slot_by_existing_view[view]] = _Slot(part, _build_converted_struct(old_schema, new_schema))
        return slots

    def _define_public_views(self, outdated_views: list[str], slot_by_part: Mapping[str, str]) -> None:
        """Create or alter each of `outdated_views`, so that it reads its slot in `slot_by_part`."""
        new_views = [view for view in outdated_views if view not in self._slot_by_existing_view]
        for schema in {view.rpartition(".")[0] for view in new_views}:
            self._spark.sql(f"create schema if not exists {schema}")
        for view in outdated_views:
            part = self._part_by_view[view]
            metadata = {"reads": self._published_view, "slot": slot_by_part[part]}
            select = f"{slot_by_part[part]}.* from {self._published_view} where part = '{part}'"
            views.switch_view(self._spark, view, metadata, select, exists=view not in new_views)

    def _revoke_removed_grants(self) -> None:
        """Revoke, on all of the job's relations, the grants of the previous run that the configuration now lacks."""
        previous_grants = self.previous.get("grants", []) if self.previous else []
        removed_grants = [grant for grant in previous_grants if grant not in self._config.grants]
        if not removed_grants:
            return
        pattern = re.escape(self._table_prefix) + r"(vectors|positions|model_\d+)" + store.RUN_SUFFIX_PATTERN
        tables = [name for name in store.list_tables(self._spark, self._table_prefix) if re.fullmatch(pattern, name)]
        revoke_grants(self._spark, removed_grants, [self._published_view, *self._slot_by_existing_view, *tables])


def _list_stored_tables(publication: PublicationMetadata) -> list[str]:
    return [table for table in (publication["data"], *get_published_positions(publication)) if table]


def _build_union(sql_by_part: Mapping[str, str], slots: Mapping[str, _Slot]) -> str:
    """Return the query of `<set>__published` without its first keyword, as `switch_view` takes it."""
    branches = []
    for part, sql in sql_by_part.items():
        columns = [f"{slot.expression if slot.part == part else 'null'} as {name}" for name, slot in slots.items()]
        branches.append(f"'{part}' as part, {', '.join(columns)} from ({sql})")
    return "\nunion all select ".join(branches)


def _build_converted_struct(old_schema: StructType, new_schema: StructType) -> str:
    """Return SQL that converts a row of `new_schema` to a struct of `old_schema`. What cannot be converted is null."""
    new_types = {field.name: field.dataType for field in new_schema}
    expressions = []
    for field in old_schema:
        column = quote_identifier(field.name)
        old_type_name = field.dataType.simpleString()
        if new_types.get(field.name) == field.dataType:
            expressions.append(column)
        elif field.name in new_types and old_type_name != "vector":
            expressions.append(f"try_cast(string({column}) as {old_type_name}) as {column}")
        else:
            expressions.append(f"null as {column}")
    return f"struct({', '.join(expressions)})"
