"""sqlfluff on what the macros produce. It needs an engine, because their SQL depends on the source's types."""

from support.paths import REPO
from support.processes import run_command


def test_the_compiled_sql_of_every_table_is_clean(project):
    row = "1 as id, 'a' as c, 1.5d as d, array('x') as list, '2' as paid, 0 as y, now() as t, '2026-01-01' as known"
    project.create_table("rows", f"select {row}")
    valued = {"columns": ["c", "list"], "value": "d", "aggregate": "mean", "half_life": "9d"}
    timed = {"categorical": {"c": {"split": ","}, "list": {}, "v": valued}, "time": "t", "windows": ["30d", "all"]}
    timed_input = {"time": "t", "attributes": ["c"]}
    project.declare_sets(
        "all",
        plain={"categorical": ["c", "d"], "sum": ["paid"], "count_distinct": ["c"], "label": "y", "null_values": ["?"]},
        timed=timed | {"known_at": "known", "recency": True, "attributes": {"d": {"rule": "last"}}},
        several={"inputs": dict.fromkeys("ab", timed_input), "population": "a", "as_of": "2026-01-01"},
        spined=timed
        | {"known_at": "known", "time_zone": "Europe/Berlin", "spine": {"from": "rows", "time": "t", "label": "y"}},
    )
    compiled = project.root / "compiled"
    compiled.mkdir(exist_ok=True)
    for result in project.run_dbt(
        "compile",
        "--select",
        "*plain*",
        "timed__collected",
        "spined__collected",
        "several__events",
        "several__audit",
        "spined__column_scores",
    ):
        (compiled / f"{result.node.name}.sql").write_text(result.node.compiled_code.strip() + "\n")
    assert len(list(compiled.iterdir())) >= 18
    run_command("sqlfluff", "lint", "--config", REPO / ".sqlfluff", "--templater", "raw", "--processes", 2, compiled)
