"""Declares the commands and their options. It imports nothing that is slow to load, so that `--help` is fast."""

import csv
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from collections.abc import Callable

from tallyvec import __version__
from tallyvec.report import MIN_ENTITIES

_INIT_LIST_OPTIONS = {
    "--categorical": "columns whose levels are counted; omit it to see a survey of the columns",
    "--lists": "the same, for columns with several comma-separated levels in a cell",
    "--attributes": "columns with one level per entity, as NAME or NAME:ENCODING",
    "--per-level": "a number to sum for each level, as COLUMN:NUMBER",
    "--numeric": "columns with one number per entity, or aggregates from the options below, as NAME or NAME:log",
    "--sum": "columns to sum",
    "--count": "columns whose non-null values to count",
    "--count-distinct": "columns whose distinct values to count",
    "--mean": "columns to average",
    "--min": "columns whose minimum to take",
    "--max": "columns whose maximum to take",
    "--days-since": "dates to count the days from, as NAME, or as NAME:known_in_advance for one such as a due date",
    "--keep": "columns with one value per entity, passed through with the vectors for splits and joins",
    "--null-values": "values that mean null, such as NA",
    "--windows": "such as 30d,365d,all",
}


def build_parser() -> ArgumentParser:
    """Return the parser of `tallyvec`.

    Its result has the attribute `handler`: the `module:function` name of the function to call with that result.
    """
    parser = ArgumentParser(
        prog="tallyvec",
        description="One feature vector per entity from categorical event rows, with dbt and Spark.",
        parents=[_build_dbt_options(default=None)],
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    # dbt's options are accepted after the command too. A default there would overwrite a value from before it.
    dbt_options = _build_dbt_options(default=SUPPRESS)

    def add_command(name: str, handler: str, summary: str, takes_set: bool = False) -> ArgumentParser:
        command = subparsers.add_parser(name, help=summary, description=summary, parents=[dbt_options])
        command.set_defaults(handler=f"tallyvec.cli.{handler}")
        if takes_set:
            command.add_argument("set", metavar="SET")
        return command

    init = add_command("init", "init.command:run_init", "create a dbt project, or add a feature set or an input to one")
    _add_init_options(init)
    _add_file_options(init)

    run = add_command("run", "build:run_sets", "load files, build the dbt tables, write the vectors")
    run.add_argument("sets", nargs="*", metavar="SET")
    run.add_argument("--full-refresh", action="store_true", help="also rerun the steps whose inputs have not changed")

    add_command("load", "build:load_sources", "load the files that have changed, for plain dbt")

    add_command("vectorize", "build:vectorize_set", "write the vectors from the dbt tables", takes_set=True)

    sql = add_command("sql", "sql:run_query", "run a query in the target's schema")
    sql.add_argument("query", metavar="QUERY")
    sql.add_argument("--format", choices=["table", "csv", "json"], default="table")

    engine = add_command("engine", "engine:control_engine", "control the embedded engine")
    engine.add_argument("action", choices=["start", "stop", "status"])

    models = add_command("models", "models:manage_models", "list, save or delete a set's models", takes_set=True)
    _add_models_options(models)

    drop = add_command(
        "drop",
        "models:drop_set",
        "delete all tables and models of a set, even of one that is no longer declared",
        takes_set=True,
    )
    drop.add_argument("--schema", help="the schema of its tables, if that is not the target's schema")

    report = add_command("report", "results:write_report", "write an HTML page of charts", takes_set=True)
    report.add_argument("--output", metavar="FILE")
    report.add_argument(
        "--min-entities",
        type=_parse_positive_integer,
        default=MIN_ENTITIES,
        metavar="N",
        help="hide the levels of fewer entities than this (default: %(default)s)",
    )

    add_command(
        "evaluate", "results:evaluate_set", "score the vectors by how well they predict the label", takes_set=True
    )

    export = add_command(
        "export",
        "results:export_set",
        "write the vectors, the model file and the pipeline to a directory",
        takes_set=True,
    )
    export.add_argument("dir", metavar="DIR")
    return parser


def _build_dbt_options(default: str | None) -> ArgumentParser:
    parser = ArgumentParser(add_help=False, argument_default=default)
    group = parser.add_argument_group("as in dbt")
    group.add_argument("--project-dir", metavar="DIR", help="the directory of dbt_project.yml")
    group.add_argument("--profiles-dir", metavar="DIR", help="the directory of profiles.yml")
    group.add_argument("--target", "-t", help="`local` is the embedded engine")
    group.add_argument("--vars", metavar="YAML", help="such as '{tallyvec_as_of: 2026-01-01}'")
    return parser


def _add_init_options(init: ArgumentParser) -> None:
    init.add_argument("dir", metavar="DIR")
    init.add_argument("--name", required=True, metavar="SET", help="alone, it writes the files that the set lacks")
    init.add_argument("--input", metavar="NAME", help="add the rows to the set as one of several inputs")
    init.add_argument("--model", metavar="FILE", help="pin this model file, and take the set's columns from it")
    init.add_argument("--population", action="store_true", help="give the set exactly the entities of this input")

    source = init.add_mutually_exclusive_group()
    source.add_argument("--data", metavar="FILE", help="CSV, JSON, Parquet or a workbook: a file, directory or pattern")
    source.add_argument("--table", metavar="[CATALOG.]SCHEMA.TABLE")

    entity = init.add_mutually_exclusive_group()
    entity.add_argument("--entity", type=_parse_list, metavar="A,B", help="the columns that identify an entity")
    entity.add_argument("--row-number", nargs="?", const="row_id", metavar="NAME", help="make each row an entity")

    for option, help_text in _INIT_LIST_OPTIONS.items():
        init.add_argument(option, type=_parse_list, metavar="X,Y", help=help_text)
    init.add_argument("--recency", action="store_true", help="add days_since_first and days_since_last")
    init.add_argument("--weighting", choices=["count", "binary", "log", "tfidf", "share"], help="of counted columns")
    init.add_argument("--half-life", metavar="SPAN", help="the age, such as 60d, at which an event counts half")
    init.add_argument("--label", metavar="COLUMN")
    init.add_argument("--label-rule", metavar="RULE", help="single, max, last or split")
    init.add_argument("--time", metavar="COLUMN")
    init.add_argument("--time-format", metavar="PATTERN", help="such as M/d/yyyy, d/M/yyyy, epoch_millis or excel_days")
    init.add_argument("--time-zone", metavar="ZONE", help="the zone of times that have none, such as Europe/London")
    init.add_argument("--static", action="store_true", help="the rows have no time, and were known from the start")
    init.add_argument("--known-at", metavar="COLUMN", help="when each row became known")
    init.add_argument("--as-of", metavar="TIME", help="the cutoff, such as 2026-01-01")
    init.add_argument("--components", type=float, metavar="K", help="a count, a share such as 0.9, or 0 for no PCA")


def _add_file_options(init: ArgumentParser) -> None:
    group = init.add_argument_group("how to read the file, where that is not detected")

    def add_option(option: str, metavar: str, help_text: str, parse: Callable[[str], object] = str) -> None:
        group.add_argument(option, type=parse, metavar=metavar, help=help_text)

    add_option("--format", "FORMAT", "csv, json, parquet, feather, orc or xlsx")
    add_option("--sheet", "NAME", "the sheet of a workbook")
    add_option("--encoding", "CODEC", "such as cp1251")
    add_option("--delimiter", "TEXT", "such as ';', '::', tab or whitespace")
    add_option("--quote", "CHAR", "or none, if quotes are plain text")
    add_option("--escape", "CHAR", "the character before a quote inside a quoted cell")
    add_option("--skip", "LINES", "the number of lines above the header", int)
    add_option("--header-rows", "N", "the number of header rows, of which the first has the names", int)
    add_option("--columns", "X,Y", "the column names, for a file with no header", _parse_list)
    add_option("--totals", "RULE", "skip or keep the rows that may be totals")
    add_option("--decimal", "MARK", "the decimal separator: . or ,")
    add_option("--numbers", "X,Y", "columns to store as numbers, for a staging model", _parse_list)
    add_option("--optional", "X,Y", "columns that some of the files may lack", _parse_list)


def _add_models_options(models: ArgumentParser) -> None:
    action = models.add_mutually_exclusive_group()
    action.add_argument("--save", metavar="FILE", help="write the current model to a file, such as model.tvec")
    action.add_argument("--delete", type=int, metavar="N", help="delete this version")
    action.add_argument(
        "--prune", type=_parse_positive_integer, metavar="N", help="keep the last N, and all that are pinned or in use"
    )
    models.add_argument(
        "--version", type=_parse_positive_integer, metavar="N", help="with --save: this version, not the current one"
    )


def _parse_list(text: str) -> list[str]:
    """Return the items of `text`, which is one line of CSV, so that an item in quotes can hold a comma."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True))]


def _parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not an integer of 1 or more")
    return int(text)
