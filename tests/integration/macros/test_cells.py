"""A cell means the same in a file, in a table and behind a staging model, and to every set."""

import json
import random
from collections import Counter
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest

from support.dialects import CHOICES, CODES, serialize_table
from tallyvec.errors import TallyvecError, parse_dbt_failures
from tallyvec.project.load import locate_invalid_values
from tallyvec.project.project import Project

AMOUNTS = {
    "$2.39": 2.39,
    "(12.50)": -12.5,
    "-$1,000.25": -1000.25,
    "$ -3": -3,
    "+ $1,100.00": 1100,
    "- $ 7": -7,
    "1,234,567": 1234567,
    "1,23,456.5": 123456.5,
    "1\u00a0234.5": 1234.5,
    "12.5-": -12.5,
    "12.-": 12,
    "\u22124": -4,
    " 1e-3 ": 0.001,
    "NaN": None,
    " ": None,
    "-999.00": None,
}
COMMAS = "id;paid;y\n1;1.234;1,5\n1;-1.000,00 €;1,5\n2;1.234;2,25\n"
LISTS = [
    "['a', 'b']",
    '["a,b", "it\'s", None]',
    "['a' 'b']",
    "[]",
    "[1, 2]",
    "a, b",
    "[x] y, [z]",
    "[Salsa, [Rice, Cheese]]",
]
BASE_CONFIG = {"categorical": ["c"]}


def build_passthrough_model(source, materialized="view", columns="*"):
    return f"{{{{ config(materialized='{materialized}') }}}} select {columns} from {{{{ source('raw', '{source}') }}}}"


@pytest.fixture(scope="module")
def project(module_project):
    project = module_project
    project.add_file_source("commas", {"a.csv": COMMAS}, decimal=",")
    project.add_file_source("unmarked", {"a.csv": COMMAS})
    project.add_file_source(
        "amounts", {"a.tsv": "id\tc\tpaid\n" + "".join(f"{n}\ta\t{text}\n" for n, text in enumerate(AMOUNTS))}
    )
    project.create_table(
        "amounts_table", [(n, "a", text) for n, text in enumerate(AMOUNTS)], "id int, c string, paid string"
    )
    project.create_table(
        "commas_table", [line.split(";") for line in COMMAS.split("\n")[1:-1]], "id string, paid string, y string"
    )
    keys = {
        "a.csv": "id,c,y,code,n\n1,a,01,250.1,9\n17851 ,a,02,250.10,-1\n",
        "b.csv": "id,c,y,code,n\n1.0,b,01,250.1,10\n",
    }
    project.add_file_source(
        "keys", keys | {"c.jsonl": json.dumps({"id": 17851.0, "c": "b", "y": "02", "code": None, "n": -1})}
    )
    spine = "".join(
        f"{key}.0,{day},{key * 1.5 if key else 'NA'}\n" for key in range(30) for day in ("3/1/2026", "12/1/2026")
    )
    project.add_file_source("spine", {"a.csv": f"id,cutoff,y\n{spine}"})
    project.create_table(
        "events", "select string(id) as id, string(id % 3) as c, date '2026-01-01' as t from range(30)"
    )
    project.create_table("doubles", [(1, -999.0, -999.0), (1, 2.5, 2.5)], "id int, c double, paid float")
    project.create_table(
        "collated", "select 1 as id, collate(c, 'UTF8_LCASE') as c from values ('a'), ('A') as levels(c)"
    )
    project.create_table("lists", list(enumerate(LISTS)), "id int, c string")
    times = [(1, "a", "12/30/99", 1433221332117, "1433221332.5"), (2, "a", "1/2/26", 0, "86400")]
    project.create_table("times", times, "id int, c string, short string, millis long, seconds string")
    project.staging = {
        "stg_view": build_passthrough_model("commas"),
        "stg_table": build_passthrough_model("commas", "table", "id, paid as paid, y"),
    }

    paid = {"categorical": ["paid"], "sum": ["paid"], "label": "y"}
    amounts = BASE_CONFIG | {"sum": ["paid"], "null_values": [-999]}
    sets = {name: paid | {"from": name} for name in ("commas", "unmarked", "stg_view", "stg_table")}
    sets |= {
        "commas_table": paid | {"from": "commas_table", "decimal": ","},
        "amounts": amounts | {"from": "amounts"},
        "amounts_table": amounts | {"from": "amounts_table"},
        "padded": BASE_CONFIG | {"from": "keys", "label": "y"},
        "codes": BASE_CONFIG | {"from": "keys", "label": "code"},
        "a": {"from": "keys", "attributes": {"c": {"rule": "max"}}, "sum": ["n"], "label": "n", "label_rule": "max"},
        "b": {"from": "keys", "categorical": ["n"], "null_values": ["-1"]},
        "doubles": BASE_CONFIG | {"from": "doubles", "sum": ["paid"], "null_values": [-999.0]},
        "collated": BASE_CONFIG | {"from": "collated", "count_distinct": ["c"]},
        "lists": {"from": "lists", "categorical": {"c": {"split": ","}}},
        "spined": BASE_CONFIG
        | {"from": "events", "time": "t", "time_format": "M/d/yyyy", "null_values": ["NA"]}
        | {"spine": {"from": "spine", "label": "y"}},
    }
    formats = {"short": "M/d/yy", "millis": "epoch_millis", "seconds": "epoch_seconds"}
    sets |= {
        name: BASE_CONFIG | {"from": "times", "time": name, "time_format": time_format}
        for name, time_format in formats.items()
    }
    project.declare_sets(["collected"], **sets)
    for name in formats:
        (project.root / f"models/{name}__collected.sql").write_text(f"{{{{ tallyvec.events('{name}') }}}}")
    project.load_files()
    project.run_dbt("run")
    return project


