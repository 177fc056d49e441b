"""The fit on rows in memory, against scikit-learn and pandas."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.feature_selection import f_classif, f_regression
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, TargetEncoder

from support.unfitted import resolve_test_config
from tallyvec.aggregation.aggregator import aggregate_events
from tallyvec.aggregation.key_hash import compute_key_hash
from tallyvec.errors import TallyvecError
from tallyvec.local import training_data
from tallyvec.local.loaded_model import LoadedModel
from tallyvec.local.training_data import fit_aggregated_events
from tallyvec.model import block_matrix

ENTITY_COUNT = 120
CUTOFFS = pd.to_datetime(["2026-01-20", "2026-02-20"])


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    plans = rng.choice(list("abcd"), ENTITY_COUNT, p=[0.1, 0.4, 0.3, 0.2])
    return pd.DataFrame(
        {
            "id": range(ENTITY_COUNT),
            "plan": plans,
            "age": np.where(rng.random(ENTITY_COUNT) < 0.1, np.nan, rng.integers(18, 40, ENTITY_COUNT)),
            "churned": rng.integers(2, size=ENTITY_COUNT),
            "segment": rng.choice(list("xyz"), ENTITY_COUNT),
            "spend": rng.normal(100 + 30 * (plans == "b"), 10),
        }
    )


@pytest.fixture(scope="module")
def events(people):
    rng = np.random.default_rng(1)
    event_count = 12 * ENTITY_COUNT
    rows = pd.DataFrame(
        {
            "id": np.arange(event_count) % ENTITY_COUNT,
            "item": [f"i{rank}" for rank in rng.zipf(1.5, event_count) % 30],
            "paid": np.where(rng.random(event_count) < 0.3, np.nan, rng.random(event_count)),
            "day": pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.integers(60, size=event_count), "D"),
        }
    )
    return rows.merge(people)


def fit_and_transform(rows, **options):
    """Return `features` as a frame whose columns are the positions' names, and the PCA scores."""
    config = resolve_test_config({"pca": False} | options)
    if config.select:
        # The macros accept selection by label only with a `fit_where`.
        config = replace(config, fit_where=None)
    stored_model = fit_aggregated_events(config, aggregate_events(config, rows))
    matrix = LoadedModel(stored_model).transform(rows)
    return pd.DataFrame(matrix.features.toarray(), columns=matrix.names), np.stack(matrix.entities.pca)


def get_levels(features):
    return [name.partition("=")[2] for name in features]


def count_items(events, **params):
    vectorizer = CountVectorizer(analyzer=list, **params)
    counts = vectorizer.fit_transform(events.groupby("id").item.agg(list))
    return pd.DataFrame(counts.toarray(), columns=vectorizer.get_feature_names_out())


@pytest.mark.parametrize("params", [{}, {"min_df": 10}, {"min_df": 0.25}, {"binary": True}])
def test_counts_equal_count_vectorizer(events, params):
    features, _ = fit_and_transform(events, categorical={"item": params})
    expected = count_items(events, **params)
    event_counts = events.item.value_counts()
    assert get_levels(features) == sorted(expected, key=lambda level: (-event_counts[level], level))
    np.testing.assert_array_equal(features, expected[get_levels(features)])


def test_tfidf_with_a_position_for_rare_levels_equals_tfidf_transformer(events):
    features, _ = fit_and_transform(events, categorical={"item": {"weighting": "tfidf", "min_df": 10, "other": True}})
    is_common = events.item.isin(count_items(events, min_df=10).columns)
    counts = count_items(events.assign(item=events.item.where(is_common, "OTHER_VALUE")))[get_levels(features)]
    # scikit-learn adds 1 to Spark's inverse document frequency.
    np.testing.assert_allclose(features, counts * (TfidfTransformer().fit(counts).idf_ - 1))


def test_an_event_with_a_null_value_does_not_count_for_the_vocabulary(events):
    features, _ = fit_and_transform(events, categorical={"item": {"value": "paid", "min_df": 10}})
    assert set(get_levels(features)) == set(count_items(events.dropna(subset="paid"), min_df=10))
    expected = events.pivot_table("paid", "id", "item", "sum", fill_value=0)
    np.testing.assert_allclose(features, expected[get_levels(features)])


def test_one_hot_encoding_equals_one_hot_encoder(events, people):
    features, _ = fit_and_transform(events, attributes=["plan"])
    levels = [*people.plan.value_counts().index, "NULL_VALUE"]
    assert get_levels(features) == levels
    np.testing.assert_array_equal(
        features, OneHotEncoder(categories=[levels]).fit_transform(people[["plan"]]).toarray()
    )


def assert_equals_target_encoder(features, people, label):
    """Assert that each row of `features` is encoded by a TargetEncoder fitted on the other folds of `people`."""
    folds = np.array([compute_key_hash([key], as_written=False) % 5 for key in people.id.tolist()])
    for fold in range(5):
        training_rows = people[folds != fold].dropna(subset=label)
        encoder = TargetEncoder(smooth=20).fit(training_rows[["plan"]], training_rows[label])
        np.testing.assert_allclose(features[folds == fold], encoder.transform(people[folds == fold][["plan"]]))


