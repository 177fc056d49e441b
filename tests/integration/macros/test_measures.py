"""Names of levels, rates, and the scores of numbers and for a numeric label, against pandas and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score, r2_score

from support.events import make_random_events
from tallyvec.job.export import export_vectors

NAMES = {"from": {"source": "raw", "table": "codes"}, "level": "code", "name": "text"}
TABLES = ["collected", "levels", "settings", "level_labels", "column_scores", "numeric_stats"]
STRENGTHS = (0.25, 2, 16, 128)


@pytest.fixture(scope="module")
def events():
    rows, random = make_random_events(4, events=1200, entities=120), np.random.default_rng(4)
    people = rows.groupby("id").outcome.first().to_frame()
    is_high = people.outcome == "high"
    people["age"] = (40 + 25 * is_high + random.normal(0, 6, len(people))).round().mask(people.index % 11 == 0)
    people["cost"] = (100 + 80 * is_high + random.normal(0, 15, len(people))).mask(people.index % 13 == 0)
    rows = rows.join(people[["age", "cost"]], on="id").fillna({"item": "NULL_VALUE"})
    return rows.assign(code=rows.id % 4, day=pd.Timestamp("2026-01-01") + pd.to_timedelta(rows.index % 90, "D"))


@pytest.fixture(scope="module")
def spine(events):
    rows = events.groupby("id").cost.first().reset_index().merge(pd.Series([2, 3], name="month"), how="cross")
    rows = rows[(rows.month == 3) | (rows.id % 5 > 0)]  # Some entities have one cutoff, and the others two.
    cutoffs = pd.to_datetime({"year": 2026, "month": rows.month, "day": 1})
    return rows.assign(cutoff=cutoffs, cost=rows.cost * rows.month, lapsed=((rows.id + rows.month) % 3 == 0) * 1)


@pytest.fixture(scope="module")
def project(module_project, events, spine):
    project = module_project
    project.create_table("rows", events.replace({"item": {"NULL_VALUE": None}}))
    project.create_table("spine", spine)
    project.create_table(
        "codes", [(0.0, "Zero"), (0.0, "Nought"), (1.0, " "), (2.0, None), (7.0, "Seven")], "code double, text string"
    )
    named = {"categorical": {"code": {"names": NAMES, "levels": ["0", "1", "7"]}, "shop": {}}, "label": "outcome"}
    named |= {"attributes": {"id_group": {"names": NAMES}}, "pca": {"components": 2, "over": "all"}}
    project.staging = {"grouped": "select *, code as id_group from {{ source('raw', 'rows') }}"}
    plain = {"categorical": ["item", "age"], "numeric": ["age"], "sum": ["paid"]}
    timed = {"categorical": ["item"], "time": "day"}
    project.declare_sets(
        TABLES,
        named=named | {"from": "grouped"},
        classes=plain | {"label": "outcome"},
        costs=plain | {"label": "cost"},
        ages={"categorical": ["shop"], "label": "age", "label_type": "classes"},
        lapses=timed | {"spine": {"from": "spine", "label": "lapsed"}},
        monthly=timed | {"spine": {"from": "spine", "label": "cost"}},
        split={"categorical": ["item"], "label": "shop", "label_rule": "split"},
        lookup={"from": "codes", "entity": ["code"], "categorical": ["text"]},
    )
    for table in ("entity_levels", "entity_profiles"):
        (project.root / f"models/named__{table}.sql").write_text(f"{{{{ tallyvec.{table}('named') }}}}")
    (project.root / "models/lapses__entity_labels.sql").write_text("{{ tallyvec.entity_labels('lapses') }}")
    unused = ["lookup*", "ages__c*scores", "split__c*scores", "split__settings"]
    unused += [f"{name}__numeric*" for name in ("named", "split", "monthly")]
    project.run_dbt("run", "--exclude", *unused, "lookup__level_labels")
    return project


def test_names_reach_every_table_with_a_level_and_duplicate_no_row(project, events, tmp_path):
    project.run_job("named")
    export_vectors(project.spark, project.schema, "named", tmp_path / "out")
    tables = ["levels", "level_labels", "entity_levels", "features", "loadings"]
    frames = [
        *(project.read_frame(f"named__{table}") for table in tables),
        pd.read_parquet(tmp_path / "out/positions.parquet"),
    ]
    frames += [project.read_frame("named__entity_profiles").rename(columns=lambda name: name.removeprefix("top_"))]
    for frame in frames:
        is_named = frame.column_name.isin(["code", "id_group"])
        expected = frame.level.mask(is_named, frame.level.replace({"0": "Nought", "7": "Seven"}))
        assert list(frame.level_name) == list(expected)
        assert (frame.level_name == "Nought").any()
    assert frames[0].events.sum() == frames[1].events.sum() == frames[2].events.sum() == 2 * len(events) + 120
    assert (len(frames[3]), len(frames[4])) == (11, 22)
    assert ("Seven" in set(frames[3].level_name), "7" in set(frames[0].level)) == (True, False)


def test_new_names_need_no_new_model(project):
    project.create_table("codes", [(0.0, "None at all")], "code double, text string")
    project.run_dbt("run", "--select", "named__levels")
    assert project.run_job("named").origin == "unchanged"
    assert project.run_sql("select distinct level_name from named__loadings where level = '0'") == [("None at all",)]


def select_events_before_cutoffs(events, spine):
    return events[["id", "item", "day"]].merge(spine).query("day < cutoff")


def get_labelled_rows(name, events, spine):
    """Return the labelled rows of the set `name`: each row's `id`, `label` and set of `items`."""
    if name in ("classes", "split"):
        label = "outcome" if name == "classes" else "shop"
        return events.groupby(["id", label]).item.agg(items=set).reset_index().rename(columns={label: "label"})
    items = select_events_before_cutoffs(events, spine).groupby(["id", "month"]).item.agg(items=set)
    rows = spine.join(items, on=["id", "month"]).rename(columns={"lapsed" if name == "lapses" else "cost": "label"})
    return rows.assign(items=[row if isinstance(row, set) else set() for row in rows["items"]]).dropna(subset="label")


