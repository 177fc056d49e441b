"""Every dbt table and the job's, on one random source, against pandas, SciPy, scikit-learn and Spark ML."""

import json

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import feature
from pyspark.sql import functions as F
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.metrics import mutual_info_score

from support.events import make_random_events
from support.project import to_dense
from tallyvec.errors import TallyvecError
from tallyvec.job.publish import OUTPUT_TABLES
from tallyvec.project.scaffold.model_files import TABLES

SET = {
    "categorical": ["item", "shop", "row_id", "noise"],
    "sum": ["paid"],
    "count": ["item"],
    "count_distinct": ["item"],
    "stats": ["paid", {"column": "lines", "field": "price"}, {"column": "pairs", "position": 1}],
    "label": "outcome",
    "pca": {"components": 6},
}
NULL_ENTITY_ROW_COUNT = 25


@pytest.fixture(scope="module")
def events():
    """The rows that have an entity, with nulls filled."""
    rows = make_random_events(0, events=3000, entities=140)
    rows["row_id"] = rows.index.astype(str)
    rows["noise"] = np.random.default_rng(1).integers(70, size=140)[rows.id].astype(str)
    return rows.assign(raw_item=rows.item, item=rows.item.fillna("NULL_VALUE"))


@pytest.fixture(scope="module")
def project(module_project, events):
    source = events.assign(item=events.raw_item, id=events.id.astype("Int64")).drop(columns="raw_item")
    module_project.create_table(
        "plain",
        pd.concat(
            [source, source.head(NULL_ENTITY_ROW_COUNT).assign(id=pd.array([None] * NULL_ENTITY_ROW_COUNT, "Int64"))]
        ),
    )
    arrays = "array(struct(paid as price), struct(2d as price)) as lines, array(array(0, id)) as pairs"
    module_project.create_table("rows", f"select *, {arrays} from {module_project.schema}.plain", partitions=3)
    module_project.run("all", s=SET)
    return module_project


def test_collected(project, events):
    actual, by_entity = project.read_frame("s__collected").set_index("id").sort_index(), events.groupby("id")
    assert list(actual.collected_item.map(list)) == list(by_entity.item.apply(sorted))
    np.testing.assert_allclose(actual.sum_paid, by_entity.paid.sum(min_count=1))
    assert list(actual.count_item) == list(by_entity.raw_item.count())
    assert list(actual.distinct_item) == list(by_entity.raw_item.nunique())
    assert list(actual.events) == list(by_entity.size())
    assert list(actual.label) == list(by_entity.outcome.first())


def test_events_and_audit(project, events):
    actual = project.read_frame("s__events")
    assert sorted(zip(actual.id, actual.item, strict=True)) == sorted(zip(events.id, events.item, strict=True))
    audit = project.read_audit()
    assert (audit["rows_read"], audit["rows_left_out_null_entity"], audit["events"]) == (
        3025,
        NULL_ENTITY_ROW_COUNT,
        3000,
    )
    assert audit["nulls_filled", "item"] == events.raw_item.isna().sum()
    assert audit["entities_without_label"] == 20


def test_levels_in_every_form(project, events):
    expected = events.groupby("item").id.agg(["size", "nunique"])
    actual = project.read_frame("s__levels").query("column_name == 'item'").set_index("level").sort_index()
    assert actual[["events", "entities"]].values.tolist() == expected.values.tolist()

    long = project.read_frame("s__entity_levels").query("column_name == 'item'").set_index(["id", "level"]).events
    assert long.to_dict() == events.groupby(["id", "item"]).size().to_dict()

    for row in project.read_frame("s__entity_profiles").query("column_name == 'item'").itertuples():
        counts = long[row.id].sort_index()
        assert (row.levels, row.top_level) == (len(counts), counts.idxmax())
        assert (row.top_share, row.entropy) == pytest.approx(
            (counts.max() / counts.sum(), stats.entropy(counts, base=2))
        )


def test_entity_labels(project, events):
    actual = project.read_frame("s__entity_labels").set_index("id").sort_index()
    sizes = events.groupby("id").size()
    totals = events.fillna({"outcome": ""}).groupby("outcome").size()[actual.label.fillna("")]
    assert list(actual.target_count) == list(sizes)
    np.testing.assert_allclose(actual.label_percent, sizes.values / totals.values)


