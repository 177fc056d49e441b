"""Regenerate the archives in tests/fixtures, by running released commits under the libraries that they locked.

    PYTHONPATH=tests .venv/bin/python -m support.make_release_fixtures 66c6d04 68a1b33 relocation

It needs uv, Java and the full git history. `support.releases` describes the archives' contents.
"""

import functools
import graphlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import tallyvec
from support.events import make_random_events
from support.interpreters import find_uv
from support.paths import REPO
from support.processes import find_free_port
from support.releases import AS_OF, ENCODERS, FIXTURES, RELEASE_SCHEMA, read_vector_frame
from tallyvec.engine.lifecycle import Engine
from tallyvec.project.sets import JOB_INPUTS

WORK_DIRECTORY = Path(tempfile.gettempdir(), "tallyvec-releases")
# The lock file of this commit also has every version that 66c6d04 locked.
LOCK_COMMIT = "68a1b33"
PYTHON_VERSION = "3.11"
GENERATED_FILES = ["target", "logs", "__pycache__", "*.log", "engine.json", "tmp", "artifacts"]


@functools.cache
def unpack_commit(commit):
    """Return a directory with the source of `commit`."""
    directory = WORK_DIRECTORY / "source" / commit
    directory.mkdir(parents=True, exist_ok=True)
    archive = subprocess.run(["git", "archive", commit], cwd=REPO, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", directory], input=archive.stdout, check=True)
    return directory


def install_libraries():
    uv = find_uv()
    environment = WORK_DIRECTORY / "venv"
    lock_file = unpack_commit(LOCK_COMMIT) / "requirements.lock"
    subprocess.run([uv, "venv", "--quiet", "--allow-existing", "--python", PYTHON_VERSION, environment], check=True)
    subprocess.run([uv, "pip", "sync", "--quiet", "--python", environment, lock_file], check=True)


def run_release(commit, root, *arguments):
    """Run the `tallyvec` command of `commit` in the project `root`."""
    environment = os.environ | {"PYTHONPATH": str(unpack_commit(commit) / "python_jobs")}
    command = [WORK_DIRECTORY / "venv/bin/python", "-m", "tallyvec", *arguments]
    subprocess.run(command, cwd=root, env=environment, check=True)


@contextmanager
def start_engine(commit, root):
    run_release(commit, root, "engine", "start")
    try:
        yield
    finally:
        # `tallyvec.connect` replaces an engine of 66c6d04 with one that this release cannot stop.
        Engine(root).stop()


def make_training_rows():
    rows = make_random_events(4, events=900)
    plans = np.array(list("aacaab"))[rows.id % 6]
    rows = rows.assign(**dict.fromkeys(ENCODERS["attributes"], plans), tag=[f"t{n % 17}" for n in range(len(rows))])
    rows = rows.assign(age=(20 + rows.id).where(rows.id % 9 > 0), outcome=rows.id % 3 // 2)
    # 66c6d04 kept these keys as 1.0, 2.0 and so on, and took their folds from that spelling.
    return rows.astype({"id": float})


def make_timed_rows():
    """Return frames by table name: dated events, an undated input and a spine."""
    rng = np.random.default_rng(5)
    visits = make_random_events(5, events=600, entities=40).drop(columns="outcome")
    visits["visited_at"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.integers(180 * 24, size=600), "h")
    visits["online"] = rng.choice(["True", "False"], 600)
    visits["code"] = rng.choice(["250", "250.0", "V10"], 600)

    ids = np.arange(40)
    members = pd.DataFrame({"id": ids, "plan": np.array(["basic", "plus", "family"])[ids % 3]})
    members["born_on"] = pd.Timestamp("1980-01-01") + pd.to_timedelta(ids * 100, "D")
    # Some of these dates are after the cutoffs.
    members["renews_on"] = pd.Timestamp("2026-02-01") + pd.to_timedelta(ids * 5, "D")

    spine = pd.DataFrame({"id": np.tile(ids, 2), "cutoff": np.repeat(["2026-04-01", "2026-05-01"], 40)})
    spine["churned"] = rng.integers(2, size=80)
    return {"visits": visits, "members": members, "spine": spine}


def get_timed_sets():
    def get_source(table):
        return {"from": {"source": "timed", "table": table}}

    visits = {"time": "visited_at", "categorical": ["item", "online", "code"], "sum": ["paid"]}
    members = {"attributes": ["plan"], "days_since": ["born_on", "renews_on"]}
    common = {
        "entity": ["id"],
        "inputs": {"visits": get_source("visits") | visits, "members": get_source("members") | members},
        "windows": ["30d", "all"],
        "recency": True,
        "numeric": [
            "sum_visits_paid",
            "days_since_last_visits",
            "days_since_members_born_on",
            "days_since_members_renews_on",
        ],
        "pca": {"components": 3},
    }
    spine = get_source("spine") | {"time": "cutoff", "label": "churned"}
    return {"timed": common | {"as_of": AS_OF}, "spined": common | {"spine": spine}}


def update_sets(root, **changes):
    """Merge `changes` into the sets of the project `root`, and give each new set the models that the job needs."""
    definition = yaml.safe_load((root / "dbt_project.yml").read_text())
    sets = definition["vars"]["tallyvec_feature_sets"]
    for name in changes.keys() - sets.keys():
        for table in JOB_INPUTS:
            (root / f"models/{name}__{table}.sql").write_text(f"{{{{ tallyvec.{table}('{name}') }}}}")
    for name, config in changes.items():
        sets[name] = sets.get(name, {}) | config
    (root / "dbt_project.yml").write_text(json.dumps(definition, indent=2))
    return sets


def add_timed_sets(root):
    tables = []
    for name, rows in make_timed_rows().items():
        rows.to_csv(root / f"{name}.csv", index=False)
        tables.append({"name": name, "config": {"meta": {"tallyvec": {"path": f"{name}.csv"}}}})
    source = {"name": "timed", "schema": "{{ target.schema }}", "tables": tables}
    (root / "models/timed.yml").write_text(yaml.safe_dump({"sources": [source]}))
    update_sets(root, **get_timed_sets())


def dump_warehouse(spark, output_directory):
    """Write catalog.json and each table's files to `output_directory`."""
    tables = {}
    views = {}
    for database in spark.catalog.listDatabases(f"{RELEASE_SCHEMA}*"):
        for row in spark.sql(f"show tables in {database.name}").collect():
            name = f"{database.name}.{row.tableName}"
            description = {line[0]: line[1] for line in spark.sql(f"describe table extended {name}").collect()}
            if description["Type"] == "VIEW":
                views[name] = description["View Text"]
            else:
                tables[name] = spark.table(name).schema.jsonValue()
                shutil.copytree(description["Location"].removeprefix("file:"), output_directory / "tables" / name)
    dependencies = {}
    for name, query in views.items():
        dependencies[name] = views.keys() & set(re.findall(r"(?:from|join)\s+(\w+\.\w+)", query.replace("`", "")))
    ordered_views = {name: views[name] for name in graphlib.TopologicalSorter(dependencies).static_order()}
    (output_directory / "catalog.json").write_text(json.dumps({"tables": tables, "views": ordered_views}, indent=2))


def build_release_fixture(commit, output_directory):
    root = output_directory / "project"
    root.mkdir()
    os.environ["TALLYVEC_SCHEMA"] = RELEASE_SCHEMA
    make_training_rows().to_csv(root / "events.csv", index=False)
    columns = ["--entity", "id", "--categorical", "item", "--label", "outcome"]
    run_release(commit, root, "init", ".", "--name", "training", "--data", "events.csv", *columns)
    training = update_sets(root, training=ENCODERS | {"fit_where": "double(id) < 50"})["training"]
    pin = {"from": training["from"], "entity": training["entity"], "model": {"set": "training", "version": 1}}
    update_sets(root, scoring=ENCODERS | pin)
    fitted_sets = ["training"]
    if commit != "66c6d04":
        add_timed_sets(root)
        fitted_sets += ["timed", "spined"]

    with start_engine(commit, root):
        run_release(commit, root, "run")
        if commit != "66c6d04":
            run_release(commit, root, "models", "timed", "--save", "timed.tvec")
            update_sets(root, timed={"model": {"file": "timed.tvec"}}, spined={"model": 1})
            run_release(commit, root, "run", "timed", "spined")
        with tallyvec.connect(root) as spark:
            dump_warehouse(spark, output_directory)
            for name in fitted_sets:
                read_vector_frame(spark, RELEASE_SCHEMA, name).to_parquet(output_directory / f"{name}.parquet")
        project_copy = shutil.copytree(root, output_directory / "unchanged", symlinks=True)
        # Model files and ids came with 68a1b33, which also makes them of the models of 66c6d04.
        for name in fitted_sets:
            run_release("68a1b33", root, "models", name, "--save", output_directory / f"{name}.tvec")
    shutil.rmtree(root)
    shutil.rmtree(project_copy / ".tallyvec")
    project_copy.rename(root)


def build_relocation_fixture(output_directory):
    root = output_directory / "original project"
    root.mkdir()
    os.environ["TALLYVEC_SCHEMA"] = "tallyvec"
    make_random_events(0, 200).to_csv(root / "events.csv", index=False)
    columns = ["--entity", "id", "--categorical", "item"]
    run_release("66c6d04", root, "init", ".", "--name", "s", "--data", "events.csv", *columns)
    for model in (root / "models/s").glob("*.*"):
        if not model.stem.endswith(("collected", "__levels", "settings", "sources")):
            model.unlink()
    (root / "models/s/s__collected.sql").write_text("{{ config(partition_by='events') }}{{ tallyvec.collected('s') }}")
    run_release("66c6d04", root, "run")


def filter_member(member):
    """Exclude logs and caches from an archive, and the name of the user who made it."""
    path = Path(member.name)
    if any(path.match(pattern) for pattern in GENERATED_FILES):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    os.environ["TALLYVEC_PORT"] = str(find_free_port())
    install_libraries()
    for name in sys.argv[1:]:
        output_directory = WORK_DIRECTORY / name
        shutil.rmtree(output_directory, ignore_errors=True)
        output_directory.mkdir()
        if name == "relocation":
            build_relocation_fixture(output_directory)
        else:
            build_release_fixture(name, output_directory)
        with tarfile.open(FIXTURES / f"{name}.tar.xz", "w:xz") as archive:
            archive.add(output_directory, ".", filter=filter_member)


if __name__ == "__main__":
    main()
