"""tallyvec as a dbt package in someone's project, and as a wheel."""

import os
import shutil
import site
import subprocess
import sys
import textwrap

import pytest
import yaml

from support.cli import run_cli, run_dbt_cli
from support.paths import REPO
from support.processes import run_command
from tallyvec.engine.lifecycle import Engine
from tallyvec.project.project import Project
from tallyvec.project.scaffold.model_files import build_job_source

CONSUMER = """
# Our own project.
name: shop
profile: tallyvec
models:
  shop:
    visits:
      +schema: features
      +persist_docs: {relation: true, columns: true}
      visits__settings: {+alias: visit_settings}
      visits__collected: {+alias: per_visit, +partition_by: day}
vars:
  tallyvec_feature_sets:
    visits:  # over our own model
      from: stg_sales
      entity: [customer, day]
      categorical: [product]
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a git repository."""
    directory = tmp_path_factory.mktemp("source") / "tallyvec"
    file_names = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=REPO, text=True)
    for name in filter(lambda name: (REPO / name).exists(), file_names.splitlines()):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPO / name, directory / name)
    for git_arguments in (
        ["init", "-b", "main"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "test"],
    ):
        subprocess.run(["git", *git_arguments], cwd=directory, check=True, capture_output=True)
    return directory


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(textwrap.dedent(content))


def test_a_consumer_project(project, repository, cluster_environment, tmp_path):
    project.create_table(
        "sales",
        [(1, 1, "tea"), (1, 2, "jam"), (2, 1, "tea"), (3, 1, "egg"), (3, 1, "egg")],
        "customer int, day int, product string",
    )
    inputs = {
        f"models/visits/visits__{table}.sql": f"{{{{ tallyvec.{table}('visits') }}}}"
        for table in ("collected", "levels", "settings")
    }
    levels_properties = {
        "name": "visits__levels",
        "description": "It's ours",
        "columns": [{"name": "level", "description": "The level"}],
    }
    sources = [{"name": "raw", "schema": project.schema, "tables": [{"name": "sales"}]}, build_job_source("visits")]
    write_files(tmp_path, inputs | {
        "dbt_project.yml": CONSUMER,
        "profiles.yml": (REPO / "profiles/profiles.yml").read_text(),
        "models/sources.yml": yaml.safe_dump({"sources": sources, "models": [levels_properties]}),
        "models/stg_sales.sql": "select * from {{ source('raw', 'sales') }}",
    })  # fmt: skip

    options = {"cwd": tmp_path, **cluster_environment}
    for package in (
        {"local": str(repository)},
        {"git": repository.as_uri(), "revision": "main", "warn-unpinned": False},
    ):
        write_files(tmp_path, {"packages.yml": yaml.safe_dump({"packages": [package]})})
        run_dbt_cli("deps", **options)
        assert (tmp_path / "dbt_packages/tallyvec/macros/tables/collected.sql").exists()
        assert (tmp_path / "dbt_packages/tallyvec").is_symlink() == ("local" in package)

    columns = ["--entity", "CUSTOMER", "--categorical", "product"]
    run_cli("init", ".", "--name", "customers", "--table", f"{project.schema}.sales", *columns, **options)
    assert set(CONSUMER.splitlines()) < set((tmp_path / "dbt_project.yml").read_text().splitlines())
    assert not (tmp_path / "vendor").exists()
    build_output = run_command("dbt", "build", **options).stdout
    assert "WARN=0 ERROR=0 SKIP=0" in build_output
    assert "households" not in build_output
    assert "[WARNING]" not in build_output
    assert project.run_sql("select count(*) from customers__collected") == [(3,)]

    write_files(
        tmp_path,
        {
            "models/scored.sql": "{{ config(materialized='table') }}"
            "select * from {{ source('visits', 'visits__embeddings') }}"
        },
    )
    run_cli("run", "visits", **options)
    assert project.run_sql("select count(*), max(model_version) from scored") == [(4, 1)]
    assert project.run_sql(f"select count(*) from {project.schema}_features.visits__features") == [(3,)]
    assert ("level", "string", "The level") in project.run_sql(f"describe {project.schema}_features.visits__levels")

    assert "sesame" not in (tmp_path / "logs/dbt.log").read_text() + Engine(project.root).log_file.read_text()

    run_dbt_cli("docs", "generate", "--no-compile", **options)
    catalog = yaml.safe_load((tmp_path / "target/catalog.json").read_text())
    assert "pca" in catalog["sources"]["source.shop.visits.visits__embeddings"]["columns"]