def test_level_labels(project, events):
    actual = project.read_frame("s__level_labels").query("column_name == 'item'")
    labelled = events.dropna(subset="outcome")
    assert actual[actual.label.isna()].events.sum() == len(events) - len(labelled)
    assert actual.is_exclusive.any()
    for row in actual.dropna(subset="label").itertuples():
        has_level, has_label = labelled.item == row.level, labelled.outcome == row.label
        assert (row.events, row.is_exclusive) == ((has_level & has_label).sum(), not (has_level & ~has_label).any())
        assert (row.label_percent, row.lift) == pytest.approx(
            (has_level[has_label].mean(), has_level[has_label].mean() / has_level.mean())
        )
        smoothed = [(has_level[side].sum() + 0.5) / (side.sum() + 1) for side in (has_label, ~has_label)]
        assert row.weight_of_evidence == pytest.approx(np.log(smoothed[0] / smoothed[1]))
        entity_has_level, entity_has_label = has_level.groupby(labelled.id).any(), has_label.groupby(labelled.id).any()
        if not entity_has_level.all():
            assert row.z_score**2 == pytest.approx(
                stats.chi2_contingency(pd.crosstab(entity_has_level, entity_has_label), False)[0]
            )
            assert row.z_score * np.corrcoef(entity_has_level, entity_has_label)[0, 1] >= -1e-12


def test_column_scores(project, events):
    actual, labelled = project.read_frame("s__column_scores").set_index("column_name"), events.dropna(subset="outcome")
    for column in SET["categorical"]:
        row, table = actual.loc[column], pd.crosstab(labelled[column], labelled.outcome).values
        prior, within, sizes = (
            table.sum(0) / table.sum(),
            table / table.sum(1, keepdims=True),
            table.sum(1) / table.sum(),
        )
        gain = mutual_info_score(labelled[column], labelled.outcome) / np.log(2)
        assert (row.label_entropy, row.information_gain) == pytest.approx((stats.entropy(prior, base=2), gain))
        assert row.gini_gain == pytest.approx(sizes @ (within**2).sum(1) - (prior**2).sum())
        assert (row.label_error, row.label_error_after) == pytest.approx((1 - prior.max(), 1 - sizes @ within.max(1)))
        assert row.gain_ratio == pytest.approx(gain / stats.entropy(sizes, base=2))
        assert row.column_entropy == pytest.approx(stats.entropy(events[column].value_counts(), base=2))


def test_ids_and_noise_rank_last_though_they_gain_most(project):
    actual = project.read_frame("s__column_scores").set_index("column_name")
    assert actual.information_gain["item"] < actual.information_gain[["row_id", "noise"]].min()
    assert actual["rank"]["item"] == 1
    assert list(actual.held_out_gain[["row_id", "noise"]]) == [0, 0]


def test_held_out_gain_by_leaving_each_entity_out(project, events):
    labelled = events.dropna(subset="outcome")
    shares, labels = pd.crosstab(labelled.id, labelled.item, normalize="index"), labelled.groupby("id").outcome.first()

    def gain(entity, strength):
        others, alike = shares.drop(entity), labels.drop(entity) == labels[entity]
        prior = (alike.sum() + 0.5) / (len(alike) + 1)
        return shares.loc[entity] @ np.log2(
            (others[alike].sum() + strength * prior) / (others.sum() + strength) / prior
        )

    gains = [[gain(entity, strength) for entity in shares.index] for strength in (0.25, 2, 16, 128)]
    actual = project.read_frame("s__column_scores").set_index("column_name").held_out_gain["item"]
    assert actual == pytest.approx(
        max(np.mean(entity_gains) - 2 * stats.sem(entity_gains) for entity_gains in gains), abs=1e-8
    )


def test_numeric_stats(project, events):
    actual = project.read_frame("s__numeric_stats")
    for column, label, values in [
        ("paid", None, events.paid),
        ("paid", "mid", events.paid[events.outcome == "mid"]),
        ("sum_paid", None, events.groupby("id").paid.sum(min_count=1)),
        ("lines.price", None, pd.concat([events.paid, pd.Series([2.0] * len(events))])),
        ("pairs[1]", "low", events.id[events.outcome == "low"]),
    ]:
        (row,) = actual[
            (actual.column_name == column) & (actual.label == label if label else actual.scope == "all")
        ].to_dict("records")
        assert [row[key] for key in ("count", "mean", "stddev", "min", "q1", "median", "q3", "max")] == pytest.approx(
            list(values.describe())
        )
        assert row["nulls"] == values.isna().sum()


