"""A project's vars and target are found where dbt finds them."""

import os
import sys

import pytest
import yaml

from tallyvec.cli.main import main
from tallyvec.errors import TallyvecError
from tallyvec.project.project import Project
from tallyvec.project.scaffold.init import make_project
from tallyvec.project.sets import read_raw_configs

INIT_ARGUMENTS = ["init", ".", "--name", "s", "--data", "rows.csv", "--entity", "id", "--categorical", "item"]


@pytest.fixture
def root(tmp_path, monkeypatch):
    """An empty project as the working directory. The environment is restored, since `.env` files change it."""
    saved_environment = dict(os.environ)
    os.environ.pop("TALLYVEC_SCHEMA", None)
    make_project(tmp_path)
    (tmp_path / "rows.csv").write_text("id,item\n1,tea\n2,jam\n")
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    os.environ.clear()
    os.environ.update(saved_environment)


@pytest.mark.parametrize("vars_text", ["vars:\n  region: north  # kept\n", ""])
def test_init_adds_the_set_to_vars_yml(root, capsys, vars_text):
    (root / "vars.yml").write_text(vars_text)
    project_text = (root / "dbt_project.yml").read_text()
    main(INIT_ARGUMENTS)
    assert "Its configuration is in vars.yml" in capsys.readouterr().out
    assert (root / "dbt_project.yml").read_text() == project_text
    assert (root / "vars.yml").read_text().startswith(vars_text)
    assert read_raw_configs(Project(root))["s"]["categorical"] == ["item"]


def test_init_adds_the_set_to_dbt_project_yml_if_that_holds_the_vars(root):
    (root / "vars.yml").write_text("# not in use\n")
    with (root / "dbt_project.yml").open("a") as file:
        file.write("vars:\n  region: north\n")
    main(INIT_ARGUMENTS)
    assert list(yaml.safe_load((root / "dbt_project.yml").read_text())["vars"]) == ["region", "tallyvec_feature_sets"]


@pytest.mark.parametrize("working_directory", [".", "/"])
def test_a_dotenv_file_sets_the_target_unless_the_shell_does(root, monkeypatch, working_directory):
    (root / ".env").write_text("DBT_ENGINE_TARGET=cluster\nTALLYVEC_SCHEMA=from_dotenv\nTALLYVEC_PORT=1\n")
    monkeypatch.setenv("TALLYVEC_PORT", "2")
    monkeypatch.chdir(working_directory)
    target = Project(root).target
    assert (target.name, target.schema, target.port) == ("cluster", "from_dotenv", 2)


def test_the_target_is_read_without_dbt_and_a_command_that_needs_dbt_says_how_to_get_it(root, monkeypatch):
    monkeypatch.setitem(sys.modules, "dbt", None)
    assert Project(root).target.is_local
    with pytest.raises(TallyvecError, match=r"needs dbt.*Python 3.14 environment"):
        Project(root).run_dbt("parse")


@pytest.mark.parametrize(
    "output, target, message",
    [
        ({}, "absent", "has no target `absent`. Its targets: custom"),
        ({"type": "postgres"}, None, "is not of type spark"),
        ({"schema": "{{ env_var('NOT_SET') }}"}, None, "the environment variable NOT_SET is not set"),
        ({"schema": "{{ var('not_set') }}"}, None, "the var not_set is not set"),
        ({"port": "ten"}, None, "an integer as its `port`"),
    ],
)
def test_an_invalid_target_is_named(root, output, target, message):
    outputs = {"custom": {"type": "spark", "method": "thrift", "schema": "s"} | output}
    (root / "profiles.yml").write_text(yaml.safe_dump({"tallyvec": {"target": "custom", "outputs": outputs}}))
    with pytest.raises(TallyvecError, match=message):
        _ = Project(root, target=target).target
