"""The metrics of `tallyvec evaluate`, and the configuration that it suggests."""

import numpy as np
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from support.cli import run_cli
from tallyvec.evaluate import scoring
from tallyvec.evaluate.evaluation import apply_weighting
from tallyvec.project.project import Project
from tallyvec.project.sets import read_raw_configs


@pytest.mark.parametrize("class_count", [0, 2, 4])
def test_the_metrics_equal_scikit_learns(class_count):
    rng = np.random.default_rng(class_count)
    labels = rng.integers(class_count, size=90) if class_count else rng.normal(1e6, 1, 90)
    predictions = (
        rng.multinomial(8, [1 / class_count] * class_count, 90) / 8 if class_count else rng.normal(1e6, 1, (90, 1))
    )
    weights = scoring.draw_bootstrap_weights(np.arange(90) // 3)[:5]
    assert (weights[:, ::3] == weights[:, 1::3]).all()
    for row_weights, actual in zip(
        weights, scoring.compute_metric(predictions, labels, list(range(class_count)), weights), strict=True
    ):
        if class_count:
            expected = roc_auc_score(
                labels,
                predictions[:, 1] if class_count == 2 else predictions,
                sample_weight=row_weights,
                multi_class="ovr",
            )
        else:
            expected = r2_score(labels, predictions, sample_weight=row_weights)
        assert actual == pytest.approx(expected)


def test_the_suggested_config_keeps_other_options():
    counted = {"c": {"min_df": 2, "binary": True}, "v": {"value": "n"}}
    raw_config = {"categorical": "d", "inputs": {"a": {"categorical": counted}, "b": {"sum": ["n"]}}}
    log = {"weighting": "log"}
    expected = {"c": {"min_df": 2} | log, "v": {"value": "n"}}
    assert apply_weighting(raw_config, log) == {
        "categorical": {"d": log},
        "inputs": {"a": {"categorical": expected}, "b": {"sum": ["n"]}},
    }


def test_init_writes_the_common_options(macros, tmp_path):
    (tmp_path / "a.csv").write_text("id;Dept;Paid;Day;Born\n1;a;1,5;2026-01-01;1990-01-01\n")
    command = (
        "init . --name s --data a.csv --entity id --categorical dept --per-level dept:paid --weighting log --time day"
    )
    command += " --half-life 60d --windows 30d,all --mean paid --recency --days-since born"
    run_cli(*command.split(), "--numeric", "days_since_last:log,mean_paid_30d,days_since_born", cwd=tmp_path)
    settings = macros("_resolve_feature_set", "s", sets=read_raw_configs(Project(tmp_path)))
    assert [
        (column["name"], column["value"], column["half_life"], column["weighting"])
        for column in settings["categorical"]
    ] == [
        ("Dept", None, "60d", "log"),
        ("paid_per_dept", "Paid", "60d", "log"),
    ]
    logged = {column["name"]: column["log"] for column in settings["numeric"] if column["is_aggregate"]}
    assert logged == {"days_since_last": True, "mean_Paid_30d": False, "days_since_Born": False}
