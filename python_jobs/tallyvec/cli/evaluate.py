"""`tallyvec evaluate`: prints the scores, and the configuration to paste."""

import importlib.util
import textwrap
from typing import TYPE_CHECKING, Any

from tallyvec.cli.output import write_table
from tallyvec.cli.session import open_session
from tallyvec.errors import TallyvecError
from tallyvec.project.project import Project, find_vars_file
from tallyvec.project.scaffold.yaml_text import dump_yaml
from tallyvec.project.sets import read_raw_configs

if TYPE_CHECKING:
    from tallyvec.evaluate.evaluation import Evaluation

YAML_INDENT = " " * 6
"""That of a set's keys in dbt_project.yml."""


def evaluate(project: Project, name: str) -> None:
    """Print how well each candidate predicts the label of the set `name` in `project`, and any improvement."""
    if not importlib.util.find_spec("sklearn"):
        raise TallyvecError("`tallyvec evaluate` needs scikit-learn. Install it: pip install scikit-learn")
    with open_session(project) as connection:
        # These imports take seconds, during which the engine starts.
        from tallyvec.evaluate.evaluation import evaluate_sample
        from tallyvec.evaluate.sample import read_sample
        from tallyvec.job.read import check_config_is_built

        schema = project.get_schema(name)
        check_config_is_built(connection.spark, schema, project.configs[name])
        sample = read_sample(connection.spark, schema, name, project.root)
    evaluation = evaluate_sample(sample)

    _print_scores(evaluation)
    improvement = evaluation.find_improvement()
    if improvement:
        _print_suggested_config(project, name, improvement.name)
    else:
        print(f"\nNo other setting is clearly better than `{evaluation.scores[0].name}` as it is.")


def _print_scores(evaluation: "Evaluation") -> None:
    baseline = evaluation.scores[0]
    rows = []
    for score in evaluation.scores:
        gain = "" if score is baseline else f"{score.gain:+.3f} ± {score.gain_standard_error:.3f}"
        rows.append((score.name, score.feature_count, f"{score.score:.3f} ± {score.standard_error:.3f}", gain))
    print(*evaluation.method, "Each ± is one standard error.", "", sep="\n")
    write_table(["vectors", "positions", evaluation.metric_name, f"against {baseline.name}"], rows)
    if evaluation.label_copies:
        print("\nThese scores include label copies:", *evaluation.label_copies, sep="\n  ")


def _print_suggested_config(project: Project, name: str, candidate_name: str) -> None:
    """Print the keys that give the set `name` the vectors of the candidate `candidate_name`."""
    from tallyvec.evaluate.candidates import WEIGHTINGS
    from tallyvec.evaluate.evaluation import apply_weighting

    raw_configs = read_raw_configs(project)
    pin = project.configs[name].pin
    # The model of another set is changed in the set that fits it.
    fitting_set = pin.feature_set if pin and pin.feature_set in raw_configs else name
    changes: dict[str, Any] = {"pca": False}
    if candidate_name in WEIGHTINGS:
        changes = apply_weighting(raw_configs[fitting_set], WEIGHTINGS[candidate_name].to_raw_config())
    if pin and fitting_set == name:
        changes["model"] = None
    file_name = find_vars_file(project.root).name
    print(f"\n`{candidate_name}` is clearly better. In {file_name}, replace these keys of `{fitting_set}`:\n")
    print(textwrap.indent(dump_yaml(changes, inline_leaves=True), YAML_INDENT), end="")
