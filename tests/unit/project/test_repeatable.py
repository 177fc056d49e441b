"""Which SQL gives the same rows from the same parents."""

import sys

import pytest

from support.paths import REPO
from tallyvec.project import repeatable


@pytest.mark.parametrize(
    "sql",
    [
        "{{ config(materialized='view', meta={'a': {'b': 1}}) }} select * from {{ ref('a') }} -- from raw.b",
        "with a as (select 1), b as (select 1 from a, {{ ref('b') }} x) select * from b join a using (k)",
        "select extract(year from t), a is distinct from b, 'from b' from (select * from {{ ref('a') }}) order by 1, 2",
        "select * from {{ ref('a') }} lateral view posexplode(items) as place, item",
        "select user, uuid, current_plan, unix_timestamp(t, 'yyyy'), r'\\' from {{ ref('a', v=2) }} sort by a, b",
        "with `a` as (select 1) select `from`, b from a",
        "select * from values (1, 2), (3, 4) as t (a, b)",
        "select level, {{ tallyvec.entropy('events') }} as h from {{ ref('a') }} group by level",
        "-- a comment\n{{ tallyvec.collected('s') }}",
        "select /*+ broadcast(a) */ * from {{ ref('a') }} a, range(3), explode(array(1))",
        "with A as (select 1) select (select 1 from a) from a where exists (select 1 from a) union select 1 from a",
        "select 'now()', 'table' from {{ ref('a') }}",
    ],
)
def test_sql_that_reads_only_its_parents_is_repeatable(sql):
    assert repeatable.extract_repeatable_sql(sql) is not None


@pytest.mark.parametrize(
    "sql",
    [
        "select * from raw.b",
        "select * from {{ ref('a') }} a, b",
        "select * from {{ ref('a') }} a join (b) using (k)",
        "select * from {{ ref('a') }} a join {{ ref('c') }} c on a.k = c.k, b",
        "select * from ({{ ref('a') }} a, b)",
        "select * from {{ ref('a') }} where k in (select k from `b`)",
        "select * from {{ ref('a') }} where k in (from b select k)",
        "select * from {{ ref('a') }} union all table b",
        "with b as (select * from b) select * from b",
        "with raw as (select 1) select * from raw.b",
        "select * from parquet.`/data/b`",
        "select * from {{ ref('a') }} where t > current_date - 30",
        "select * from {{ ref('a') }} where t < date 'Today' and rand() < 2",
        "select NOW() from {{ ref('a') }}",
        "select * from {{ ref('a') }} where k = {{ var('k') }}",
        "{{ config(alias='x') }} {% if true %} select 1 {% endif %} {{ config(tags='y') }}",
        "select * from {{ ref(var('a')) }}",
        "select '${env:DAY}'",
        "select {{ tallyvec.entropy(var('x')) }}",
        "select * from {{ ref('a') }} a, lateral (select 1) b, raw.c",
        "select * from values (1), (2) as t (a), raw.c",
        "select * from {{ ref('a') }} a join {{ ref('b') }} b on a.where = b.group, raw.c",
        "select r'\\' as p, current_date() as d, 'x' as y",
        "select * from (with c as (select 1) select * from c) x join c on true",
        "with a as (select * from b), b as (select 1) select * from a",
        "select * from {{ ref('a') }} order by (select max(k) from b)",
        "select * from {{ ref('a') }} lateral view explode((select collect_list(k) from b)) as k",
        "select * from range((select count(*) from b))",
        "select * from (table b)",
        "select * from identifier('b')",
        "select * from read_files('/data')",
        "select * from {{ ref('a') }} tablesample (1 percent)",
        "select transform(a) using 'cat' as (b) from {{ ref('a') }}",
        "select unix_timestamp()",
        "select localtimestamp",
        "select `RAND`()",
        "select 1; select 2",
        "select 'unterminated",
        "select from where",
        pytest.param("select " + "(" * 2000 + "1" + ")" * 2000, id="deep nesting"),
    ],
)
def test_any_other_sql_is_not_repeatable(sql):
    assert repeatable.extract_repeatable_sql(sql) is None


def test_functions_are_named_as_written():
    sql = repeatable.extract_repeatable_sql("select SEQUENCE(1, 2), `mine`(a), lib.theirs(b), 'text(' from range(3)")
    assert repeatable.find_called_functions(sql) == ["mine", "range", "sequence", "theirs."]


def test_the_demos_staging_model_is_repeatable():
    assert repeatable.extract_repeatable_sql((REPO / "models/staging/stg_purchases.sql").read_text())


def test_a_model_of_one_macro_call_needs_no_parser(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    sql = repeatable.extract_repeatable_sql("{{ config(alias='x') }}\n{{ tallyvec.collected('s') }}\n")
    assert repeatable.find_called_functions(sql) == []
    assert sql == ""
