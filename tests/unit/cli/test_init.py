"""`tallyvec init` on files: the survey, and the set that its suggestion adds."""

import shlex

import yaml

from support.cli import run_cli
from tallyvec.project.project import Project
from tallyvec.project.sets import read_raw_configs


def parse_arguments(command_line):
    """Return the arguments of a printed `tallyvec` command."""
    program, *arguments = shlex.split(command_line)
    assert program == "tallyvec"
    return arguments


def test_init_surveys_the_columns_and_its_suggestion_works(tmp_path):
    (tmp_path / "my data.csv").write_text("Member_ID,Drug Name,paid\n1,a,1.5\n1,b,\n2,a,2\n3,a,2\n")
    init_arguments = ["init", "out", "--name", "s", "--data", "my data.csv"]
    *table, _, _, suggestion = run_cli(*init_arguments, cwd=tmp_path).stdout.splitlines()
    assert table[-1].split() == ["paid", "number", "25.0%", "2", "2"]
    assert not (tmp_path / "out").exists()
    misspelled = run_cli(
        *init_arguments, "--entity", "member_id", "--categorical", "drug_name", cwd=tmp_path, check=False
    )
    assert "Did you mean `Drug Name`" in misspelled.stderr

    run_cli(*parse_arguments(suggestion.replace("Member_ID", "member_id")), cwd=tmp_path)
    project_file = tmp_path / "out/dbt_project.yml"
    assert "entity: [Member_ID]\n      categorical: [Drug Name]" in project_file.read_text()
    assert "has a set `s` already" in run_cli(*parse_arguments(suggestion), cwd=tmp_path, check=False).stderr


def test_the_survey_finds_null_values_and_lists(tmp_path):
    tools = ["a", "b", "c", "a,b", "a,c", "b,c", "a,b,c", "NA"]
    rows = [f'{30 + n % 2 if n else "NA"},"{tool}","Town {n}, north",{"xy"[n % 2]}' for n, tool in enumerate(tools)]
    (tmp_path / "a.csv").write_text("\n".join(["age,tools,town,plan", *rows]))
    init_arguments = ["init", "out", "--name", "s", "--data", "a.csv"]
    lines = run_cli(*init_arguments, cwd=tmp_path).stdout.splitlines()
    assert [line.split()[:4] for line in lines[3:6]] == [
        ["age", "number", "12.5%", "2"],
        ["tools", "list", "12.5%", "7"],
        ["town", "text", "0.0%", "8"],
    ]
    run_cli(*parse_arguments(lines[-1]), "--lists", "Tools", "--numeric", "age", cwd=tmp_path)
    raw_config = read_raw_configs(Project(tmp_path / "out"))["s"]
    assert (raw_config["null_values"], raw_config["categorical"]) == (["NA"], {"tools": {"split": ","}})


def test_the_survey_suggests_columns_that_vary_and_detects_nulls_in_text(tmp_path):
    rows = [
        f"{n // 10};v{n};d{n * 7 % 12};{'mf'[n // 10 % 2]};"
        f"{'?' if n % 33 else 'heavy'};{'no' if n else 'yes'};{n % 9},5"
        for n in range(300)
    ]
    (tmp_path / "a.csv").write_text("\n".join(["Stays", "patient_nbr;stay;drug;sex;weight;rare;paid", *rows]))
    lines = run_cli("init", "out", "--name", "s", "--data", "a.csv", cwd=tmp_path).stdout.splitlines()
    assert lines[7].split() == ["weight", "text", "96.7%", "1", "heavy"]
    assert lines[-1].endswith("'--null-values=?' --entity patient_nbr --categorical drug")

    stdout = run_cli(*parse_arguments(lines[-1]), "--sum", "PAID", cwd=tmp_path).stdout
    assert "Detected in a.csv: {delimiter: ;, skip: 1, decimal: ','}" in stdout
    (table,) = yaml.safe_load((tmp_path / "out/models/s/_s__sources.yml").read_text())["sources"][0]["tables"]
    expected = {"path": "../a.csv", "delimiter": ";", "skip": 1, "decimal": ",", "decimal_columns": ["paid"]}
    assert table["config"]["meta"]["tallyvec"] == expected


def test_invalid_yaml_is_reported_with_its_line(tmp_path):
    (tmp_path / "dbt_project.yml").write_text("name: a\nvars: [\n")
    failed = run_cli("init", ".", "--name", "s", cwd=tmp_path, check=False)
    assert 'dbt_project.yml", line 3' in failed.stderr
