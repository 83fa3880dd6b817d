"""A chart drawn by matplotlib: SVG for the page, and PDF for a paper. Neither holds its caption."""

import io
import math
import textwrap
import warnings
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from repro.redaction import without_home
from repro.render.grid import one_line
from repro.report.chart import Chart, Panel, Style, Trace

# Okabe and Ito's colours, then three of Tol's. Markers or dashes repeat what a colour says.
COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7"),
    *("#56b4e9", "#222222", "#999933", "#882255", "#332288"),
)
MARKERS = "os^DvP<X>*"
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)), (0, (8, 2)), (0, (3, 1, 1, 1, 1, 1)))
GREY, INK = "#59636e", "#1f2328"
WIDTH_INCHES = 9.6
MANY_POINTS = 300
MOST_IN_A_LEGEND = 30
RC: dict[Any, Any] = {
    "text.parse_math": False,  # a study's text stays text
    "font.family": ["DejaVu Sans", "sans-serif"],
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8c959f",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e9ed",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "lines.linewidth": 1.4,
    "svg.fonttype": "none",
    "svg.hashsalt": "repro",
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
}


def draw(chart: Chart) -> tuple[bytes, bytes]:
    """SVG and PDF."""
    with matplotlib.style.context(["default", RC]), warnings.catch_warnings():
        # The page uses the browser's fonts, which have the scripts that DejaVu lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _figure(chart)
        svg, pdf = io.BytesIO(), io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return svg.getvalue(), pdf.getvalue()


def _short(text: str, width: int) -> str:
    return textwrap.fill(without_home(one_line(text)), width, max_lines=3, placeholder="…")


def _look(style: Style) -> dict[str, Any]:
    # Past the last colour the markers shift by one, so that no two of the first hundred look alike.
    marker = None if style.marker is None else style.marker + style.marker // len(COLOURS)
    return {
        "color": GREY if style.colour is None else COLOURS[style.colour % len(COLOURS)],
        "marker": "" if marker is None else MARKERS[marker % len(MARKERS)],
        "linestyle": "" if style.dash is None else DASHES[style.dash % len(DASHES)],
        "markersize": 6 if style.dash is None else 4.5,
    }


def _figure(chart: Chart) -> Figure:
    rows = math.ceil(len(chart.panels) / chart.columns)
    width = WIDTH_INCHES if chart.columns > 1 or len(chart.legend) > 5 else 0.8 * WIDTH_INCHES
    if chart.kind == "bar":
        height = 0.85 + 0.27 * len(chart.panels[0].categories)
    elif chart.axes:
        height = 3.3 if rows == 1 else 2.5 if chart.columns == 2 else 2.0
    else:
        height = min(width / chart.columns, 4) + 0.2
    entries = chart.legend[:MOST_IN_A_LEGEND]
    labels = [_short(label, 48) for label, _ in entries]
    longest = max((len(line) for label in labels for line in label.split("\n")), default=0)
    legend_rows = math.ceil(len(entries) / max(1, int(width / (0.6 + 0.072 * longest))))
    lines = max((label.count("\n") + 1 for label in labels), default=0)
    legend_height = legend_rows * (0.05 + 0.14 * lines) + 0.14 * bool(entries)
    figure = Figure((width, rows * height + legend_height))
    scales: dict[str, Axes] = {}
    for index, panel in enumerate(chart.panels):
        shared = {"sharex" if chart.kind == "bar" else "sharey": scales.get(panel.scale)}
        if panel.x_from_zero:  # curves side by side must show which is the longer
            shared["sharex"] = scales.get(panel.scale)
        axes = figure.add_subplot(rows, chart.columns, index + 1, **shared)
        if panel.scale and chart.axes:
            scales.setdefault(panel.scale, axes)
        room = int(width / chart.columns * 11)
        # A panel does not repeat the title above it, the label below it or the label to its left.
        above, below = (_panel(chart, index + step * chart.columns) for step in (-1, 1))
        left = _panel(chart, index - 1 if index % chart.columns else -1)
        if panel.title != above.title:
            axes.set_title(_short(panel.title, room))
        if chart.kind == "bar":
            _bars(axes, panel, named=index % chart.columns == 0)
        else:
            _points(axes, panel)
        if panel.x_label != below.x_label and chart.axes:
            axes.set_xlabel(_short(panel.x_label + ", log scale" * panel.log_x, room + 5))
        if panel.y_label != left.y_label and chart.axes:
            axes.set_ylabel(_short(panel.y_label + ", log scale" * panel.log_y, int(height * 11) + 2))
        if not chart.axes:
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set(visible=True, color="#d1d9e0")
    if entries:
        handles: list[Artist] = [
            Patch(color=_look(style)["color"])
            if style.marker is None and style.dash is None
            else Line2D([], [], **_look(style))
            for _, style in entries
        ]
        columns = math.ceil(len(entries) / legend_rows)
        figure.legend(handles, labels, loc="upper center", ncols=columns, frameon=False)
    # Laid out once, for both formats.
    top = 1 - legend_height / figure.get_figheight()
    figure.set_layout_engine(engine := ConstrainedLayoutEngine(wspace=0.04, hspace=0.06, rect=(0, 0, 1, top)))
    engine.execute(figure)
    figure.set_layout_engine(None)
    return figure


