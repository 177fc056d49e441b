"""`tallyvec init --input`."""

import yaml

from support.cli import run_cli
from tallyvec.project.project import Project
from tallyvec.project.sets import read_raw_configs


def test_init_adds_inputs_to_a_new_set_and_to_a_plain_one(tmp_path):
    (tmp_path / "dx.csv").write_text("pid,code\n1,a\n")
    (tmp_path / "people.csv").write_text("ID,sex,sick\n1,f,0\n")

    def run_init(name, options, check=True):
        return run_cli("init", ".", "--name", name, *options.split(), cwd=tmp_path, check=check)

    people_options = "--input people --data people.csv --entity id --attributes sex --label sick --population"
    run_init("s", "--input dx --data dx.csv --entity pid --categorical code")
    run_init("plain", "--data dx.csv --entity pid --categorical code")
    project_file = tmp_path / "dbt_project.yml"
    project_file.write_text(project_file.read_text() + "# A comment of mine.\n")
    run_init("s", people_options)
    run_init("plain", "--input again --data dx.csv --count code")
    assert "has an input `people` already" in run_init("s", people_options, check=False).stderr
    assert "# A comment of mine." in project_file.read_text()

    raw_configs = read_raw_configs(Project(tmp_path))
    assert raw_configs["s"]["entity"] == ["pid"]
    assert raw_configs["s"]["population"] == "people"
    assert raw_configs["s"]["inputs"]["people"]["entity"] == ["ID"]
    assert raw_configs["plain"]["inputs"]["again"].keys() == {"from", "count"}
    (source,) = yaml.safe_load((tmp_path / "models/s/_s__people_source.yml").read_text())["sources"]
    assert source["tables"][0]["config"]["meta"]["tallyvec"]["path"] == "people.csv"
    dbt_project = Project(tmp_path)
    assert dbt_project.configs["s"].collected_columns[1:] == [
        "collected_dx_code",
        "events_dx",
        "events_people",
        "people_sex",
        "label",
    ]
    assert "level_labels" in dbt_project.model_ids_by_set["s"]