@pytest.mark.parametrize("label", ["churned", "segment", "spend"])
def test_target_encoding_equals_target_encoder(people, label):
    people = people.assign(**{label: people[label].where(people.id % 7 > 0)})
    features, _ = fit_and_transform(people, attributes={"plan": "target"}, label=label)
    assert_equals_target_encoder(features, people, label)


def test_the_rows_of_an_entity_share_one_weight_and_other_rows_have_none(people):
    config = resolve_test_config({"attributes": {"plan": "target"}, "label": "spend", "pca": False})
    events = aggregate_events(config, people)
    # The entities 0 to 19 have 5 rows each, of which the first is no training row.
    entity_indices = np.arange(ENTITY_COUNT) // 5
    is_training = (np.arange(ENTITY_COUNT) % 5 > 0) & (entity_indices < 20)
    columns = events.columns | {training_data.KEY_HASH: entity_indices}
    data = training_data.LocalTrainingData(config, columns, events.collect_labels(), entity_indices, is_training)

    (sums,) = data.sum_labels(config.attributes, is_numeric=True)
    actual = sums.to_pandas().groupby("level")[["rows", "total"]].sum()
    entity_means = people.assign(entity=entity_indices)[is_training].groupby(["plan", "entity"]).spend.mean()
    np.testing.assert_allclose(actual, entity_means.groupby("plan").agg(["count", "sum"]))
    assert data.entity_count == 20
    assert data.level_counts["plan"].to_pandas().set_index("level").entities.to_dict() == actual.rows.round().to_dict()


@pytest.mark.parametrize(("impute", "strategy"), [("median", "median"), ("mean", "mean"), ("mode", "most_frequent")])
def test_numbers_equal_simple_imputer_and_are_standardized(events, people, impute, strategy):
    features, _ = fit_and_transform(events, numeric={"age": {"impute": impute, "missing_flag": True}})
    ages, is_missing = SimpleImputer(strategy=strategy, add_indicator=True).fit_transform(people[["age"]]).T
    expected = np.column_stack([(ages - ages.mean()) / ages.std(ddof=1), is_missing])
    np.testing.assert_allclose(features, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("by", "label", "compute_scores"),
    [
        ("variance", "segment", lambda features, _: features.var().to_numpy()),
        ("label", "segment", lambda features, labels: f_classif(features, labels)[0]),
        ("label", "spend", lambda features, labels: f_regression(features, labels)[0]),
    ],
)
def test_selection_and_scaling(events, people, by, label, compute_scores):
    all_features, _ = fit_and_transform(events, categorical=["item"])
    features, _ = fit_and_transform(
        events, categorical=["item"], label=label, select={"top": 6, "by": by}, scale=True, fit_where="true"
    )
    expected = all_features.iloc[:, np.sort(np.argsort(-compute_scores(all_features, people[label]))[:6])]
    pd.testing.assert_frame_equal(features, expected / expected.std())


@pytest.mark.parametrize("over", ["counted", "all"])
@pytest.mark.parametrize("block_values", [block_matrix.BLOCK_VALUES, 100])
def test_pca_equals_scikit_learns_in_any_number_of_blocks(events, over, block_values, monkeypatch):
    for module in (block_matrix, training_data):
        monkeypatch.setattr(module, "BLOCK_VALUES", block_values)
    pca = {"components": 3, "over": over}
    features, scores = fit_and_transform(events, categorical=["item"], numeric=["age"], pca=pca)
    pca_input = features if over == "all" else features.drop(columns="age")
    np.testing.assert_allclose(scores, PCA(3, svd_solver="full").fit_transform(pca_input), atol=1e-6)


def test_under_a_spine_the_vocabulary_counts_entities_and_pca_reads_rows(events):
    spine = pd.MultiIndex.from_product([range(ENTITY_COUNT), CUTOFFS], names=["id", "cutoff"]).to_frame(index=False)
    categorical = {"item": {"min_df": 10, "weighting": "tfidf"}}
    config = {"categorical": categorical, "time": "day", "pca": {"components": 2}}
    config = resolve_test_config(config | {"spine": {"from": "spine"}})
    stored_model = fit_aggregated_events(config, aggregate_events(config, events, spine=spine))
    matrix = LoadedModel(stored_model).transform(events, spine=spine)

    levels = get_levels(matrix.names)
    entity_counts = count_items(events[events.day < CUTOFFS[-1]], min_df=10)
    assert set(levels) == set(entity_counts)
    assert stored_model.entity_count == len(entity_counts) == ENTITY_COUNT
    earlier_events = spine.merge(events).query("day < cutoff")
    counts = pd.crosstab([earlier_events.id, earlier_events.cutoff], earlier_events.item)
    counts = counts.reindex(pd.MultiIndex.from_frame(spine), fill_value=0)[levels]
    expected = counts.to_numpy() * (TfidfTransformer().fit(entity_counts[levels]).idf_ - 1)
    np.testing.assert_allclose(matrix.features.toarray(), expected)
    expected_scores = PCA(2, svd_solver="full").fit_transform(expected)
    np.testing.assert_allclose(np.stack(matrix.entities.pca), expected_scores, atol=1e-6)


def test_fit_where_is_rejected(events):
    with pytest.raises(TallyvecError, match="`fit_where` is SQL"):
        fit_and_transform(events, categorical=["item"], fit_where="id < 50")
