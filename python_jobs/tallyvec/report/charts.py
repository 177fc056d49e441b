"""The report's curves and scatter plot, as inline SVG."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator, PercentFormatter

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
GREY = "#999999"
_WIDTH_INCHES = 5.6
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


class Scatter(NamedTuple):
    """A scatter plot, its `legend` as pairs of colour and text, and the number of points clipped to its edge."""

    svg: str
    legend: list[tuple[str, str]]
    outlier_count: int


def draw_tail(steps: pd.DataFrame) -> str:
    """Return the SVG of a rank-frequency curve. Each of the `steps` has a `level_count` and those levels' `events`."""
    steps = steps.assign(mean_events=steps.events / steps.level_count).sort_values("mean_events", ascending=False)
    ranks = np.r_[0, steps.level_count.cumsum()] + 1
    with _create_axes(height=2.9) as axes:
        axes.stairs(steps.mean_events, ranks, baseline=None, color=COLOURS[0], linewidth=1.8)
        axes.set(xscale="log", yscale="log", xlabel="rank of the level", ylabel="events")
        axes.set(xlim=(1, max(ranks[-1], 10)), ylim=(0.8, max(steps.mean_events.max() * 1.5, 10)))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(EngFormatter(sep=""))
            axis.set_minor_locator(NullLocator())
        return _render_svg(axes)


def draw_variance(components: pd.DataFrame) -> str:
    """Return the SVG of the explained variance of `components`, each alone and cumulative."""
    ratios = components.explained_variance_ratio
    with _create_axes(height=4) as axes:
        axes.stairs(ratios, np.arange(len(ratios) + 1) - 0.5, fill=True, color=COLOURS[0], label="each")
        axes.plot(components.component, ratios.cumsum(), ".-", color=COLOURS[1], markersize=3, label="together")
        axes.set(xlabel="component", ylabel="share of the variance", ylim=(0, 1.02))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(frameon=False, loc="center right")
        return _render_svg(axes)


def draw_scatter(points: pd.DataFrame, label_names: dict[str, str]) -> Scatter:
    """Plot the `x` and `y` of `points`, with a colour for each label in `label_names`.

    An outlier is clipped to the edge, so that it does not compress the other points.
    """
    clipped = points.assign(x=points.x.clip(*_find_plot_range(points.x)), y=points.y.clip(*_find_plot_range(points.y)))
    is_outlier = (clipped.x != points.x) | (clipped.y != points.y)
    groups = [(~points.label.isin(label_names), GREY if label_names else COLOURS[0], "other or no label")]
    for (label, name), colour in zip(label_names.items(), COLOURS, strict=False):
        groups.append((points.label == label, colour, name))
    groups = [(is_member, colour, name) for is_member, colour, name in groups if is_member.any()]
    legend = [(colour, name) for _, colour, name in groups] if label_names else []
    with _create_axes(height=4) as axes:
        for is_member, colour, _ in groups:
            inliers = clipped[is_member & ~is_outlier]
            outliers = clipped[is_member & is_outlier]
            axes.plot(inliers.x, inliers.y, ".", color=colour, alpha=0.55, markersize=5, markeredgewidth=0)
            axes.plot(outliers.x, outliers.y, "x", color=colour, markersize=4)
        axes.set(xlabel="component 0", ylabel="component 1")
        return Scatter(_render_svg(axes), legend, int(is_outlier.sum()))


@contextmanager
def _create_axes(height: float) -> Iterator[Axes]:
    """Yield the axes of a figure of `height` inches. Fixed margins avoid a layout pass, most of matplotlib's time."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, in its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((_WIDTH_INCHES, height))
        yield figure.add_axes((0.8 / _WIDTH_INCHES, 0.5 / height, 1 - 1 / _WIDTH_INCHES, 1 - 0.6 / height))


def _render_svg(axes: Axes) -> str:
    assert isinstance(axes.figure, Figure)
    buffer = io.StringIO()
    axes.figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    document = buffer.getvalue()
    return document[document.index("<svg") :]


def _find_plot_range(values: pd.Series) -> tuple[float, float]:
    """Return the range of the middle 90% of `values`, widened by half on each side."""
    low, high = values.quantile([0.05, 0.95])
    margin = (high - low) / 2
    return (low - margin, high + margin) if high - low > 1e-9 else (-np.inf, np.inf)
