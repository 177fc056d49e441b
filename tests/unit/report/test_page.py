"""The page is the same, byte for byte, whatever the size of a small group. So no text, bar or coordinate reveals it."""

import re

import numpy as np
import pandas as pd
import pytest

from tallyvec.config.resolve import resolve_config
from tallyvec.report.data import ReportData
from tallyvec.report.page import render_page

SETTINGS = resolve_config("s", {"from": "rows", "entity": ["id"], "attributes": ["plan"], "label": "y"})
MIN_ENTITIES = 11


def build_frames(rows):
    """Return what `gather` queries for `rows`, which have the `level` of the attribute `plan` and a `label`."""
    labelled = rows.dropna()
    label_counts = labelled.label.value_counts()
    labels = label_counts[label_counts >= MIN_ENTITIES]
    level_counts = rows.level.value_counts()
    rare_counts = level_counts[level_counts < MIN_ENTITIES]
    top_levels = level_counts.drop(rare_counts.index).rename("events").reset_index()
    top_levels = top_levels.assign(column_name="plan", entities=top_levels.events, level_count=1)

    named = labelled[labelled.level.isin(top_levels.level)]
    cells = named.groupby(["level", named.label.where(named.label.isin(labels.index))], dropna=False).size()
    cells = cells.reset_index(name="row_count").assign(column_name="plan", entities=cells.to_numpy())
    rates = cells.row_count / cells.groupby("level").row_count.transform("sum")
    is_candidate = (rates > cells.label.map(labels) / len(labelled)) & (
        (cells.entities >= MIN_ENTITIES) | (rates > 0.5)
    )

    totals = {"row_count": len(rows), "max_rows_per_entity": 1, "unlabelled_entities": len(rows) - len(labelled)}
    totals |= {"labelled_row_count": len(labelled), "labelled_entities": len(labelled)}
    column_totals = {"column_name": "plan", "level_count": len(level_counts), "events": len(rows)}
    column_totals |= {"null_events": 0, "null_entities": 0, "rare_level_count": len(rare_counts)}
    column_totals |= {"rare_events": rare_counts.sum(), "rare_entities": rare_counts.sum()}
    audit = {"rows_read": len(rows), "entities": len(rows), "entities_without_label": len(rows) - len(labelled)}
    return {
        "audit": pd.DataFrame(audit.items(), columns=["metric", "value"]).assign(column_name=None, moment=None),
        "totals": pd.DataFrame([totals]),
        "labels": labels.reset_index(name="row_count").assign(entities=labels.to_numpy()),
        "column_totals": pd.DataFrame([column_totals]),
        "top_levels": top_levels,
        "tails": top_levels,
        "cells": cells,
        "candidates": cells[is_candidate],
        "withheld": pd.DataFrame([{"levels": len(rare_counts), "labels": len(label_counts) - len(labels)}]),
    }


def render_test_page(*groups, with_scatter=False):
    """Return the page for `groups`, each of which is a level, a label and a number of entities."""
    rows = pd.DataFrame(
        [(level, label) for level, label, size in groups for _ in range(size)], columns=["level", "label"]
    )
    frames = build_frames(rows)
    if with_scatter:
        frames["components"] = pd.DataFrame({"component": [0, 1], "explained_variance_ratio": [0.6, 0.4]})
        frames["loadings"] = pd.DataFrame({"component": [], "weight": []})
        frames["points"] = rows.assign(x=np.arange(len(rows)), y=np.arange(len(rows)) % 7)
    html = render_page(ReportData("s", SETTINGS, None, False, frames, MIN_ENTITIES))
    # matplotlib gives markers and clip paths random ids.
    return re.sub(r"\b[mp][0-9a-f]{10}\b", "id", html)


def assert_pages_are_equal(pages, *expected_texts):
    first, *others = pages
    assert all(other == first for other in others)
    assert [text for text in expected_texts if text not in first] == []


def test_large_groups_are_exact():
    html = render_test_page(("a", "yes", 30), ("a", "no", 11), ("b", "yes", 20), ("b", "no", 139))
    assert all(text in html for text in ("73%: 30 of 41", "87%: 139 of 159", "25.0% of all: 50 of 200", "<td>20.5%<"))


def test_a_rate_hides_its_complement_and_the_other_level_does_not_reveal_it():
    pages = [
        render_test_page(("a", "yes", 41 - size), ("a", "no", size), ("b", "yes", 39 + size), ("b", "no", 120 - size))
        for size in (0, 1, 10)
    ]
    assert_pages_are_equal(pages, "at least 75% of 41", "at least 69% of 159", "40.0% of all: 80 of 200")