def read_column(project, name, column_name):
    return [row[column_name] for row in project.read_rows(f"{name}__collected", "id")]


@pytest.mark.parametrize("name", ["commas", "unmarked", "stg_view", "stg_table", "commas_table"])
def test_a_decimal_comma_means_the_same_on_every_route(project, name):
    assert read_column(project, name, "sum_paid") == [234, 1234]
    assert read_column(project, name, "collected_paid") == [["-1.000,00 €", "1.234"], ["1.234"]]
    assert read_column(project, name, "label") == [1.5, 2.25]


@pytest.mark.parametrize("name", ["amounts", "amounts_table"])
def test_amounts_as_people_write_them(project, name):
    assert {int(row.id): row.sum_paid for row in project.read_rows(f"{name}__collected")} == dict(
        enumerate(AMOUNTS.values())
    )


def test_keys_have_one_spelling_and_labels_keep_theirs(project):
    assert read_column(project, "padded", "id") == ["1", "17851"]
    assert read_column(project, "padded", "collected_c") == [["a", "b"]] * 2
    assert (read_column(project, "padded", "label"), read_column(project, "codes", "label")) == (
        ["01", "02"],
        ["250.1", "250.10"],
    )


def test_a_set_is_as_if_alone_on_its_file(project):
    assert (read_column(project, "a", "sum_n"), read_column(project, "a", "label")) == ([19, -2], [10, -1])
    assert read_column(project, "b", "collected_n") == [["10", "9"], ["NULL_VALUE"] * 2]


def test_a_listed_number_is_null_in_any_type(project):
    assert (read_column(project, "doubles", "collected_c"), read_column(project, "doubles", "sum_paid")) == (
        [["2.5", "NULL_VALUE"]],
        [2.5],
    )


def test_a_spine_from_a_file_has_keys_times_and_a_numeric_label(project):
    early = project.spark.table(f"{project.schema}.spined__collected").where("cutoff < '2026-06-01'").collect()
    assert {row.cutoff for row in early} == {datetime(2026, 3, 1)}
    assert {row.id: (row.label, row.events) for row in early} == {str(n): (n * 1.5 or None, 1) for n in range(30)}


def test_a_collation_merges_no_levels(project):
    assert (read_column(project, "collated", "collected_c"), read_column(project, "collated", "distinct_c")) == (
        [["A", "a"]],
        [2],
    )


def test_lists_as_python_writes_them(project):
    assert read_column(project, "lists", "collected_c") == [
        ["a", "b"],
        ["NULL_VALUE", "a,b", "it's"],
        ["a", "b"],
        [],
        ["1", "2"],
        ["a", "b"],
        ["[x] y", "[z]"],
        ["Cheese", "Rice", "Salsa"],
    ]


def test_short_years_and_counts_since_1970(project):
    assert read_column(project, "short", "short") == [datetime(1999, 12, 30), datetime(2026, 1, 2)]
    assert read_column(project, "millis", "millis") == [datetime(2015, 6, 2, 5, 2, 12, 117000), datetime(1970, 1, 1)]
    assert read_column(project, "seconds", "seconds") == [datetime(2015, 6, 2, 5, 2, 12, 500000), datetime(1970, 1, 2)]


