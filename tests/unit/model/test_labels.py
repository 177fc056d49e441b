"""The rule that tells a label with classes from a numeric one."""

import pyarrow as pa
import pytest

from tallyvec.errors import TallyvecError
from tallyvec.model.labels import find_distinct_labels, find_label_classes


def find_classes(labels, label_type="auto"):
    classes = find_label_classes(find_distinct_labels(pa.array(labels)), label_type)
    return None if classes is None else classes.to_pylist()


@pytest.mark.parametrize(
    ("labels", "is_numeric"),
    [(range(20), False), (range(21), True), ([0.0, 1.0, 2.0], False), ([0, 0.5, 1], True), ([0, 0.5], False)],
)
def test_a_label_is_numeric_by_its_values_and_not_their_type(labels, is_numeric):
    assert find_classes([None, *reversed(labels), *labels]) == (None if is_numeric else list(labels))


def test_label_type_overrides_the_values():
    assert find_classes([0, 1], "numeric") is None
    assert find_classes(range(30), "classes") == list(range(30))


@pytest.mark.parametrize(
    ("labels", "label_type", "message"),
    [
        ([None], "auto", "have none"),
        (["a", "b"], "numeric", "the label is string"),
        (range(500), "classes", "over 100 classes"),
    ],
)
def test_an_unusable_label_raises(labels, label_type, message):
    with pytest.raises(TallyvecError, match=message):
        find_classes(labels, label_type)