def compute_z_score(has_level, labels, entities):
    """The score test, with the largest variance that any correlation within an entity can give."""
    centred = has_level - has_level.mean()
    return centred @ labels / labels.std(ddof=0) / np.linalg.norm(centred.abs().groupby(entities).sum())


@pytest.mark.parametrize("name", ["classes", "lapses", "split"])
def test_label_rate_is_the_share_of_the_rows_that_have_the_level(project, events, spine, name):
    rows = get_labelled_rows(name, events, spine)
    table = project.read_frame(f"{name}__level_labels").query("column_name == 'item'")
    assert table.label_rate[table.label.isna()].isna().all()
    table = table.dropna(subset="label")
    assert len(table) == len(rows.explode("items").groupby(["items", "label"]))
    np.testing.assert_allclose(table.groupby("level").label_rate.sum(), 1)
    for cell in table.itertuples():
        has_level = rows["items"].map(lambda items, level=cell.level: level in items)
        has_label = rows.label == cell.label
        assert (cell.row_count, cell.labelled_row_count) == ((has_level & has_label).sum(), has_level.sum())
        assert cell.entities == rows.id[has_level & has_label].nunique()
        assert cell.labelled_entities == rows.id[has_level].nunique()
        assert cell.label_rate == pytest.approx(has_label[has_level].mean())
        assert cell.z_score == pytest.approx(compute_z_score(has_level, has_label * 1.0, rows.id), abs=1e-9)


def test_label_mean_under_a_spine_is_over_the_rows_that_have_the_level(project, events, spine):
    rows = get_labelled_rows("monthly", events, spine)
    table = project.read_frame("monthly__level_labels").dropna(subset="label_mean")
    assert set(table.level) == set().union(*rows["items"])
    for cell in table.itertuples():
        has_level = rows["items"].map(lambda items, level=cell.level: level in items)
        assert (cell.labelled_row_count, cell.labelled_entities) == (has_level.sum(), rows.id[has_level].nunique())
        assert cell.label_mean == pytest.approx(rows.label[has_level].mean())
        assert cell.z_score == pytest.approx(compute_z_score(has_level, rows.label, rows.id))


def test_the_other_tables_count_each_spine_row_under_its_own_label(project, events, spine):
    joined = select_events_before_cutoffs(events, spine)
    rows = spine.join(joined.groupby(["id", "month"]).size().rename("events"), on=["id", "month"]).fillna({"events": 0})

    statistics = project.read_frame("lapses__numeric_stats").query("column_name == 'events' and scope == 'label'")
    statistics = statistics.sort_values("label")[["count", "mean", "stddev", "min", "q1", "median", "q3", "max"]]
    np.testing.assert_allclose(statistics, rows.groupby("lapsed").events.describe())

    shares = project.read_frame("lapses__entity_labels").sort_values(["id", "cutoff"]).label_percent
    np.testing.assert_allclose(shares, rows.events / rows.groupby("lapsed").events.transform("sum"))

    gain = project.read_frame("lapses__column_scores").set_index("column_name").information_gain["item"]
    assert gain == pytest.approx(mutual_info_score(joined.item, joined.lapsed) / np.log(2))


