"""Label copies are found, and noise, identifiers and ordinary predictors are not."""

import numpy as np
import pyarrow as pa
import pytest

from tallyvec.model import count_vectorizer
from tallyvec.model.attributes import LookupEncoder
from tallyvec.model.label_copies import find_label_copies
from tallyvec.model.numbers import NumericEncoder

NULL_TOKEN = "NULL_VALUE"


def make_number(values):
    return NumericEncoder(column="x", input="x", fill=3, mean=1, stddev=2, has_flag=False), pa.array(
        values, from_pandas=True
    )


def make_attribute(values):
    column = pa.array([str(value) for value in values])
    levels = column.unique()
    table = np.zeros((5, len(levels) + 1, 1))
    return LookupEncoder(column="x", input="x", levels=levels, table=table, feature_levels=["target"]), column


def make_counted(rows):
    """Each of `rows` is a list of levels, or a dict from level to value."""
    levels = sorted({level for row in rows for level in row})
    counts = pa.table({"level": levels, "entities": [2] * len(levels)})
    encoder = count_vectorizer.fit_count_vectorizer(
        "x", counts, len(rows), count_vectorizer.CountOptions(weighting="log")
    )
    is_map = isinstance(rows[0], dict)
    return encoder, pa.array(rows, pa.map_(pa.string(), pa.float64()) if is_map else pa.list_(pa.string()))


def is_copy(feature, labels, entities=None):
    encoder, column = feature
    entities = np.arange(len(labels)) if entities is None else entities
    is_numeric = labels.dtype == float
    names = find_label_copies([encoder], {"x": column}, labels, entities, is_numeric=is_numeric, null_token=NULL_TOKEN)
    return names == ["x"]


def draw_levels(rng, level_count=300):
    return [f"level{index}" for index in rng.integers(level_count, size=rng.integers(1, 6))]


def draw_labels(rng, kind, row_count):
    if kind == "amount":
        return rng.lognormal(size=row_count)
    if kind == "zero-inflated amount":
        return rng.lognormal(size=row_count) * rng.integers(2, size=row_count)
    probabilities = {"two classes": [0.5, 0.5], "rare class": [0.97, 0.03], "four classes": [0.4, 0.3, 0.2, 0.1]}[kind]
    return rng.choice(len(probabilities), row_count, p=probabilities)


CLASS_KINDS = ["two classes", "rare class", "four classes"]
KINDS = [*CLASS_KINDS, "amount", "zero-inflated amount"]
COPIES = {
    "number": lambda rng, labels: make_number(-np.exp(labels / 9)),
    "number with nulls": lambda rng, labels: make_number(np.where(rng.random(len(labels)) < 0.4, np.nan, labels)),
    "value": lambda rng, labels: make_counted([dict.fromkeys(draw_levels(rng), float(label + 1)) for label in labels]),
    "one level's value": lambda rng, labels: make_counted(
        [dict.fromkeys(draw_levels(rng), rng.random() * 9) | {"copy": float(label)} for label in labels]
    ),
}
MISSINGNESS = {
    "number": lambda rng, labels: make_number(np.where(labels == 0, np.nan, rng.normal(3, 1, len(labels)))),
    "constant": lambda rng, labels: make_number(np.where(labels == 0, np.nan, 3)),
    "identifier": lambda rng, labels: make_attribute([rng.random() if label else NULL_TOKEN for label in labels]),
    "events": lambda rng, labels: make_counted([draw_levels(rng) if label else [] for label in labels]),
    "null events": lambda rng, labels: make_counted([draw_levels(rng) if label else [NULL_TOKEN] for label in labels]),
}
NOISE = {
    "number": lambda rng, count: make_number(np.where(rng.random(count) < 0.5, np.nan, rng.normal(size=count))),
    "mostly null": lambda rng, count: make_number(np.where(rng.random(count) < 0.95, np.nan, rng.normal(size=count))),
    "identifier": lambda rng, count: make_attribute(range(count)),
    "rare levels": lambda rng, count: make_attribute(rng.integers(count // 2, size=count)),
    "events": lambda rng, count: make_counted([draw_levels(rng, count) for _ in range(count)]),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", COPIES)
def test_a_function_of_the_label_is_a_copy(name, kind):
    rng = np.random.default_rng(0)
    labels = draw_labels(rng, kind, 400)
    assert is_copy(COPIES[name](rng, labels), labels)


@pytest.mark.parametrize("kind", [*CLASS_KINDS, "zero-inflated amount"])
@pytest.mark.parametrize("name", MISSINGNESS)
def test_a_feature_that_is_missing_exactly_where_the_label_is_zero_is_a_copy(name, kind):
    rng = np.random.default_rng(1)
    labels = draw_labels(rng, kind, 400)
    assert is_copy(MISSINGNESS[name](rng, labels), labels)


@pytest.mark.parametrize("kind", CLASS_KINDS)
def test_recoded_classes_are_a_copy(kind):
    rng = np.random.default_rng(2)
    labels = draw_labels(rng, kind, 400)
    codes = labels + 4 * rng.integers(3, size=400)
    assert is_copy(make_attribute(codes), labels)
    assert is_copy(make_number(codes), labels)
    assert is_copy(make_counted([[*draw_levels(rng), f"code{code}"] for code in codes]), labels)


def test_an_amount_as_an_attribute_is_a_copy():
    labels = np.arange(300) % 50 * 1.5
    assert is_copy(make_attribute(labels), labels)


def test_events_that_only_positives_have_are_a_copy_even_if_some_lack_them():
    rng = np.random.default_rng(3)
    labels = draw_labels(rng, "two classes", 400)
    assert is_copy(make_counted([draw_levels(rng) if label and rng.random() < 0.7 else [] for label in labels]), labels)


def test_twelve_rows_suffice_for_an_exact_copy_and_six_do_not():
    labels = np.arange(12) % 2
    assert is_copy(make_attribute(labels), labels)
    assert not is_copy(make_attribute(labels[:6]), labels[:6])


@pytest.mark.parametrize("kind", KINDS)
def test_noise_is_not_a_copy_in_small_samples(kind):
    rng = np.random.default_rng(4)
    false_positives = [
        (name, row_count)
        for name, make_feature in NOISE.items()
        for row_count in [2, 4, 6, 8, 12, 20, 40, 200] * 2
        if is_copy(make_feature(rng, row_count), draw_labels(rng, kind, row_count))
    ]
    assert false_positives == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_strong_predictor_is_not_a_copy(kind):
    rng = np.random.default_rng(5)
    labels = draw_labels(rng, kind, 1000)
    assert not is_copy(make_number(labels + rng.normal(0, 0.4, 1000)), labels)


def test_separating_one_of_three_classes_is_not_a_copy():
    labels = np.arange(300) % 3
    assert not is_copy(make_number(np.random.default_rng(6).random(300) + (labels == 0)), labels)


@pytest.mark.parametrize("kind", ["two classes", "amount"])
def test_an_identifier_is_not_a_copy_where_entities_have_several_rows(kind):
    entities = np.arange(600) % 50
    labels = draw_labels(np.random.default_rng(7), kind, 50)[entities]
    assert not is_copy(make_attribute(entities), labels, entities)