def test_vectors_equal_the_hand_recipe_level_by_level(project):
    rows = project.spark.table(f"{project.schema}.rows").where("id is not null")
    collected = rows.groupBy("id").agg(F.collect_list(F.coalesce("item", F.lit("NULL_VALUE"))).alias("words"))
    spark_ml_model = feature.CountVectorizer(inputCol="words", outputCol="counts").fit(collected)
    expected = to_dense(row.counts for row in spark_ml_model.transform(collected).orderBy("id").collect())
    levels = [level for column, level in project.read_positions() if column == "item"]
    vocabulary = spark_ml_model.vocabulary
    assert sorted(levels) == sorted(vocabulary)
    np.testing.assert_array_equal(
        project.read_vectors("item_vector"), expected[:, [vocabulary.index(level) for level in levels]]
    )
    np.testing.assert_array_equal(
        project.read_vectors(), np.hstack([project.read_vectors(f"{name}_vector") for name in SET["categorical"]])
    )


def test_positions_go_by_column_then_count_then_level(project, events):
    def ordered(column):
        return sorted(events[column].value_counts().items(), key=lambda pair: (-pair[1], pair[0]))

    assert project.read_positions() == [
        (column, level) for column in SET["categorical"] for level, _ in ordered(column)
    ]


def test_pca_equals_scikit_learn(project):
    features = project.read_vectors()
    expected = PCA(6, svd_solver="full").fit(features)
    np.testing.assert_allclose(project.read_vectors("pca_features"), expected.transform(features), atol=1e-5)
    embeddings = [json.loads(pca) for (pca,) in project.run_sql("select pca from s__embeddings order by id")]
    np.testing.assert_allclose(embeddings, expected.transform(features), atol=1e-5)
    variances = project.run_sql(
        "select explained_variance, explained_variance_ratio from s__components order by component"
    )
    np.testing.assert_allclose(
        np.transpose(variances), [expected.explained_variance_, expected.explained_variance_ratio_]
    )
    loadings = project.read_frame("s__loadings").pivot(index="component", columns="position", values="weight")
    np.testing.assert_allclose(loadings, expected.components_, atol=1e-6)


def test_the_saved_pipeline_gives_the_table(project):
    stages = [type(stage).__name__ for stage in project.assert_pipeline_gives_table().stages]
    assert stages == ["CountVectorizerModel"] * 4 + ["VectorAssembler", "PCAModel", "StandardScalerModel"]


def test_thrift_reads_every_table_and_the_docs_name_every_column(project):
    for part in OUTPUT_TABLES[1:]:
        assert project.run_sql(f"select * from s__{part} limit 1")[0][-1] == 1
    models = {node.name: node for node in project.run_dbt("parse").nodes.values()}
    for table in TABLES["models"]:
        assert len(project.run_sql(f"select * from s__{table} limit 1")) == 1
        documented, actual = (
            set(models[f"s__{table}"].columns),
            set(project.spark.table(f"{project.schema}.s__{table}").columns),
        )
        assert documented == actual - ({"paid"} if table == "events" else set())


def test_a_growing_source_changes_no_table_and_the_source_test_notices(project):
    project.spark.sql(f"insert into {project.schema}.rows select * from {project.schema}.rows limit 10")
    results = project.run_dbt("build", "--select", "s__levels", "s__audit", "s__collected_accounts_for_source")
    assert [(result.node.name, result.failures) for result in results if result.status == "warn"] == [
        ("s__collected_accounts_for_source", 10)
    ]
    assert (project.read_audit()["rows_read"], project.run_sql("select sum(events) from s__levels")) == (
        3025,
        [(3000 * 4,)],
    )

    project.create_table("rows", f"select * from {project.schema}.plain limit 5")
    with pytest.raises(TallyvecError, match="accounts_for_source"):
        project.run_dbt("test", "--select", "s__collected_accounts_for_source")
