"""Deletes the tables that a switch has superseded. Call these functions under the lock, after the switch.

The replaced table stays, so that a running query can finish. A table that is newer than the published one stays, since
a concurrent run may be writing it. Nothing is deleted unless the replaced view's metadata was read.
"""

from collections.abc import Collection
from functools import cache

from pyspark.sql import SparkSession

from tallyvec.warehouse import store, views


def delete_superseded_versions(
    spark: SparkSession, prefix: str, published: str, replaced: views.ViewMetadata | None
) -> None:
    """Drop the versions of `prefix` that are older than the table `published`, and delete orphan directories.

    `replaced` is the view's metadata from before the switch, or None if it had none.
    """
    if replaced:
        versions = store.select_versions(store.list_tables(spark, prefix), prefix)
        store.drop_parquet_tables(spark, store.select_superseded(versions, published, keep=[replaced.get("data")]))
    store.delete_orphan_directories(spark, f"{prefix}__")


def delete_abandoned_dbt_tables(spark: SparkSession, dbt_views: Collection[str]) -> None:
    """Drop the tables that failed or killed builds of `dbt_views` left before the last successful build.

    dbt holds no lock, so it drops only what is older than the replaced table. A build that started before the published
    one refuses to switch, so by now the versions in between are unreachable too.
    """
    list_store = cache(lambda store_schema: store.list_tables(spark, f"{store_schema}."))
    for metadata in views.read_views_metadata(spark, *dbt_views).values():
        published = store.parse_versioned_name(metadata["data"]) if metadata.get("replaced") else None
        if published:
            versions = store.select_versions(list_store(published.prefix.schema), str(published.prefix))
            store.drop_tables(spark, store.select_superseded(versions, metadata["data"], keep=[metadata["replaced"]]))
