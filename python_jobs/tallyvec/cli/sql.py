"""`tallyvec sql`."""

from argparse import Namespace
from typing import Any

from tallyvec.cli.output import write_result
from tallyvec.cli.session import open_project, open_session
from tallyvec.errors import is_missing_schema_error


def run_query(arguments: Namespace) -> None:
    """Run `arguments.query` in the target's schema, and print its rows in `arguments.format`."""
    project = open_project(arguments)
    with open_session(project) as connection:
        cursor = connection.open_cursor()
        _use_schema(cursor, project.target.schema)
        cursor.execute(arguments.query)
        write_result(cursor, arguments.format)


def _use_schema(cursor: Any, schema: str) -> None:
    try:
        cursor.execute(f"use {schema}")
    except Exception as error:
        if not is_missing_schema_error(error):
            raise
        # Only after `use` has failed, since an analyst may lack the privilege to create a schema.
        cursor.execute(f"create schema if not exists {schema}")
        cursor.execute(f"use {schema}")
