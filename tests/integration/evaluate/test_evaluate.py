"""`tallyvec evaluate`, label copies, and the checks on `value` and `days_since`."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml

from tallyvec.errors import TallyvecError
from tallyvec.evaluate import sample, splits
from tallyvec.evaluate.evaluation import evaluate_sample
from tallyvec.job import label_copies
from tallyvec.job.export import export_vectors

# Each of 600 entities has 20 ordinary events. A third have one more, which is all that tells `sick`, and a few
# hundred events on `bulk` dominate it in the counts. The other labels are noise, or follow `level`.
ROWS = """
with events as (
    select id % 600 as id, concat('c', pmod(hash(id), 12)) as c from range(12000)
    union all select id * 3, 'sign' from range(200)
    union all select id % 600, concat('bulk', pmod(hash(id % 600), 3)) from range(30000)
)
select
    *, int(id % 3 = 0) as sick, pmod(hash(id, 1), 2) as coin, id % 50 * 1.5d as amount,
    concat('p', id % 150) as place, string(id % 150) as same_place, id % 50 as level, 2 as paid,
    date '2026-01-01' as day, date '2000-01-01' + int(id) as born
from events"""
# Three features that reveal `sick`, beside two that do not.
LEAKS = """select id, int(id % 3 = 0) as sick, concat('c', id % 7) as c, id % 11 as age, double(sick) as flag,
if(sick = 1, id % 13, null) as dose from range(300)"""
TREATMENTS = "select id * 3 as id, concat('drug', id % 40) as drug from range(100)"
SPINE = """select id % 600 as id, add_months(date '2026-02-01', int(id div 600)) as cutoff,
pmod(hash(id % 600, 2), 2) as coin from range(1800)"""
TRAFFIC = """select id % 300 as id, string(pmod(hash(id), 200)) as site, string(id % 2) as direction,
pmod(hash(id, 1), 200000000) as bytes from range(3000)"""
DOMINATED = {"from": "traffic", "categorical": {"site": {}, "volume": {"columns": ["direction"], "value": "bytes"}}}
TARGET_ENCODED = {"attributes": {"place": {"encoding": "target", "smoothing": 0.1}, "same_place": {}}, "pca": False}
SETS = {
    "dominated": {"categorical": ["c"], "attributes": ["paid"], "label": "sick", "pca": {"components": 3}},
    "noise": TARGET_ENCODED | {"label": "coin"},
    "spined": TARGET_ENCODED | {"time": "day", "spine": {"from": "spine", "label": "coin"}, "fit_where": "id % 7 < 4"},
    # Entities have 1 to 3 cutoffs, so the weights of their rows differ.
    "uneven": TARGET_ENCODED
    | {"time": "day", "spine": {"from": "uneven_spine", "label": "coin"}, "fit_where": "id >= 0"},
    "leaky": {
        "from": "leaks",
        "label": "sick",
        "categorical": {"c": {}, "flagged": {"columns": ["c"], "value": "flag"}},
        "numeric": ["age", "dose", "mean_age"],
        "mean": ["age"],
        "sum": ["age"],
        "count_distinct": ["c"],
        "inputs": {"treatments": {"from": "treatments", "categorical": ["drug"]}},
        "pca": False,
    },
    "number": {"categorical": {"spend": {"columns": ["c"], "value": "paid"}}, "numeric": ["level"], "label": "amount"}
    | {"days_since": {"born": {"known_in_advance": True}}, "static": True}
    | {"as_of": "2000-01-11 12:00", "pca": {"components": 2}},
}


@pytest.fixture(scope="module")
def summaries(module_project):
    module_project.create_table("leaks", LEAKS)
    module_project.create_table("treatments", TREATMENTS)
    module_project.create_table("traffic", TRAFFIC)
    module_project.create_table("rows", ROWS)
    module_project.create_table("spine", SPINE)
    module_project.create_table("uneven_spine", f"select * from ({SPINE}) where month(cutoff) - 2 <= pmod(hash(id), 3)")
    module_project.build(**SETS, traffic=DOMINATED)
    return {name: module_project.run_job(name).summary() for name in SETS}


@pytest.fixture(scope="module")
def project(module_project, summaries):
    return module_project


def evaluate_set(project, name):
    result = evaluate_sample(sample.read_sample(project.spark, project.schema, name))
    return result, {candidate.name: candidate for candidate in result.scores}


def test_it_finds_the_better_weighting_and_writes_nothing(project):
    before = [project.run_sql(f"show tables in {project.schema}{suffix}") for suffix in ("", "__tallyvec")]
    output = project.run_cli("evaluate", "dominated").stdout
    scores = {name: float(score) for name, score in re.findall(r"^(\w.*?) +\d+ +(\S+) ±", output, re.MULTILINE)}
    weightings = ["binary: true", *(f"weighting: {name}" for name in ("log", "tfidf", "share"))]
    assert list(scores) == ["pca_features", "features", "only c", "only paid", *weightings]
    assert re.findall(r"`(\w+)` gives the label away", output) == ["c"]
    assert scores["pca_features"] < 0.6 < 0.95 < scores["binary: true"]
    assert yaml.safe_load(output.partition("`dominated`:\n")[2]) == {"categorical": {"c": {"binary": True}}}
    assert before == [project.run_sql(f"show tables in {project.schema}{suffix}") for suffix in ("", "__tallyvec")]


@pytest.mark.parametrize("name", ["noise", "spined"])
def test_noise_scores_as_noise_with_target_encoding(project, name):
    result, scores = evaluate_set(project, name)
    assert scores.keys() == {"features", "only place", "only same_place"}
    for candidate in scores.values():
        assert abs(candidate.score - 0.5) < 3 * candidate.standard_error
        # The three rows of an entity are one observation, so the spine does not shrink the error.
        assert 0.015 < candidate.standard_error < 0.05
    assert result.find_improvement() is None
    assert result.label_copies == []


def test_the_method_counts_the_training_rows_under_fit_where(project):
    training_count = 3 * sum(entity % 7 < 4 for entity in range(600))
    method = evaluate_set(project, "spined")[0].method
    assert method[0] == f"Logistic regression, trained on the {training_count:,} labelled rows that meet `fit_where`."
    assert method[1].startswith(f"It is scored on the {1800 - training_count} rows outside `fit_where`")


def test_target_encoding_weights_entities_as_the_job_does(project):
    labelled_sample = sample.read_sample(project.spark, project.schema, "uneven")
    assert set(pd.Series(labelled_sample.key_hashes).value_counts()) == {1, 2, 3}
    refitted = splits.refit_target_encodings(labelled_sample, np.ones(len(labelled_sample.labels), bool))
    np.testing.assert_allclose(refitted[0].toarray(), labelled_sample.parts[0].toarray())


def test_the_summary_and_evaluate_name_the_same_label_copies(project, summaries, monkeypatch):
    summary = summaries["leaky"]
    pattern = r"`(\w+)` gives the label away"
    expected = ["flagged", "treatments_drug", "dose"]
    assert re.findall(pattern, summary) == expected
    monkeypatch.setattr(label_copies, "MAX_SAMPLE_ROWS", 200)
    assert re.findall(pattern, " ".join(evaluate_set(project, "leaky")[0].label_copies)) == expected
    assert re.search(r"not features +`sum_age`, `distinct_c`: .*\n.*under the set's `numeric`", summary)


def test_a_value_that_dominates_the_counts_stops_the_job(project):
    with pytest.raises(TallyvecError, match=r"`volume` is .* times that of `site`.*`weighting: log`"):
        project.run_job("traffic")


def test_no_label_of_a_fold_reaches_its_target_encoding(project):
    labelled_sample = sample.read_sample(project.spark, project.schema, "noise")
    labels = labelled_sample.labels.to_numpy()
    first_split = splits.build_splits(labelled_sample, labels)[0]
    flipped_labels = pa.array(np.where(first_split.is_test, 1 - labels, labels), labelled_sample.labels.type)
    refitted = splits.refit_target_encodings(replace(labelled_sample, labels=flipped_labels), ~first_split.is_test)
    assert (first_split.parts[0] != refitted[0]).nnz == 0 < (first_split.parts[0] != labelled_sample.parts[0]).nnz


def test_a_stray_class_does_not_pull_noise_below_chance(project):
    labelled_sample = sample.read_sample(project.spark, project.schema, "noise")
    labels = pa.array([7, *labelled_sample.labels.to_pylist()[1:]], labelled_sample.labels.type)
    result = evaluate_sample(replace(labelled_sample, labels=labels, distinct_labels=pa.array([0, 1, 7], labels.type)))
    assert abs(result.scores[-1].score - 0.5) < 0.07
    assert "leaves out 1 of the classes" in result.method[-1]


def test_a_number_on_a_sample(project, monkeypatch):
    monkeypatch.setattr(sample, "MAX_ROWS", 300)
    result, scores = evaluate_set(project, "number")
    assert re.match(r"Ridge regression on a sample of [23]\d\d of the 600 labelled rows", result.method[0])
    assert scores["only spend"].score < 0.05 < 0.99 < scores["only level"].score


def test_days_count_to_the_cutoff_of_a_set_with_no_time(project):
    assert project.run_sql("select days_since_born from number__collected where id in (0, 11) order by id") == [
        (10.5,),
        (-0.5,),
    ]


def test_the_export_names_the_option_that_spark_ml_stages_lack(project, tmp_path):
    for _ in range(2):
        assert "no pipeline/, since no Spark ML stage can express `value`, which `spend` has" in export_vectors(
            project.spark, project.schema, "number", tmp_path / "out"
        )
    assert len(list((tmp_path / "out").iterdir())) == 4


def test_vectors_that_other_settings_made_are_refused(project):
    project.declare_sets(noise=SETS["noise"] | {"fit_where": "id < 300"})
    project.run_dbt("run", "--select", "noise__settings")
    try:
        with pytest.raises(TallyvecError, match="were made with other settings"):
            evaluate_set(project, "noise")
    finally:
        project.declare_sets(**SETS)
        project.run_dbt("run", "--select", "noise__settings")
