"""Prints a profile of a source's columns, and a `tallyvec init` command that makes features of some of them."""

import csv
import io
import shlex
from argparse import Namespace

from tallyvec.cli.init.files import FILE_KEYS
from tallyvec.cli.output import format_dbt_options, write_table
from tallyvec.files.names import format_names
from tallyvec.project.scaffold.init import RawConfig
from tallyvec.project.scaffold.survey import Survey, SurveyTable, run_survey, suggest_columns

MAX_EXAMPLE_LENGTH = 40
MAX_LISTED_COLUMNS = 6
_PLACEHOLDER = "COLUMN"


def print_survey(arguments: Namespace, table: SurveyTable, raw_config: RawConfig) -> None:
    """Profile `table` with the entity and the null values of `raw_config`, and suggest how to complete `arguments`."""
    declared_nulls = raw_config.get("null_values", [])
    survey = run_survey(table, raw_config.get("entity"), declared_nulls)
    rows = [
        (column.name, column.type, f"{column.null_share:.1%}", column.levels, column.example[:MAX_EXAMPLE_LENGTH])
        for column in survey.columns
    ]
    write_table(["column", "type", "nulls", "levels", "example"], rows)

    detected_nulls = [value for value in survey.null_values if value not in declared_nulls]
    if detected_nulls:
        print("\nThese values appear to mean null, and are counted as null above:")
    for value in detected_nulls:
        column_names = [column.name for column in survey.columns if value in column.null_spellings]
        print(f"  {value!r} in {format_names(column_names, MAX_LISTED_COLUMNS)}")
    if any(column.type == "list" for column in survey.columns):
        print("\nA list has several levels in a cell. Name it in --lists to count each of them.")

    command = shlex.join(_suggest_command(arguments, survey)) + format_dbt_options(arguments, project_dir=None)
    print(f"\nNothing was added. Choose the columns, for example:\n  {command}")


def _suggest_command(arguments: Namespace, survey: Survey) -> list[str]:
    """Return the words of a command with the source options of `arguments`, and the columns that `survey` suggests."""
    words = ["tallyvec", "init", arguments.dir]
    for key in ("name", "input", "data", "table", *FILE_KEYS):
        value = getattr(arguments, key)
        if value is not None:
            words += [f"--{key.replace('_', '-')}", _format_list(value) if isinstance(value, list) else str(value)]
    if survey.null_values:
        # As one word, since argparse would take a value such as `-` or `--` for an option.
        words.append(f"--null-values={_format_list(survey.null_values)}")

    if not arguments.row_number:
        if survey.entity or arguments.table:
            words += ["--entity", _format_list(survey.entity or [_PLACEHOLDER])]
        else:
            words.append("--row-number")

    columns, varies_within_entity = suggest_columns(survey)
    list_names = [column.name for column in columns if column.type == "list"]
    scalar_names = [column.name for column in columns if column.type != "list"] if columns else [_PLACEHOLDER]
    if scalar_names:
        has_entity_columns = survey.entity and not arguments.row_number
        option = "--categorical" if varies_within_entity or has_entity_columns else "--attributes"
        words += [option, _format_list(scalar_names)]
    if list_names:
        words += ["--lists", _format_list(list_names)]
    if arguments.population:
        words.append("--population")
    return words


def _format_list(items: list[str]) -> str:
    """Return `items` as the value of a list option, which is one line of CSV."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(items)
    return line.getvalue()
