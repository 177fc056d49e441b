"""Which sets the var `tallyvec_as_of` applies to."""

import pytest

from tallyvec.config.macros import call_macro


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"time": "t"}, "2026-07-01"),
        ({"days_since": ["birth_date"], "as_of": "2026-01-01", "static": True}, "2026-07-01"),
        ({}, None),
    ],
)
def test_the_var_applies_to_every_set_that_has_a_time_or_an_as_of(options, expected):
    config = {"from": "stg", "entity": ["id"], "categorical": ["c"]} | options
    variables = {"tallyvec_feature_sets": {"s": config}, "tallyvec_as_of": "2026-07-01"}
    assert call_macro("_resolve_feature_set", "s", variables=variables)["as_of"] == expected
