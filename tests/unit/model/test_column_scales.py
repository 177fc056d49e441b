"""The check on the variances of the columns that PCA reads."""

import numpy as np
import pyarrow as pa
import pytest

from tallyvec.errors import TallyvecError
from tallyvec.model.assembler import Assembler
from tallyvec.model.column_scales import check_column_scales
from tallyvec.model.count_vectorizer import CountVectorizer
from tallyvec.model.model import Model
from tallyvec.model.numbers import NumericEncoder


def make_vectorizer(name, is_valued=False):
    return CountVectorizer(
        column=name,
        input=name,
        output=name,
        levels=pa.array(["a", "b"]),
        binary=False,
        has_other=False,
        ignored_level=None,
        weighting="count",
        entity_counts=np.ones(2),
        fit_entity_count=2,
        is_valued=is_valued,
    )


INCOME = NumericEncoder(column="income", input="income", fill=0, mean=0, stddev=1, has_flag=False)
ENCODERS = [make_vectorizer("site"), make_vectorizer("bytes", is_valued=True), INCOME]


@pytest.mark.parametrize(
    "variances, selected, message",
    [
        ([2, 2, 4e15, 0], None, r"`bytes` is 1\.0e\+15 times that of `site`.*`weighting: log`"),
        ([2, 2, 0, 0, 4e15], None, r"`income` is 1\.0e\+15 times that of `site`.*`standardize: true`"),
        ([4, 4e15], np.array([1, 3]), "`bytes` is .* that of `site`"),
    ],
)
def test_a_dominant_column_in_arbitrary_units_raises(variances, selected, message):
    with pytest.raises(TallyvecError, match=message):
        check_column_scales(Model(ENCODERS, Assembler(selected)), np.array(variances), {"bytes"})


@pytest.mark.parametrize(
    "variances",
    [
        pytest.param([1e13, 1, 1, 1], id="skewed counts"),
        pytest.param([2, 2, 1e8, 1e8], id="ordinary amounts"),
        pytest.param([1e-6, 0, 1e8, 1e8], id="a rare level"),
        pytest.param([0, 0, 1e15, 1], id="a constant column"),
    ],
)
def test_other_variances_pass(variances):
    assert check_column_scales(Model(ENCODERS), np.array(variances), {"bytes"}) is None
