"""The report, in a real browser."""

import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd

from support.events import make_random_events
from tallyvec.project.project import Project
from tallyvec.report.bars import format_amount
from tallyvec.report.data import read_report_data
from tallyvec.report.page import render_page
from tallyvec.warehouse import views

SCRIPT_TEXT = "<script>document.title='hacked'</script>"


def load_in_browser(path):
    """Return the DOM of the file at `path`, after Chromium has loaded it."""
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    assert browser, "This test needs Chromium or Chrome on the PATH."
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    options = ["--headless", "--disable-gpu", "--disable-quic", f"--user-data-dir={path.parent / 'browser'}", *offline]
    options += ["--no-sandbox"] if os.geteuid() == 0 else []
    return subprocess.run(
        [browser, *options, "--dump-dom", path.as_uri()], capture_output=True, text=True, check=True, timeout=120
    ).stdout


def test_the_page_has_every_section_no_ids_and_only_text_from_the_data(project, tmp_path):
    events = make_random_events(6, entities=90).replace(
        {"north": "<script>x()</script>", "south": "$x^$ & 東京", "high": SCRIPT_TEXT}
    )
    project.create_table(
        "rows", events.assign(id="member-" + events.id.astype(str), age=30 + 40 * (events.outcome == "mid"))
    )
    tables = ["collected", "levels", "settings", "audit", "level_labels", "column_scores"]
    project.run(
        tables, s={"categorical": ["item", "shop"], "label": "outcome", "pca": {"components": 3}, "max": ["age"]}
    )
    project.run_cli("report", "s", "--output", tmp_path / "s.html")

    document = load_in_browser(tmp_path / "s.html")
    charts = {
        name: (body.count('class="bars"'), body.count("<svg"))
        for name, body in re.findall(r'<section id="(\w+)">(.*?)</section>', document, re.DOTALL)
    }
    assert charts == {"audit": (0, 0), "ranking": (1, 0), "separating": (3, 0), "pca": (3, 2), "levels": (2, 1)}
    assert "<title>s: tallyvec report</title>" in document
    assert "<script" not in document
    assert "&lt;script&gt;x()&lt;/script&gt;" in document
    assert "$x^$ &amp; 東京" in document
    assert "<dd>1,500</dd>" in document
    assert "member-" not in document
    assert "<th>max_age <small>number</small></th>" in document
    assert "<td>max_age</td><td>30</td><td>30</td><td>70</td>" in document
    level_labels = events[events.item == "i4"].dropna(subset="outcome").groupby("id").outcome.first()
    rate = f"{(level_labels == SCRIPT_TEXT).mean():.0%}: {(level_labels == SCRIPT_TEXT).sum()} of {len(level_labels)}"
    assert re.search(f"item = i4</th>\\s*<td.*?</td><td>{rate}</td>", document)
    assert not re.search(r'(src|href)="[^#]', document)


def test_it_works_with_no_label_and_no_pca(project):
    project.create_table("rows", make_random_events(6))
    project.run(["collected", "levels", "settings", "column_scores"], s={"categorical": ["shop"], "pca": False})
    text = render_page(read_report_data(project.spark, "s", Project(project.root).get_table_names("s")))
    assert "This set has no PCA." in text
    assert "s__audit</code> is not built" in text
    assert text.count('class="bars"') == 1


def test_a_pinned_set_with_a_spine_names_and_a_numeric_label(project):
    long_name = "Other specified disorders of the circulatory system, not elsewhere classified, with complications"
    rows = [(n, f"c{n % 3}", "2026-01-01") for n in range(90)] + [(0, "c0", "2026-01-01")] * 500
    project.create_table("rows", [*rows, *[(1, "rare", "2026-01-01")] * 300], "id int, dx string, day string")
    project.create_table("spine", "select id, '2026-02-01' as cutoff, id % 3 * 100 + id / 7 as cost from range(90)")
    project.create_table("codes", [("c2", long_name), ("rare", "Secret")], "code string, text string")
    names = {"from": {"source": "raw", "table": "codes"}, "level": "code", "name": "text"}
    config = {"categorical": {"dx": {"names": names}}, "time": "day", "spine": {"from": "spine", "label": "cost"}}
    lookup = {"from": "codes", "entity": ["code"], "categorical": ["text"]}
    project.declare_sets(
        ["collected", "levels", "settings"], s=config, t=config | {"model": {"set": "s", "version": 1}}, u=lookup
    )
    for table in ("audit", "level_labels", "column_scores"):
        (project.root / f"models/t__{table}.sql").write_text(f"{{{{ tallyvec.{table}('t') }}}}")
    project.run_dbt("run", "--exclude", "u__*")
    project.run_job("s")
    project.run_job("t")

    text = render_page(read_report_data(project.spark, "t", Project(project.root).get_table_names("t")))
    sections = dict(re.findall(r'<section id="(\w+)">(.*?)</section>', text, re.DOTALL))
    assert all(f"{long_name} <small>c2</small>" in sections[name] for name in ("separating", "pca", "levels"))
    assert "Secret" not in text
    assert "The spine has 90 rows for 90 entities" in sections["audit"]
    assert "<td>dx</td><td>0.0%</td>" in sections["drift"]
    assert f"{200 + 45.5 / 7:.1f} among 30" in sections["separating"]
    assert "stand for 2 that lie beyond it" in sections["pca"]