def test_one_table_in_random_dialects_and_splits_always_gives_the_same_collected(project):
    rng = random.Random(0)
    rows = [(n % 5, rng.choice(CODES), Decimal(rng.randrange(-(10**7), 10**7)) / 100) for n in range(40)]
    project.file_sources, project.staging = {}, {}
    for seed in range(6):
        project.add_file_source(
            f"saved{seed}", serialize_table(rows, {key: rng.choice(values) for key, values in CHOICES.items()})
        )
    project.build(
        ["collected"],
        **{name: {"from": name, "categorical": ["code"], "sum": ["paid"]} for name in project.file_sources},
    )
    for name in project.file_sources:
        rows_by_entity = [[row for row in rows if row[0] == key] for key in range(5)]
        assert read_column(project, name, "id") == list("01234")
        codes = [Counter(code or "NULL_VALUE" for _, code, _ in entity_rows) for entity_rows in rows_by_entity]
        assert list(map(Counter, read_column(project, name, "collected_code"))) == codes
        assert read_column(project, name, "sum_paid") == pytest.approx(
            [float(sum(row[2] for row in entity_rows)) for entity_rows in rows_by_entity]
        )


def test_audit_counts_skipped_file_rows_after_an_incremental_load(project):
    first_file = "Sales\nid,c,paid\n1,a,5\n,,\n2,b,3\nTotal,,8\nExported by the till\n"
    project.file_sources = {}
    project.add_file_source("daily", {"a.csv": first_file, "b.csv": "id,c,paid\n3,deleted,1\n,,\n"})
    project.staging = {"stg_daily": build_passthrough_model("daily")}
    sets = {"direct": BASE_CONFIG | {"from": "daily"}, "staged": BASE_CONFIG | {"from": "stg_daily"}}
    project.declare_sets(["collected", "levels", "audit"], **sets)
    project.load_files()

    def get_inodes():
        paths = sorted(project.spark.table(f"{project.schema}.daily").inputFiles())
        return [Path(unquote(urlparse(path).path)).stat().st_ino for path in paths]

    first_inode = get_inodes()[0]
    directory = project.root / project.file_sources["daily"]["path"]
    (directory / "b.csv").unlink()
    (directory / "c.csv").write_text("id,c,paid\n4,c,1\n,,\n,,\n5,c,1\n")
    project.load_files()
    project.run_dbt("run")
    assert get_inodes()[0] == first_inode
    assert read_column(project, "direct", "id") == ["1", "2", "4", "5"]
    for name in sets:
        audit = {row.metric: row.value for row in project.read_rows(f"{name}__audit")}
        skipped = {
            metric.removeprefix("file_rows_skipped_"): value for metric, value in audit.items() if "file" in metric
        }
        assert skipped == {"title": 1, "empty": 3, "totals": 1, "footer": 1}


def test_an_ambiguous_value_stops_the_build_and_is_located_in_its_file(project):
    project.file_sources = {}
    project.add_file_source(
        "odd", {"a.csv": 'id,c,two,many,t,big\n1,a,$1,1.5,1433221332117,1.2E+11\n\n2,a,€2,"2,5",,1.2E+11\n'}
    )
    project.add_file_source("thousands", {"a.csv": "id;c;paid\n1;a;1.234\n"}, decimal=",")
    project.add_file_source("renamed", {"a.csv": "id,c\n1,a\n", "b.csv": "id,item\n2,b\n"})
    project.create_table("doubtful", [(1, "a", "1,037")], "id int, c string, paid string")
    project.staging = {
        "stg_renamed": build_passthrough_model("renamed"),
        "stg_trimmed": build_passthrough_model("thousands", "view", "id, c, trim(paid) paid"),
    }
    cases = {
        "two": ({"from": "odd", "sum": ["two"]}, "the column `two` holds amounts in $ and €"),
        "many": ({"from": "odd", "sum": ["many"]}, 'holds "2,5", but its decimal mark is "."'),
        "epoch": ({"from": "odd", "time": "t"}, "set time_format: epoch_millis"),
        "rounded": ({"from": "odd", "entity": ["big"]}, "an id that was rounded"),
        "lacking": ({"from": "stg_renamed"}, "renamed/b.csv lacks it"),
        "doubtful": ({"from": "doubtful", "sum": ["paid"]}, "could be for thousands or for decimals. Set `decimal`"),
        "trimmed": ({"from": "stg_trimmed", "sum": ["paid"]}, "could be for thousands or for decimals"),
    }
    errors = project.get_build_errors(**{name: BASE_CONFIG | config for name, (config, _) in cases.items()})
    for name, (_, message) in cases.items():
        assert message in errors.get(name, errors), name
    for name in ("two", "many", "epoch", "rounded", "doubtful"):
        scoring_error = project.get_scoring_error(name, project.read_arrow(cases[name][0]["from"]))
        assert scoring_error.removesuffix(".") in f"feature set `{name}`: {errors[name]}"
    with (
        pytest.raises(TallyvecError, match=r"That value is in .*odd/a\.csv, line 4\.$"),
        locate_invalid_values(Project(project.root), ["source.consumer.raw.odd"]),
    ):
        raise parse_dbt_failures({"many__collected": errors["many"]})
