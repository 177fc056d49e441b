"""`tallyvec models` and `tallyvec drop`.

The modules that need Spark are imported inside the session, so that they load while the engine starts.
"""

from argparse import Namespace
from pathlib import Path

from tallyvec.cli.output import write_table
from tallyvec.cli.session import open_project, open_session
from tallyvec.errors import TallyvecError


def manage_models(arguments: Namespace) -> None:
    """List the models of the set `arguments.set`, or save, delete or prune them as the options in `arguments` say."""
    if arguments.version and not arguments.save:
        raise TallyvecError("--version says which model to save, so it needs --save FILE.")
    project = open_project(arguments)
    set_name = arguments.set
    with open_session(project) as connection:
        from tallyvec.job import catalog
        from tallyvec.project.pins import find_model_users

        schema = project.get_schema(set_name)
        spark = connection.spark
        if arguments.save:
            model = catalog.save_model(spark, schema, set_name, arguments.version, Path(arguments.save))
            print(f"Saved model {model['version']} of `{model['set']}` to {arguments.save}. Its id is {model['id']}.")
        elif arguments.delete is not None:
            catalog.delete_model(spark, schema, set_name, arguments.delete, find_model_users(project, set_name))
            print(f"Deleted model {arguments.delete} of `{set_name}`.")
        elif arguments.prune is not None:
            users = find_model_users(project, set_name)
            deleted_versions, kept_versions = catalog.prune_models(spark, schema, set_name, arguments.prune, users)
            print(f"Deleted the models: {_format_versions(deleted_versions)}.")
            print(f"Kept the models: {_format_versions(kept_versions)}.")
        else:
            column_names, rows = catalog.list_models(spark, schema, set_name)
            write_table(column_names, rows)


def drop_set(arguments: Namespace) -> None:
    """Drop the tables, views and models that the set `arguments.set` has in `arguments.schema`."""
    project = open_project(arguments)
    with open_session(project) as connection:
        from tallyvec.project.drop import drop_feature_set

        # dbt parses the project while the engine starts.
        _ = project.nodes
        dropped_relations = drop_feature_set(project, connection.spark, arguments.set, arguments.schema)
    print(f"Dropped {len(dropped_relations)} tables and views of `{arguments.set}`, with its models.")


def _format_versions(versions: list[int]) -> str:
    return ", ".join(map(str, versions)) or "none"
