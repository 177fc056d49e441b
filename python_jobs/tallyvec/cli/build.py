"""`tallyvec run`, `tallyvec load` and `tallyvec vectorize`.

The modules that need Spark are imported inside the session, so that they load while the engine starts.
"""

import shutil
import sys
from argparse import Namespace
from functools import partial
from typing import TYPE_CHECKING

from tallyvec.cli.output import format_dbt_options
from tallyvec.cli.session import open_project, open_session
from tallyvec.engine.lifecycle import Engine
from tallyvec.project.project import Project
from tallyvec.project.size import is_small_project

if TYPE_CHECKING:
    from tallyvec.job.summary import JobResult


def run_sets(arguments: Namespace) -> None:
    """Run the sets `arguments.sets`, print the summary of each, and suggest commands for the last one."""
    project = open_project(arguments)
    with open_session(project, is_small_job=partial(is_small_project, project)) as connection:
        from tallyvec.project.run import run_feature_sets

        for result in run_feature_sets(project, connection, arguments.sets, arguments.full_refresh):
            print(result.summary(), flush=True)
    program = "tallyvec" if shutil.which("tallyvec") else sys.argv[0]
    dbt_options = format_dbt_options(arguments, arguments.project_dir)
    print("Try next")
    for command in _suggest_commands(project, result):
        print(f"  {program} {command}{dbt_options}")


def load_sources(arguments: Namespace) -> None:
    """Load the changed file sources of the project that `arguments` selects."""
    project = open_project(arguments)
    with open_session(project) as connection:
        from tallyvec.project.load import load_files

        load_files(project, connection.spark)


def vectorize_set(arguments: Namespace) -> None:
    """Run the job of the set `arguments.set` on its existing dbt tables, and print its summary."""
    project = open_project(arguments)
    schema = project.get_schema(arguments.set)
    config = project.configs[arguments.set]
    with open_session(project) as connection:
        from tallyvec.job.read import check_config_is_built
        from tallyvec.job.vectorize import vectorize
        from tallyvec.project.pins import check_pin

        check_config_is_built(connection.spark, schema, config)
        if config.pin:
            check_pin(project, connection.spark, arguments.set)
        print(vectorize(connection.spark, schema, arguments.set, project.root).summary())


def _suggest_commands(project: Project, result: "JobResult") -> list[str]:
    table = f"{result.name}__components" if result.model["components"] else f"{result.name}__features"
    if result.schema != project.target.schema.lower():
        table = f"{result.schema}.{table}"
    commands = [f'sql "select * from {table} limit 5"', f"report {result.name}", f"export {result.name} exported"]
    if project.configs[result.name].has_label:
        commands.append(f"evaluate {result.name}")
    if project.target.is_local and not Engine(project.root).find():
        # With no engine running, each of these commands would start and stop one of its own.
        return ["engine start", *commands, "engine stop"]
    return commands