def compute_deciles(values):
    return ((values.rank() - 0.5) * 10 // values.count()).fillna(-1)


def test_a_number_is_ranked_by_its_deciles(project, events):
    people = events.groupby("id").agg(age=("age", "first"), label=("outcome", "first"))
    people = people.assign(level=compute_deciles(people.age)).dropna(subset="label")

    def gain(entity, strength):
        others, person = people.drop(entity), people.loc[entity]
        alike, prior = others[others.level == person.level], ((others.label == person.label).sum() + 0.5) / len(people)
        return np.log2(((alike.label == person.label).sum() + strength * prior) / (len(alike) + strength) / prior)

    gains = [[gain(entity, strength) for entity in people.index] for strength in STRENGTHS]
    scores = project.read_frame("classes__column_scores").set_index(["column_name", "is_numeric"])
    assert set(scores.index) == {("item", False), ("age", False), ("age", True), ("sum_paid", True), ("events", True)}
    age = scores.loc["age", True]
    assert age.held_out_gain == pytest.approx(max(np.mean(values) - 2 * stats.sem(values) for values in gains))
    assert age.information_gain == pytest.approx(mutual_info_score(people.level, people.label) / np.log(2))
    assert (age["rank"], age.levels, age.null_share) == (1, 11, pytest.approx(11 / 120))
    assert scores.held_out_gain["sum_paid", True] == 0


def compute_held_out_variance_share(rows):
    """`rows` has a `weight` for each `id`, `level` and `cost`."""
    gains, errors = [], []
    for entity, entity_rows in rows.groupby("id"):
        others = rows[rows.id != entity]
        prior, shares = np.average(others.cost, weights=others.weight), entity_rows.weight / entity_rows.weight.sum()
        weights, sums = (values.groupby(others.level).sum() for values in (others.weight, others.weight * others.cost))
        weights, sums = (values.reindex(entity_rows.level, fill_value=0).to_numpy() for values in (weights, sums))
        errors.append(shares @ (entity_rows.cost - prior) ** 2)
        gains.append(
            [errors[-1] - shares @ (entity_rows.cost - (sums + k * prior) / (weights + k)) ** 2 for k in STRENGTHS]
        )
    return max(np.mean(gains, axis=0) - 2 * stats.sem(gains)) / np.mean(errors)


def test_the_scores_for_a_numeric_label(project, events, spine):
    for name, rows, key in [
        ("costs", events, ["id"]),
        ("monthly", select_events_before_cutoffs(events, spine), ["id", "month"]),
    ]:
        rows = rows.dropna(subset="cost").rename(columns={"item": "level"})
        rows["weight"] = 1 / rows.groupby(key)["level"].transform("size")
        item = project.read_frame(f"{name}__column_scores").set_index("column_name").loc["item"]
        assert item.variance_explained == pytest.approx(
            r2_score(rows.cost, rows.groupby("level").cost.transform("mean"))
        )
        assert item.held_out_gain == pytest.approx(compute_held_out_variance_share(rows), abs=1e-8)
        assert item.held_out_gain > 0
        assert pd.isna(item.information_gain)
    assert project.run_sql("select column_name, is_numeric from costs__column_scores where rank = 1") == [("age", True)]


def test_a_numeric_label_has_means_and_no_classes(project, events):
    actual = project.read_frame("costs__level_labels").query("column_name == 'item'").set_index("level")
    costs = events.groupby("id").cost.first().dropna()
    assert actual.events.to_dict() == events.item.value_counts().to_dict()
    for level in events.item.value_counts().index[1:12]:
        has = costs.index.isin(events.id[events.item == level])
        assert actual.label_mean[level] == pytest.approx(costs[has].mean())
        assert actual.z_score[level] == pytest.approx(stats.pearsonr(has, costs)[0] * len(costs) ** 0.5)

    assert project.run_sql("select distinct scope, label from costs__numeric_stats") == [("all", None)]
    assert project.run_sql("select median from costs__numeric_stats where column_name = 'label'")[0][
        0
    ] == pytest.approx(costs.median())
    assert project.run_sql("select count(distinct label) from ages__level_labels") == [(events.age.nunique(),)]
