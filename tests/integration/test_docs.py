"""The docs' examples, on a small stand-in for the demo's data."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics.pairwise import cosine_similarity

from support.cli import run_cli
from support.manual import read_code_blocks
from support.paths import REPO
from support.processes import run_command
from tallyvec.project.project import Project
from tallyvec.project.scaffold.model_files import build_model_files
from tallyvec.project.sets import read_raw_configs


@pytest.fixture(scope="module")
def project(module_project):
    """Even households buy more of the high product numbers, and redeem a coupon in November."""
    project, random = module_project, np.random.default_rng(0)
    households = random.integers(100, size=3000)
    products = random.integers(40, size=3000) + 30 * (households % 2 == 0)
    purchases = pd.DataFrame({"household_id": households, "product_id": products, "sales_value": 1.5, "basket_id": 1})
    purchases["purchased_at"] = pd.Timestamp("2017-01-01") + pd.to_timedelta(random.integers(365, size=3000), "D")
    for size, name in enumerate(["store_id", "manufacturer_id", "department", "product_category", "product_type"], 1):
        purchases[name] = (products // size).astype(int if name.endswith("_id") else str)
    purchases = purchases.assign(week=purchases.purchased_at.dt.day_of_year // 7, coupon_disc=0.0)
    project.create_table("purchases", purchases.assign(redeemed=1 - households % 2))
    project.create_table(
        "coupon_redemptions",
        "select id * 2 as household_id, date '2017-11-05' as redemption_date, id % 3 as campaign_id from range(50)",
    )
    project.create_table("products", "select id as product_id, concat('type ', id) as product_type from range(70)")
    project.create_table(
        "demographics", "select id as household_id, '65+' as age, '35K' as income, 0 as kids_count from range(30)"
    )

    sets = read_raw_configs(Project(REPO)) | yaml.safe_load(read_code_blocks("models.md", "yaml")[0])
    sets |= yaml.safe_load(read_code_blocks("inputs.md", "yaml")[0])
    project.declare_sets()
    tables = [{"name": name} for name in ("purchases", "products", "coupon_redemptions", "demographics")]
    files = build_model_files("households", sets["households"]) | {
        **{
            f"{name}__{table}.sql": f"{{{{ tallyvec.{table}('{name}') }}}}"
            for name, more in {"redeemers": [], "shoppers": ["audit"]}.items()
            for table in ("collected", "levels", "settings", *more)
        },
        "sources.yml": yaml.safe_dump(
            {"sources": [{"name": "complete_journey", "schema": project.schema, "tables": tables}]}
        ),
        "stg_purchases.sql": "select * from {{ source('complete_journey', 'purchases') }}",
        "training_rows.sql": read_code_blocks("models.md", "jinja")[0],
        "own_model.sql": read_code_blocks("analysts.md", "jinja")[0],
    }
    for name, content in files.items():
        (project.root / "models" / name).write_text(content)
    definition = {"name": "consumer", "profile": "tallyvec", "vars": {"tallyvec_feature_sets": sets}}
    (project.root / "dbt_project.yml").write_text(yaml.safe_dump(definition, sort_keys=False))
    project.compiled = {result.node.name: result.node.compiled_code for result in project.run_dbt("run")}
    for name in sets:
        project.run_job(name)
    return project


def test_every_analysts_query_finds_rows(project):
    for query in [
        *read_code_blocks("analysts.md", "sql"),
        *read_code_blocks("inputs.md", "sql"),
        "select * from own_model where label_entropy > 0",
    ]:
        assert project.run_sql(query), query


def test_the_ten_most_alike_are_scikit_learns(project):
    scores = np.stack(project.read_frame("households__embeddings").sort_values("household_id").pca)
    similarities = cosine_similarity(scores)[1]
    actual = project.run_sql(next(query for query in read_code_blocks("analysts.md", "sql") if "similarity" in query))
    assert actual == [(other, pytest.approx(similarities[other])) for other in np.argsort(-similarities)[1:11]]


def test_the_worked_example_gives_the_tables_that_it_shows(project, cluster_environment, tmp_path):
    (tmp_path / "claims.csv").write_text(read_code_blocks("example.md", "csv")[0])
    for line in read_code_blocks("example.md", "sh")[0].replace("\\\n", "").splitlines():
        run_cli(*line.removeprefix("tallyvec ").split(), cwd=tmp_path, **cluster_environment)
    steps = re.findall(r"```sql\n([^`]*)```\n\n.*\n.*\n((?:\|.*\n)+)", (REPO / "docs/example.md").read_text())
    assert len(steps) == len(read_code_blocks("example.md", "sql"))
    for query, table in steps:
        shown = [[cell.strip() for cell in row.strip("|").split("|")] for row in table.splitlines()]
        assert [list(map(str, row)) for row in project.run_sql(query)] == shown
    assert project.read_vectors(name="members", key=["member_id"]).tolist() == [[2, 1, 0], [0, 1, 1], [1, 0, 0]]


def test_the_recipe_page_shows_the_demos_sql_and_files(project):
    compiled = project.compiled["households__collected"] + project.compiled["households__entity_labels"]
    for block in read_code_blocks("recipe.md", "sql"):
        assert block.rstrip() in compiled.replace(project.schema, "tallyvec")
    for link in re.findall(r"]\((\.\./.*?)\)", (REPO / "docs/recipe.md").read_text()):
        assert (REPO / "docs" / link).exists()


def test_the_python_examples_run(project):
    code = "\n".join(read_code_blocks("models.md", "python")).replace('"tallyvec"', repr(project.schema))
    printed = run_command("python", "-c", code, cwd=project.root).stdout
    assert "100 rows in a Spark DataFrame" in printed
    assert len(re.findall(r"^\|[0-3] +\|\d+ +\|\d+ +\|", printed, re.MULTILINE)) == 12
    assert float(re.search(r"held-out AUC ([\d.]+)", printed)[1]) > 0.9
