"""The section on the principal components."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from tallyvec.report.bars import BarChart, BarValue, build_bar_chart, format_level, format_text
from tallyvec.report.charts import Scatter, draw_scatter, draw_variance
from tallyvec.report.data import ReportData
from tallyvec.report.label_sections import LabelTotals

_TERTILES = ["lowest third of the labels", "middle third", "highest third"]


class ComponentChart(NamedTuple):
    """The largest weights of one component."""

    component: int
    explained_variance_ratio: float
    chart: BarChart | None


@dataclass(frozen=True)
class ComponentSection:
    """The explained variance, the sampled entities if there are two components or more, and the loadings."""

    variance_svg: str
    scatter: Scatter | None
    loadings: list[ComponentChart]


def build_component_section(data: ReportData, label_totals: LabelTotals | None) -> ComponentSection:
    """Return the charts of the components of `data`. `label_totals` decides which labels get a colour."""
    components = data.frames["components"]
    ratios = components.explained_variance_ratio
    weights = data.frames["loadings"]
    loadings = []
    for component, rows in weights[weights.weight.abs() > 1e-9].groupby("component"):
        bars = [BarValue(format_level(row), row["weight"], f"{row['weight']:+.2f}") for row in rows.to_dict("records")]
        loadings.append(ComponentChart(component, ratios[component], build_bar_chart(bars)))
    scatter = _draw_points(data, label_totals) if len(components) > 1 else None
    return ComponentSection(draw_variance(components), scatter, loadings)


def _draw_points(data: ReportData, label_totals: LabelTotals | None) -> Scatter:
    """Draw the sample. Points can be counted, so a group whose size is not published is grey with the rest."""
    points = data.frames["points"]
    if label_totals is None:
        return draw_scatter(points, {})
    if not data.label_is_quantity:
        labels = [label for label, share in label_totals.shares.items() if share.part.is_exact]
        return draw_scatter(points, {label: f"label {format_text(label)}" for label in labels})
    if label_totals.labelled.low < len(_TERTILES) * data.min_entities:
        return draw_scatter(points, {})
    tertiles = pd.cut(pd.to_numeric(points.label).rank(pct=True), [0, 1 / 3, 2 / 3, 1], labels=_TERTILES)
    names = _TERTILES if label_totals.labelled.is_exact else [_TERTILES[0], _TERTILES[-1]]
    return draw_scatter(points.assign(label=tertiles), {name: name for name in names})
