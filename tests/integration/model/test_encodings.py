"""Attributes, numeric columns, weighting, scaling and selection, against scikit-learn and Spark ML."""

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import feature
from sklearn.feature_selection import f_classif, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from support.events import make_random_events
from support.project import to_dense

ENTITIES = 400
ATTRIBUTES = {
    "hot": "onehot",
    "dropped": {"drop_last": True},
    "index": "index",
    "by.name": {"encoding": "index", "order": "alphabet_asc"},
    "binary": "binary",
    "frequency": "frequency",
    "target": "target",
}
NUMERIC = {
    "age": {"missing_flag": True},
    "by_mean": {"impute": "mean"},
    "by_mode": {"impute": "mode", "standardize": False},
    "fixed": {"impute": -1, "standardize": False},
    "constant": {},
    "unknown": {},
    "sum_paid": {},
}
CATEGORICAL = {
    "item": {"min_df": 12, "other": True, "weighting": "tfidf"},
    "shop": {"weighting": "share"},
    "tags": {"split": "|", "binary": True},
    "codes": {"max_levels": 2},
}


@pytest.fixture(scope="module")
def people():
    """The first 300 are fitted on. Only the others have the plan `new`, or none."""
    rng = np.random.default_rng(0)
    plan = rng.choice(list("abcde"), ENTITIES, p=[0.1, 0.4, 0.25, 0.2, 0.05]).astype(object)
    plan[-2:] = "new", None
    age = rng.integers(18, 80, ENTITIES).astype(float)
    frame = pd.DataFrame(
        {"id": range(ENTITIES), "old": (age > 50).astype(int), "kind": rng.choice(list("xyz"), ENTITIES)}
    )
    frame["spend"] = rng.normal(100 + 30 * (plan == "b"), 10)
    age[::11] = np.nan
    return frame.assign(
        **dict.fromkeys(ATTRIBUTES, plan),
        **dict.fromkeys(["age", "by_mean", "by_mode", "fixed"], age),
        constant=0.1,
        unknown=np.nan,
        unique=frame.id.astype(str),
    )


@pytest.fixture(scope="module")
def events():
    rows = make_random_events(2, events=4000, entities=ENTITIES).drop(columns="outcome")
    return rows.assign(tags=np.random.default_rng(3).choice(["x|y", " y | z|", "x|x", None], len(rows)))


@pytest.fixture(scope="module")
def project(module_project, people, events):
    module_project.create_table("people", people)
    module_project.create_table("events", events)
    joined = f"{module_project.schema}.events join {module_project.schema}.people using (id)"
    module_project.create_table(
        "rows", f"select *, if(shop = 'east', null, array(1d, 1d, id % 2 + 2)) as codes from {joined}"
    )
    fit = {"fit_where": "id < 300"}
    plain = fit | {"categorical": ["item"], "attributes": ["hot"], "numeric": ["age"]}
    module_project.run(
        s=fit
        | {
            "categorical": CATEGORICAL,
            "attributes": ATTRIBUTES,
            "numeric": NUMERIC,
            "sum": ["paid"],
            "label": "old",
            "pca": {"components": 3},
        },
        classes=fit
        | {"from": "people", "attributes": {"target": "target", "unique": "target"}, "label": "kind", "pca": False},
        amount=fit
        | {
            "from": "people",
            "attributes": {"target": "target", "hot": "onehot"},
            "label": "spend",
            "pca": False,
            "select": {"top": 3, "by": "label"},
        },
        plain=plain | {"pca": False},
        scaled=plain
        | {
            "label": "kind",
            "scale": True,
            "select": {"top": 12, "by": "label"},
            "pca": {"over": "all", "components": 0.6},
        },
        by_variance=plain | {"select": {"top": 5}, "pca": False},
    )
    return module_project


def read_block(project, column, name="s"):
    return project.read_vectors(name=name)[
        :, [column_name == column for column_name, _ in project.read_positions(name)]
    ]


def read_levels(project, column):
    return [level for column_name, level in project.read_positions() if column_name == column]