@pytest.mark.parametrize("route", ["wheel", pytest.param("git", marks=pytest.mark.compat)])
def test_an_installed_copy_needs_no_checkout_and_no_network(project, repository, cluster_environment, tmp_path, route):
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    requirement = f"git+{repository.as_uri()}"
    if route == "wheel":
        subprocess.run([*pip, "wheel", *offline, "--wheel-dir", tmp_path, repository], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", *offline, "--target", tmp_path / "site", requirement], check=True)
    assert (tmp_path / "site/tallyvec/py.typed").exists()

    def run_installed(*arguments):
        # -S leaves out the .pth file that points at the checkout.
        path = os.pathsep.join([str(tmp_path / "site"), *site.getsitepackages()])
        return run_command(
            "python", "-S", "-m", "tallyvec", *arguments, cwd=tmp_path, PYTHONPATH=path, **cluster_environment
        )

    write_files(tmp_path, {"{{ a }}.csv": "id;code;paid\n1;00501;1,5\n1;501;2\n2;501;3\n;x;1\n"})
    columns = ["--entity", "id", "--categorical", "code", "--sum", "paid"]
    run_installed("init", "new", "--name", "s", "--data", "{{ a }}.csv", *columns)
    for model in (tmp_path / "new/models/s").glob("*.*"):
        if not model.stem.endswith(("collected", "__levels", "settings", "sources")):
            model.unlink()
    first_run = run_installed("run", "--project-dir", "new")
    assert "1 (null_entity)" in first_run.stdout
    assert "Loading" in first_run.stderr
    assert "Warning" not in first_run.stderr
    assert project.read_positions() == [("code", "501"), ("code", "00501")]
    assert [row.sum_paid for row in project.read_rows("s__vectors", "id")] == [3.5, 3]
    if route == "wheel":
        options = {"cwd": tmp_path, **cluster_environment}
        assert "Loading" not in run_cli("load", "--project-dir", "new", **options).stderr
        write_files(tmp_path, {"{{ a }}.csv": "id;code;paid\n1;a;1\n"})
        run_cli("load", "--project-dir", "new", **options)
        assert project.run_sql("select * from s_rows") == [("1", "a", "1")]


def test_the_demos_unit_tests(project, cluster_environment, tmp_path, monkeypatch):
    """dbt needs only the columns of a unit test's inputs. They have one row, since an empty source stops a build."""
    for name, value in cluster_environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("DBT_TARGET_PATH", str(tmp_path))
    monkeypatch.setenv("DBT_LOG_PATH", str(tmp_path))
    numbers = ", ".join(f"1L as {name}" for name in ("household_id", "basket_id", "store_id", "product_id", "week"))
    texts = ", ".join(f"'' as {name}" for name in ("department", "product_category", "product_type"))
    project.create_table(
        "transactions", f"select {numbers}, 1d as sales_value, 0d as coupon_disc, now() as transaction_timestamp"
    )
    project.create_table("products", f"select 1L as product_id, 1L as manufacturer_id, {texts}")
    project.create_table("coupon_redemptions", "select 1L as household_id")
    results = Project(REPO).run_dbt(
        "build", "--select", "+households__levels", "households__entity_labels", "--indirect-selection", "buildable"
    )
    assert [result.status for result in results if result.node.resource_type == "unit_test"] == ["pass"] * 4
