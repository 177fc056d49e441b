"""Renders the report's template."""

from pathlib import Path

import jinja2

from tallyvec.report.audit_sections import build_audit, build_drift
from tallyvec.report.column_sections import build_medians, build_ranking, summarize_columns
from tallyvec.report.component_sections import build_component_section
from tallyvec.report.data import MAX_COLUMNS, MAX_POINTS, ReportData, list_level_columns
from tallyvec.report.label_sections import build_label_section, publish_label_totals


def render_page(data: ReportData) -> str:
    """Return the HTML of the report on `data`. The template gets no frame, only what the sections have published."""
    frames = data.frames
    columns = summarize_columns(data)
    label_totals = publish_label_totals(data) if data.config.has_label and "totals" in frames else None
    label_section = build_label_section(data, label_totals) if label_totals and "candidates" in frames else None
    bounded_columns = label_section.bounded_columns if label_section else set()
    level_columns = list_level_columns(data.config)
    shown_columns = [columns[name] for name in level_columns[:MAX_COLUMNS] if name in columns]

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["number"] = lambda value, number_format=",.0f": format(value, number_format)
    template = environment.from_string(Path(__file__).with_name("page.html.j2").read_text(encoding="utf-8"))
    return template.render(
        name=data.name,
        model=data.model,
        config=data.config,
        is_quantity=data.label_is_quantity,
        min_entities=data.min_entities,
        withheld=frames["withheld"].to_dict("records")[0],
        audit=build_audit(data, columns) if "audit" in frames else None,
        drift=build_drift(data, columns) if "drift" in frames else None,
        ranking=build_ranking(data, columns, bounded_columns) if "column_scores" in frames else None,
        medians=build_medians(data),
        labels=list(label_totals.shares) if label_totals else [],
        label_section=label_section,
        has_outdated_rates=data.has_outdated_rates,
        pca=build_component_section(data, label_totals) if "components" in frames else None,
        max_points=MAX_POINTS,
        columns=shown_columns if "column_totals" in frames else None,
        omitted_column_count=len(level_columns[MAX_COLUMNS:]),
    )