def _panel(chart: Chart, index: int) -> Panel:
    return chart.panels[index] if 0 <= index < len(chart.panels) else Panel()


def _plain_ticks(axis: Axis) -> None:
    """Label a logarithmic axis with ordinary numbers: the wider its range, the fewer to a decade."""
    low, high = axis.get_view_interval()
    steps = range(1, 10) if high < 8 * low else (1, 2, 5) if high < 500 * low else (1,)
    axis.set_major_locator(LogLocator(subs=tuple(steps)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def _bars(axes: Axes, panel: Panel, named: bool) -> None:
    ends, reach = np.zeros(len(panel.traces[0].x)), dict[float, float]()
    for trace in panel.traces:
        colour = _look(trace.style)["color"]
        axes.barh(trace.x, trace.y, 0.68, left=ends, color=colour, edgecolor="white", linewidth=0.6)
        for place, start, interval in zip(trace.x, ends, trace.intervals, strict=False):
            if interval:
                axes.plot(start + np.array(interval), [place, place], color=INK, linewidth=1, marker="|")
                reach[place] = max(reach.get(place, 0), start + interval[1])
        ends = ends + trace.y
    for place, end, text in panel.texts:
        at = (max(end, reach.get(place, end)), place)
        within = "data" if at[0] else axes.get_yaxis_transform()  # 0 is not on a logarithmic axis
        axes.annotate(text, at, (4, 0), within, "offset points", va="center", size=8, color=GREY)
    names = [_short(name, 32) if named else "" for name in panel.categories]
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.margins(x=0.15)
    axes.grid(axis="x")
    if panel.log_x and len(ends):
        axes.set_xscale("log")
        _plain_ticks(axes.xaxis)


def _intervals(axes: Axes, trace: Trace, colour: str) -> None:
    if not trace.band and any(trace.x_intervals):
        low, high = np.array([interval or (math.nan, math.nan) for interval in trace.x_intervals]).T
        axes.hlines(trace.y, low, high, color=colour, linewidth=1, alpha=0.7)
    if any(trace.intervals):
        low, high = np.array([interval or (math.nan, math.nan) for interval in trace.intervals]).T
        if trace.band and len(trace.x) > 1:
            axes.fill_between(trace.x, low, high, color=colour, alpha=0.15, linewidth=0)
        else:
            axes.vlines(trace.x, low, high, color=colour, linewidth=1, alpha=0.7)


def _points(axes: Axes, panel: Panel) -> None:
    dense = sum(len(trace.x) for trace in panel.traces if trace.style.dash is None) > MANY_POINTS
    for trace in panel.traces:
        look: dict[str, Any] = _look(trace.style)
        look |= {"markersize": 2.4, "markeredgewidth": 0.2} if dense else {}
        _intervals(axes, trace, look["color"])
        doubtful = np.array(trace.doubtful or [False] * len(trace.x))
        if not doubtful.all() or look["linestyle"]:
            axes.plot(
                trace.x, trace.y, markevery=np.flatnonzero(~doubtful).tolist(), rasterized=dense, **look
            )
        if doubtful.any():
            look |= {"linestyle": "", "markerfacecolor": "white", "markeredgewidth": 0.5 if dense else 1.2}
            axes.plot(np.array(trace.x)[doubtful], np.array(trace.y)[doubtful], rasterized=dense, **look)
    if panel.front:
        axes.plot(
            *zip(*panel.front, strict=True), drawstyle="steps-post", color=GREY, linewidth=1, zorder=1.8
        )
        axes.margins(0.1)
    for x, y, text in panel.texts:
        axes.annotate(text, (x, y), (-3, 4), textcoords="offset points", ha="right", size=8, color=GREY)
    if panel.traces and (panel.x_from_zero or panel.y_from_zero):
        axes.update_datalim([(0, 0)], updatex=panel.x_from_zero, updatey=panel.y_from_zero)
        (axes.lines[0].sticky_edges.x if panel.x_from_zero else axes.lines[0].sticky_edges.y).append(0)
    axes.grid()
    if not panel.traces:
        axes.text(0.5, 0.5, "no result", transform=axes.transAxes, ha="center", va="center", color=GREY)
        axes.tick_params(bottom=False, left=False, labelbottom=False, labelleft=False)
        axes.grid(False)
        return
    if panel.log_y:
        axes.set_yscale("log")
        _plain_ticks(axes.yaxis)
    if panel.categories:
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if len("".join(panel.categories)) > 30 else {}
        axes.set_xticks(range(len(panel.categories)), [_short(c, 20) for c in panel.categories], **slant)
        axes.set_xlim(-0.3, len(panel.categories) - 0.7)
    elif panel.log_x:
        axes.set_xscale("log")
        _plain_ticks(axes.xaxis)
    elif all(float(x).is_integer() for trace in panel.traces for x in trace.x):
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10], min_n_ticks=1))
    if panel.x_in_per_cent:
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value * 100:.6g}%"))