def test_a_small_level_with_one_label_is_only_a_majority():
    pages = [
        render_test_page(("a", "yes", 12 - size), ("a", "no", size), ("b", "yes", 68 + size), ("b", "no", 120 - size))
        for size in (0, 1, 5)
    ]
    assert_pages_are_equal(pages, "at least 58% of 12")


def test_a_level_that_almost_covers_a_label_hides_the_rest_of_that_label():
    pages = [
        render_test_page(("a", "yes", 80 - size), ("a", "no", 20 + size), ("b", "yes", size), ("b", "no", 100 - size))
        for size in (1, 7)
    ]
    assert_pages_are_equal(pages, "at least 70% of 100", "at least 90% of 100")


def test_two_exact_rates_of_a_level_would_reveal_its_third_label():
    pages = [
        render_test_page(
            *[("a", "x", 50), ("a", "y", 50 - size), ("a", "z", size)],
            *[("b", "x", 50), ("b", "y", 50 + size), ("b", "z", 200 - size)],
        )
        for size in (0, 5)
    ]
    assert_pages_are_equal(pages, "50%: 50 of 100", "at least 40% of 100")


@pytest.mark.parametrize(
    ("label", "expected_texts"),
    [
        ("rare", ["40.0% of all: 400 of 1,000", "at least 59.0% of 1,000"]),
        (None, ["<dd>fewer than 11</dd>", "at least 990"]),
    ],
)
def test_a_withheld_or_missing_label_is_in_no_total_and_no_colour(label, expected_texts):
    pages = [
        render_test_page(("a", "x", 600 - size), ("a", label, size), ("a", "y", 400), with_scatter=True)
        for size in (1, 5)
    ]
    assert_pages_are_equal(pages, *expected_texts)


def test_a_withheld_level_is_in_no_share_no_rate_and_no_curve():
    pages = [
        render_test_page(("a", "x", 400), ("a", "y", 200 - size), ("b", "x", 100), ("b", "y", 300), ("rare", "y", size))
        for size in (1, 5)
    ]
    assert_pages_are_equal(
        pages, "<td>40.0%<", "<td>at least 59.0%<", "75%: 300 of 400", "at least 66% of at least 590"
    )


def test_a_curve_has_the_withheld_levels_only_as_their_mean():
    pages = [
        render_test_page(("a", "x", 100), ("b", "x", size), ("c", "x", 12 - size), ("d", "x", 4)) for size in (2, 6)
    ]
    assert_pages_are_equal(pages, "<svg", "4 levels, 3 of them withheld")


def test_the_rows_read_do_not_reveal_a_few_that_were_left_out():
    frames = build_frames(pd.DataFrame({"level": ["a"] * 100, "label": "x"}))
    pages = []
    for size in (1, 10):
        metrics = {"rows_read": 130 + size, "rows_left_out_no_time": 30, "rows_left_out_null_entity": size}
        audit = pd.DataFrame(metrics.items(), columns=["metric", "value"]).assign(column_name=None, moment=None)
        pages.append(render_page(ReportData("s", SETTINGS, None, False, frames | {"audit": audit}, MIN_ENTITIES)))
    assert_pages_are_equal(pages, "read</dt><dd>at least 130<", "time</dt><dd>30<", "entity</dt><dd>fewer than 11<")


def test_a_level_of_unpublished_size_does_not_reveal_its_complement_together_with_a_withheld_level():
    pages = [
        render_test_page(("a", "x", 300 - size), ("a", "y", 1), ("rare", "x", size), ("b", "x", 50), ("b", "y", 150))
        for size in (1, 6)
    ]
    assert_pages_are_equal(pages, "at least 96% of at least 291")


def test_a_majority_among_three_labels_does_not_tell_whether_it_is_small_itself():
    pages = [
        render_test_page(
            *[("a", "x", 14 - 2 * size), ("a", "y", size), ("a", "z", size)],
            *[("b", "x", 50 + 2 * size), ("b", "y", 100 - size), ("b", "z", 90 - size)],
        )
        for size in (1, 3)
    ]
    bars = [re.search(r"<th>plan = a</th>.*?</tr>", html, re.DOTALL)[0] for html in pages]
    assert_pages_are_equal(bars, "at least 57% of 14")
