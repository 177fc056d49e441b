"""`tallyvec report`, `tallyvec evaluate` and `tallyvec export`, which read the tables of a set that has run.

The modules that need Spark are imported inside the session, so that they load while the engine starts.
"""

from argparse import Namespace
from pathlib import Path

from tallyvec.cli.evaluate import evaluate
from tallyvec.cli.session import open_project, open_session


def write_report(arguments: Namespace) -> None:
    """Write the HTML report of the set `arguments.set` to `arguments.output`, by default `<set>.html`."""
    project = open_project(arguments)
    table_names = project.get_table_names(arguments.set)
    with open_session(project) as connection:
        from tallyvec.report.data import read_report_data
        from tallyvec.report.page import render_page

        html = render_page(read_report_data(connection.spark, arguments.set, table_names, arguments.min_entities))
    output_path = Path(arguments.output or f"{arguments.set}.html")
    output_path.parent.mkdir(parents=True, exist_ok=True)
    output_path.write_text(html, encoding="utf-8")
    print(f"Wrote {output_path}")


def evaluate_set(arguments: Namespace) -> None:
    """Print how well the vectors of the set `arguments.set` predict its label."""
    evaluate(open_project(arguments), arguments.set)


def export_set(arguments: Namespace) -> None:
    """Write the vectors and the model of the set `arguments.set` to the directory `arguments.dir`."""
    project = open_project(arguments)
    schema = project.get_schema(arguments.set)
    with open_session(project) as connection:
        from tallyvec.job.export import export_vectors

        print(export_vectors(connection.spark, schema, arguments.set, Path(arguments.dir)))
