"""Gives the job's tables the grants of `__collected`, from which they are computed."""

from collections.abc import Iterable

from pyspark.sql import SparkSession

Grants = list[list[str]]
"""Each grant as its `grant` and its `revoke` statement, in the platform's dialect, as dbt stored them in `__settings`.

The statements have the placeholders `__schema__` and `__table__`.
"""


def apply_grants(spark: SparkSession, grants: Grants, relations: Iterable[str]) -> None:
    """Apply `grants` to each of `relations`."""
    _run_statements(spark, [grant_statement for grant_statement, _ in grants], relations)


def revoke_grants(spark: SparkSession, grants: Grants, relations: Iterable[str]) -> None:
    """Revoke `grants` on each of `relations`."""
    _run_statements(spark, [revoke_statement for _, revoke_statement in grants], relations)


def _run_statements(spark: SparkSession, statements: list[str], relations: Iterable[str]) -> None:
    for relation in relations:
        schema, table = relation.split(".")
        for statement in statements:
            spark.sql(statement.replace("__schema__", schema).replace("__table__", table))