def test_one_hot_tells_unseen_from_null(project, people):
    assert read_levels(project, "hot") == [*people.hot[:300].value_counts().index, "NULL_VALUE"]
    encoder = OneHotEncoder(categories=[read_levels(project, "hot")], handle_unknown="ignore", sparse_output=False)
    expected = encoder.fit_transform(people[["hot"]].fillna("NULL_VALUE"))
    np.testing.assert_array_equal(read_block(project, "hot"), expected)
    assert expected[-2:].sum(axis=1).tolist() == [0, 1]
    np.testing.assert_array_equal(read_block(project, "dropped"), expected[:, :4])


def test_index_binary_and_frequency(project, people):
    fitted = project.spark.table(f"{project.schema}.people").where("id < 300").select("id", "hot")
    spark_ml_rows = (
        feature.StringIndexer(inputCol="hot", outputCol="i").fit(fitted).transform(fitted).orderBy("id").collect()
    )
    index = read_block(project, "index")[:, 0]
    assert list(index[:300]) == [row.i for row in spark_ml_rows]
    assert list(index[-2:]) == [6, 5]
    np.testing.assert_array_equal(
        read_block(project, "by.name")[:300], OrdinalEncoder().fit_transform(people[["hot"]][:300])
    )
    np.testing.assert_array_equal(read_block(project, "binary") @ [4, 2, 1], index)
    shares = people.hot[:300].value_counts(normalize=True)
    np.testing.assert_allclose(read_block(project, "frequency")[:, 0], people.hot.map(shares).fillna(0))


@pytest.mark.parametrize("name, label", [("s", "old"), ("classes", "kind"), ("amount", "spend")])
def test_target_encoding_is_scikit_learns_without_the_entitys_fold(project, people, name, label):
    folds = np.array(project.run_sql("select pmod(xxhash64(string(id)), 5) from people order by id"))[:, 0]
    plans = people[["target"]].fillna("null")
    actual = read_block(project, "target", name)
    for fold in range(5):
        others = (folds != fold) & (people.id < 300)
        expected = TargetEncoder(smooth=20).fit(plans[others], people[label][others]).transform(plans[folds == fold])
        np.testing.assert_allclose(actual[folds == fold], expected)


def test_target_encoding_of_a_unique_column_predicts_nothing(project, people):
    actual = read_block(project, "unique", "classes")
    assert len(np.unique(actual, axis=0)) == 5
    assert roc_auc_score(people.kind[:300] == "x", actual[:300, 0]) < 0.55


def test_numeric_columns(project, people):
    def impute(**params):
        return SimpleImputer(**params).fit(people[["age"]][:300]).transform(people[["age"]])[:, 0]

    def standardize(values):
        return (values - values[:300].mean()) / values[:300].std(ddof=1)

    np.testing.assert_allclose(
        read_block(project, "age"), np.column_stack([standardize(impute(strategy="median")), people.age.isna()])
    )
    np.testing.assert_allclose(read_block(project, "by_mean")[:, 0], standardize(impute(strategy="mean")), atol=1e-12)
    np.testing.assert_allclose(read_block(project, "by_mode")[:, 0], impute(strategy="most_frequent"))
    np.testing.assert_allclose(read_block(project, "fixed")[:, 0], people.age.fillna(-1))
    assert not read_block(project, "constant").any()
    assert not read_block(project, "unknown").any()
    assert read_block(project, "sum_paid")[:300].std(ddof=1) == pytest.approx(1)


