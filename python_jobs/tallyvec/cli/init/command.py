"""The steps of `tallyvec init`: check the options against the rows, then print a survey or write the set."""

from argparse import Namespace
from pathlib import Path

from tallyvec.cli.init.columns import resolve_column_names
from tallyvec.cli.init.files import check_columns, open_files
from tallyvec.cli.init.options import parse_raw_config
from tallyvec.cli.init.survey import print_survey
from tallyvec.cli.output import format_dbt_options
from tallyvec.cli.session import open_session
from tallyvec.config.columns import build_column_name
from tallyvec.errors import TallyvecError
from tallyvec.files.names import resolve_name
from tallyvec.project.project import Project, find_vars_file
from tallyvec.project.scaffold import init as scaffold
from tallyvec.project.scaffold.init import RawConfig
from tallyvec.project.scaffold.model_files import AGGREGATES
from tallyvec.project.scaffold.survey import open_file_table, open_warehouse_table
from tallyvec.project.sets import read_raw_configs
from tallyvec.warehouse.sql import validate_name

_FEATURE_KEYS = ("categorical", "attributes", "numeric", "model")
_SUPPLEMENTARY_KEYS = (*AGGREGATES, "recency", "keep", "label", "population")
"""What an input may add to an existing set, which has its features already, without features of its own."""


def run_init(arguments: Namespace) -> None:
    """Add the set or the input that `arguments` describes to the project in `arguments.dir`, created if necessary.

    If `arguments` names no rows, write the files that a declared set lacks. If it names no features, print a survey.
    """
    _check_names(arguments)
    root = _get_root(arguments)
    existing_config = None
    if (root / "dbt_project.yml").exists():
        existing_config = read_raw_configs(_create_project(arguments)).get(arguments.name)
    if not arguments.data and not arguments.table:
        if not existing_config or arguments.input:
            raise TallyvecError(f"Say where the rows of `{arguments.name}` are: --data FILE or --table SCHEMA.TABLE.")
        _print_next_step(arguments, scaffold.complete_set(_create_project(arguments), arguments.name))
        return

    raw_config = parse_raw_config(arguments, root)
    is_survey = raw_config.keys().isdisjoint(_FEATURE_KEYS)
    if arguments.input and existing_config:
        is_survey = is_survey and raw_config.keys().isdisjoint(_SUPPLEMENTARY_KEYS)
        if not is_survey:
            raw_config = {"entity": scaffold.get_entity_columns(existing_config)} | raw_config
    if not is_survey and "entity" not in raw_config:
        raise TallyvecError("Name the entity with --entity, or make each row of a file one with --row-number.")

    if arguments.data:
        _init_from_files(arguments, raw_config, is_survey)
    else:
        _init_from_table(arguments, raw_config, is_survey)


def _check_names(arguments: Namespace) -> None:
    scaffold.check_set_name(arguments.name)
    if arguments.input:
        scaffold.check_input_name(arguments.input)
    elif arguments.population:
        raise TallyvecError("--population makes an input the set's population, so it needs --input NAME.")


def _init_from_files(arguments: Namespace, raw_config: RawConfig, is_survey: bool) -> None:
    with open_files(arguments, raw_config) as (files, file_options):

        def resolve_file_column(name: str) -> str:
            return name if name == arguments.row_number else files.resolve_name(name)

        raw_config = resolve_column_names(raw_config, resolve_file_column)
        check_columns(files, raw_config, arguments.row_number)
        if is_survey:
            print_survey(arguments, open_file_table(files), raw_config)
            return
    file_options["path"] = scaffold.to_project_path(arguments.data, _get_root(arguments))
    source_name = build_column_name(arguments.name, f"_{arguments.input}" if arguments.input else None)
    _add_to_project(arguments, raw_config, scaffold.build_file_source(source_name, file_options))


def _init_from_table(arguments: Namespace, raw_config: RawConfig, is_survey: bool) -> None:
    schema, _, _ = arguments.table.rpartition(".")
    if not schema or arguments.row_number:
        raise TallyvecError("--table takes [CATALOG.]SCHEMA.TABLE, and needs --entity: a table's rows have no order.")
    relation = ".".join(validate_name(part, "table") for part in arguments.table.split("."))
    if arguments.decimal:
        raw_config = raw_config | {"decimal": arguments.decimal}
    with open_session(_create_project(arguments)) as connection:
        table = open_warehouse_table(connection.open_cursor(), relation)
        column_names = list(table.types)
        raw_config = resolve_column_names(raw_config, lambda name: resolve_name(name, column_names, arguments.table))
        if is_survey:
            print_survey(arguments, table, raw_config)
            return
    _add_to_project(arguments, raw_config, scaffold.build_table_source(relation))


def _add_to_project(arguments: Namespace, raw_config: RawConfig, source: scaffold.SourceDefinition) -> None:
    project = _create_project(arguments)
    if arguments.input:
        written_paths = scaffold.add_input(project, arguments.name, arguments.input, raw_config, source)
    else:
        written_paths = scaffold.add_set(project, arguments.name, raw_config, source)
    _print_next_step(arguments, written_paths)


def _get_root(arguments: Namespace) -> Path:
    return Path(arguments.dir).resolve()


def _create_project(arguments: Namespace) -> Project:
    """Return the project in `arguments.dir`, which is created if it does not exist."""
    root = _get_root(arguments)
    scaffold.make_project(root)
    return Project(root, arguments.profiles_dir, arguments.target, arguments.vars)


def _print_next_step(arguments: Namespace, written_paths: list[Path]) -> None:
    if written_paths:
        print(f"Wrote {len(written_paths)} files in {written_paths[0].parent}.")
    else:
        print("The set has all of its files.")
    print(f"Its configuration is in {find_vars_file(Path(arguments.dir)).name}. Next:")
    print(f"  tallyvec run {arguments.name}{format_dbt_options(arguments, arguments.dir)}")