def test_it_names_no_level_and_no_label_of_few_entities(project, tmp_path):
    """The rare levels have the most events, the largest loadings and a label to themselves."""
    rows = [(n, f"dx{n % 2}", f"town{n % 2}", "plan", f"card{n}", ["well", "ill"][n % 2]) for n in range(60)]
    rows += [(100, "OfOne", "Hamlet", "plan", "card100", "RareLabel")] * 90
    rows += [(n, "OfTen", "town1", "plan", f"card{n}", "ill") for n in range(1, 21, 2)] * 5
    rows += [(n, "OfEleven", "town0", "plan", f"card{n}", "well") for n in range(0, 22, 2)] * 5
    project.create_table("rows", rows, "id int, dx string, town string, plan string, card string, outcome string")
    config = {"categorical": ["dx"], "attributes": {"town": "onehot", "plan": "target", "card": "index"}}
    config |= {"label": "outcome", "fit_where": "true", "pca": {"components": 6, "over": "all"}}
    project.run(["collected", "levels", "settings", "level_labels"], s=config)

    text = render_page(read_report_data(project.spark, "s", Project(project.root).get_table_names("s")))
    assert not re.findall(r"OfOne|OfTen|Hamlet|RareLabel|card\d", text)
    sections = dict(re.findall(r'<section id="(\w+)">(.*?)</section>', text, re.DOTALL))
    assert all("OfEleven" in sections[name] for name in ("separating", "pca", "levels"))
    assert all(name in sections["pca"] for name in ("dx = (withheld)", "card = index", "plan = target ill"))
    assert "Every level is withheld." in sections["levels"]
    # Beside 30 entities of each common label, exact totals would reveal the one entity of the rare label.
    assert "49.2% of all: 30 of 61" in sections["separating"]
    assert "at least 34.4% of 61" in sections["separating"]
    assert not re.search(r"11 of 11|30 of 30", text)
    # Two of dx, one town and the 61 cards.
    assert "fewer than 11 entities.\nWithheld: 64 levels and 1 label." in text

    project.run_cli("report", "s", "--min-entities", 1, "--output", tmp_path / "all.html")
    text = (tmp_path / "all.html").read_text()
    assert all(name in text for name in ("dx = OfOne", "town = Hamlet", "Label RareLabel", "target RareLabel"))
    assert "Withheld: 0 levels and 0 labels." in text
    assert "1 or more" in project.run_cli("report", "s", "--min-entities", 0, check=False).stderr


def test_rates_and_medians_under_a_spine_are_over_its_rows(project):
    rng = np.random.default_rng(0)
    cutoffs = pd.DataFrame({"cutoff": pd.date_range("2026-02-01", periods=4, freq="MS")})
    spine = pd.DataFrame({"id": range(200)}).merge(cutoffs, how="cross")
    spine["lapsed"] = (rng.random(len(spine)) < np.where(spine.id < 80, 0.25, 0.6)).astype(int)
    events = spine.assign(day=spine.cutoff - pd.Timedelta(days=3), plan=np.where(spine.id < 80, "a", "b"))
    events["paid"] = rng.integers(100, size=len(events)) + 1000 * events.lapsed
    project.create_table("rows", events[["id", "day", "plan", "paid"]])
    project.create_table("spine", spine)
    config = {"categorical": ["plan"], "sum": ["paid"], "time": "day", "spine": {"from": "spine", "label": "lapsed"}}
    project.build(["collected", "levels", "settings", "level_labels", "column_scores"], s=config)
    tables = Project(project.root).get_table_names("s")

    text = render_page(read_report_data(project.spark, "s", tables))
    for label, level in [(0, "a"), (1, "b")]:
        has_label = events.lapsed == label
        assert f"{has_label.mean():.1%} of all: {has_label.sum()} of 800" in text
        with_level = has_label[events.plan == level]
        assert f"{with_level.mean():.0%}: {with_level.sum()} of {len(with_level)}" in text
    medians = events.groupby("id").paid.cumsum().groupby(events.lapsed).median()
    assert f"<td>sum_paid</td><td>{format_amount(medians[0])}</td><td>{format_amount(medians[1])}</td>" in text

    # Earlier releases stored no row counts, and rates that were wrong under a spine.
    old_table = project.spark.table(tables["level_labels"]).drop("row_count", "labelled_row_count")
    old_table.write.saveAsTable(f"{project.schema}.old_level_labels")
    metadata = views.read_view_metadata(project.spark, tables["level_labels"]) | {
        "data": f"{project.schema}.old_level_labels"
    }
    views.switch_view(project.spark, tables["level_labels"], metadata, exists=True)
    text = render_page(read_report_data(project.spark, "s", tables))
    assert "An earlier release built <code>s__level_labels</code>" in text
    assert "<td>sum_paid</td>" in text
