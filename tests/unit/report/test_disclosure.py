"""Which counts are exact, and that a range says nothing of a small group's size."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyvec.report.disclosure import Count, CountTable, DisclosurePolicy, Share

POLICY = DisclosurePolicy(min_entities=11)


def publish_all(counts, policy=POLICY, entities=None):
    """Return the text of the total of `counts`, and then of each."""
    table = CountTable(policy, counts, entities)
    return [str(table.publish()), *(str(table.publish(columns=index)) for index in range(len(counts)))]


def test_counts_are_exact_if_no_group_is_small():
    assert publish_all([600, 389, 11, 0]) == ["1,000", "600", "389", "11", "0"]


@pytest.mark.parametrize("size", range(1, 11))
def test_the_last_count_that_would_reveal_a_small_group_is_a_bound(size):
    assert publish_all([1000 - size, size]) == ["1,000", "at least 990", "fewer than 11"]
    assert publish_all([600, 400 - size, size]) == ["1,000", "600", "at least 390", "fewer than 11"]


def test_small_groups_hide_each_other_only_if_their_union_is_large():
    assert publish_all([988, 6, 6]) == ["1,000", "988", "at least 2", "at least 2"]
    assert publish_all([992, 4, 4]) == ["1,000", "at least 990", "fewer than 11", "fewer than 11"]


def test_many_rows_of_few_entities_are_a_small_group():
    policy = DisclosurePolicy(11, max_rows_per_entity=12)
    assert publish_all([940, 60], policy, entities=[80, 5])[1] == "at least 880"
    assert publish_all([940, 60], policy, entities=[80, 30])[1] == "940"


def test_a_minimum_of_one_entity_makes_every_count_exact():
    table = CountTable(DisclosurePolicy(1), [[12, 0], [1, 5]], protected_rows=[0])
    assert [table.publish(0), table.publish(0, 0), table.publish(1, 0)] == [Count(12, 12), Count(12, 12), Count(1, 1)]


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), min_size=1, max_size=4), st.integers(1, 4))
def test_every_range_contains_its_count(counts, max_rows_per_entity):
    table = CountTable(DisclosurePolicy(11, max_rows_per_entity), counts, protected_rows=[0])
    for row_index, row in enumerate(counts):
        for columns, expected in [(slice(None), sum(row)), (0, row[0]), (1, row[1])]:
            count = table.publish(row_index, columns)
            assert count.low <= expected <= count.high


def test_a_bound_is_rounded_outwards():
    assert Share(Count(999_990, 10**6), Count(10**6, 10**6)).format_percent() == "at least 99.9%"
    assert Share(Count(0, 10), Count(10**6, 10**6)).format_percent() == "at most 0.1%"
