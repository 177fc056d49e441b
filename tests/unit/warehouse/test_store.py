"""Which tables a switch supersedes, and where the store goes, in the macros and in Python."""

from types import SimpleNamespace
from unittest import mock

import pytest

from tallyvec.warehouse import store, views
from tallyvec.warehouse.relations import Relation


def build_name(version, template="db__tallyvec.s__levels__{}"):
    return template.format(f"{version:020}")


@pytest.mark.parametrize(
    "name, parts",
    [
        ("db.rows", ["db", "rows"]),
        ("`DB`.`Rows`", ["db", "rows"]),
        ("other.db.`a.b``c`", ["other", "db", "a.b`c"]),
    ],
)
def test_a_name_is_split_into_its_parts(macros, name, parts):
    relation = Relation.parse(name)
    assert [*relation.namespace, relation.identifier] == macros("_split_relation_name", name) == parts
    assert Relation.parse(str(relation)) == relation


def test_metadata_with_a_quoted_table_is_read_without_the_quotes():
    view_text = views.build_view_query({"data": build_name(1, "`db__tallyvec`.`s__levels__{}`")}, "1")
    assert views.parse_view_metadata(f"Type: VIEW\nView Text: {view_text}\n")["data"] == build_name(1)


@pytest.mark.parametrize("template", ["db__tallyvec.s__levels__{}", "`DB__tallyvec`.`s__levels__{}`"])
@pytest.mark.parametrize(
    "replaced, published, expected", [(3, 5, [1, 2]), (5, 3, [1, 2]), (1, 2, []), (3, None, [1, 2, 3])]
)
def test_dbt_drops_only_what_is_older_than_both_tables(macros, template, replaced, published, expected):
    names = [build_name(replaced, template), published and build_name(published, template)]
    identifiers = {version: build_name(version, "s__levels__{}") for version in range(1, 7)}
    assert [version for version, name in identifiers.items() if macros("_is_superseded", name, *names)] == expected
    assert not macros("_is_superseded", build_name(0, "s__levels__old__{}"), *names)
    assert not macros("_is_superseded", "s__levels__lock", *names)


def test_a_lock_holder_keeps_the_replaced_table_and_newer_ones():
    names = [*map(build_name, range(1, 7)), build_name(0, "db__tallyvec.s__levels__old__{}"), "db__tallyvec.s__lock"]
    versions = store.select_versions(names, "`db__tallyvec`.`s__levels`")
    replaced = build_name(2, "`db__tallyvec`.`s__levels__{}`")
    assert store.select_superseded(versions, build_name(5), keep=[replaced]) == [*map(build_name, (1, 3, 4))]


@pytest.mark.parametrize(
    "schema, location, expected",
    [
        ("db", "file:/my warehouse/db.db", "file:/my warehouse/db__tallyvec.db"),
        ("db", "s3://bucket/marts/", "s3://bucket/marts__tallyvec"),
        ("db", "s3://bucket/", "s3://bucket/db__tallyvec.db"),
        ("db", "s3://bucket.db", "s3://bucket.db/db__tallyvec.db"),
        ("db", "dbfs:/", "dbfs:/db__tallyvec.db"),
        ("default", "hdfs://host:8020/warehouse", "hdfs://host:8020/warehouse/default__tallyvec.db"),
    ],
)
def test_the_store_is_on_the_file_system_of_its_schema(macros, schema, location, expected):
    assert store.derive_store_location(schema, location) == expected
    assert macros("_derive_store_location", schema, location) == expected


def test_drop_tables_lists_a_schema_once_and_purges_only_iceberg_tables():
    spark = mock.Mock()
    spark.sql.return_value.collect.return_value = [
        SimpleNamespace(tableName=build_name(version, "s__levels__{}"), information=information, isTemporary=False)
        for version, information in [(1, "Provider: parquet"), (2, "Provider: iceberg")]
    ]
    store.drop_tables(spark, [build_name(1), build_name(2)])
    assert [call.args[0] for call in spark.sql.call_args_list] == [
        "show table extended in db__tallyvec like 's__levels__*'",
        f"drop table if exists {build_name(1)}",
        f"drop table if exists {build_name(2)} purge",
    ]
