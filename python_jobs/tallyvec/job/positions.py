"""The tables behind `__features` and `__loadings`: a model's positions, and the names of their levels."""

from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession

from tallyvec.job.metadata import ModelMetadata, PublicationMetadata
from tallyvec.job.model_store import build_positions_query
from tallyvec.job.read import SetTables
from tallyvec.warehouse import store


class PositionTables(NamedTuple):
    """The stored tables that describe the positions of one run."""

    positions_table: str
    """The model's table, or a copy of its positions."""
    names_table: str | None
    """The `level_name` of each `position` that has one, if the set has `names`. They are not part of a model."""

    def build_query(self) -> str:
        """Return a query for the columns of `__features`, and the `weights` of each position."""
        positions_query = build_positions_query(self.positions_table)
        if not self.names_table:
            return positions_query
        return (
            "select positions.*, coalesce(level_name, level) as level_name "
            f"from ({positions_query}) as positions "
            f"left join {self.names_table} as level_names on positions.position = level_names.position"
        )


def write_positions(
    spark: SparkSession, prefix: str, model_metadata: ModelMetadata, tables: SetTables
) -> PositionTables:
    """Return the `PositionTables` of a run on `tables` with the model of `model_metadata`.

    Those that are not the model's own table are written as new versions of `prefix`.
    """
    model_table = model_metadata["data"]
    names_table = None
    if tables.names is not None:
        named_positions = spark.sql(build_positions_query(model_table)).join(tables.names, ["column_name", "level"])
        names_table = _write_version(spark, prefix, named_positions.select("position", "level_name"))
    # The table of another set's model also describes that set's rows, which this set's grantees must not read.
    if tables.config.grants and model_metadata["set"] != tables.config.name:
        copied_table = _write_version(spark, prefix, spark.sql(build_positions_query(model_table)))
        return PositionTables(copied_table, names_table)
    return PositionTables(model_table, names_table)


def get_published_positions(publication: PublicationMetadata) -> PositionTables:
    """Return the `PositionTables` that `publication` reads."""
    if "positions" in publication:
        return PositionTables(*publication["positions"])
    return PositionTables(publication["model"]["data"], None)


def read_named_positions(spark: SparkSession, publication: PublicationMetadata) -> DataFrame:
    """Return the rows of `__features` in `publication`, with the `weights` of each position."""
    return spark.sql(get_published_positions(publication).build_query())


def _write_version(spark: SparkSession, prefix: str, rows: DataFrame) -> str:
    table = store.create_table(spark, prefix, rows.schema)
    rows.write.insertInto(table.name)
    return table.name
