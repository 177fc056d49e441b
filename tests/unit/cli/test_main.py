"""How commands are dispatched, and which libraries they import."""

import pkgutil
import subprocess
import sys

import pytest

from support.processes import run_command
from tallyvec.cli.parser import build_parser


def list_imported_modules(statement):
    """Return the modules that a new interpreter has imported after `statement`."""
    code = f"{statement}; import sys; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_help_imports_neither_spark_nor_dbt():
    assert {"pyspark", "dbt", "numpy"}.isdisjoint(list_imported_modules("import tallyvec.cli.main"))
    assert "vectorize" in run_command("tallyvec", "--help").stdout


def test_the_modules_of_run_import_neither_dbt_nor_sqlglot():
    assert {"dbt", "sqlglot"}.isdisjoint(list_imported_modules("import tallyvec.cli.build, tallyvec.project.run"))


@pytest.mark.parametrize(
    "command_line",
    [
        *("init . --name s", "run", "load", "vectorize s", "sql query", "engine status"),
        *("models s", "drop s", "report s", "evaluate s", "export s out"),
    ],
)
def test_a_command_has_a_handler_and_takes_dbt_options_on_either_side(command_line):
    arguments = build_parser().parse_args(["--target", "before", *command_line.split(), "--project-dir", "after"])
    assert callable(pkgutil.resolve_name(arguments.handler))
    assert (arguments.target, arguments.project_dir, arguments.vars) == ("before", "after", None)