def test_counted_columns(project, events):
    def count_levels(rows, column):
        return pd.crosstab(rows.id.values, rows[column].fillna("NULL_VALUE").values).reindex(
            columns=read_levels(project, column)
        )

    items = events.item.fillna("NULL_VALUE")
    entity_counts = events.id[events.id < 300].groupby(items).nunique()
    raw = count_levels(events.assign(item=items.where(items.map(entity_counts) >= 12, "OTHER_VALUE")), "item").values
    np.testing.assert_allclose(read_block(project, "item"), raw * np.log(301 / ((raw[:300] > 0).sum(axis=0) + 1)))
    shops = count_levels(events, "shop").values
    np.testing.assert_allclose(read_block(project, "shop"), shops / shops.sum(axis=1, keepdims=True))
    tags = events.assign(tags=events.tags.str.replace("|", " ").str.split()).explode("tags")
    np.testing.assert_array_equal(read_block(project, "tags"), count_levels(tags, "tags") > 0)
    assert len(read_levels(project, "codes")) == 2
    np.testing.assert_array_equal(
        read_block(project, "codes")[:, 0], 2 * (events.shop != "east").groupby(events.id).sum()
    )


def test_attributes_and_numbers_bypass_pca_and_still_predict_the_label(project, people):
    counted = sum(column in CATEGORICAL for column, _ in project.read_positions())
    reduced = project.read_vectors("pca_features")
    np.testing.assert_array_equal(reduced[:, 3:], project.read_vectors()[:, counted:])
    assert np.abs(reduced[:300, :3].mean(axis=0)).max() < 1e-9
    assert (
        LogisticRegression(max_iter=2000).fit(reduced[:300], people.old[:300]).score(reduced[300:], people.old[300:])
        > 0.9
    )


@pytest.mark.filterwarnings("ignore:.*(constant|invalid value)")
def test_selection_and_scaling(project, people):
    all_features = project.read_vectors(name="plain")
    names = project.read_positions("plain")
    best = np.sort(np.argsort(-np.nan_to_num(f_classif(all_features[:300], people.kind[:300])[0]))[:12])
    assert project.read_positions("scaled") == [names[index] for index in best]
    np.testing.assert_allclose(
        project.read_vectors(name="scaled"), all_features[:, best] / all_features[:300, best].std(axis=0, ddof=1)
    )
    assert type(project.read_rows("scaled__vectors")[0].features).__name__ == "SparseVector"
    assert project.read_positions("by_variance") == [
        names[index] for index in np.sort(np.argsort(-all_features[:300].var(axis=0))[:5])
    ]

    plans = pd.get_dummies(people.hot[:300])
    strongest = plans.columns[np.argsort(-f_regression(plans, people.spend[:300])[0])[:2]]
    assert set(project.read_positions("amount")) == {("target", "target"), *(("hot", plan) for plan in strongest)}


@pytest.mark.parametrize("name", ["s", "classes", "scaled"])
def test_the_saved_pipeline_gives_the_table(project, name):
    project.assert_pipeline_gives_table(name)


def test_a_pinned_model_gives_the_fits_vectors(project):
    before = project.read_rows("s__vectors", "id")
    config = {"categorical": CATEGORICAL, "attributes": ATTRIBUTES, "numeric": NUMERIC, "sum": ["paid"]}
    project.run(scoring=config | {"pca": {"components": 3}, "model": {"set": "s", "version": 1}})
    for column in ("features", "pca_features"):
        np.testing.assert_allclose(
            project.read_vectors(column, "scoring"), to_dense(row[column] for row in before), atol=1e-12
        )


def test_more_attributes_than_one_scan_reads_are_all_counted_and_encoded(make_spark_project):
    project = make_spark_project()
    values = np.random.default_rng(0).choice(np.array(["a", "b", "c", None], object), (30, 52))
    rows = pd.DataFrame(values).add_prefix("a")
    # An entity's second row has a null in place of `a0`.
    project.create_table("rows", pd.concat([rows, rows.assign(a0=None)]).reset_index(names="id"))
    project.run(s={"attributes": list(rows), "pca": False})
    expected = pd.get_dummies(rows.fillna("NULL_VALUE"))
    assert {f"{row.column_name}_{row.level}": row.entities for row in project.read_rows("s__levels")} == dict(
        expected.sum()
    )
    names = [f"{column}_{level}" for column, level in project.read_positions()]
    np.testing.assert_array_equal(project.read_vectors(), expected.reindex(columns=names, fill_value=False))
