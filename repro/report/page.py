"""The report put together and written."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from repro.analysis.figures import check_figures
from repro.analysis.results import Results
from repro.analysis.verdicts.checks import Verdict
from repro.files import atomic
from repro.render.layout import number
from repro.report.chart import Chart, counted
from repro.report.curves import learning_curves
from repro.report.declared import declared_charts
from repro.report.drawing import draw
from repro.report.glance import glance
from repro.report.pareto import pareto_charts
from repro.report.provenance import trace_back
from repro.report.tables import display
from repro.study.cells import slug
from repro.study.plan import Plan


@dataclass(frozen=True)
class Picture:
    chart: Chart
    address: str | None = None
    """The SVG, as a data address. None if nothing was run."""
    file: str | None = None


def _pictures(plan: Plan, charts: Sequence[Chart], pdfs: dict[str, bytes]) -> list[Picture]:
    """Draw each chart, and add its PDF to `pdfs` under a name of its own."""
    stamp = f"From the study {plan.heading}." + " These runs were shortened." * plan.smoke
    pictures = []
    for chart in charts:
        if not chart.panels:
            pictures.append(Picture(chart))
            continue
        svg, pdf = draw(chart, stamp)
        stem = "-".join([slug(plan.heading), *map(slug, chart.name.split()[:4])])
        names = (f"{stem}{f'-{count + 1}' * bool(count)}.pdf" for count in range(len(pdfs) + 1))
        file = next(name for name in names if name not in pdfs)
        pdfs[file] = pdf
        pictures.append(Picture(chart, f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}", file))
    return pictures


def _chapter(plan: Plan, root: Path, pdfs: dict[str, bytes]) -> dict[str, Any]:
    results = Results(plan, root)
    check_figures(results.lineage)
    checks = results.verify()
    checked = {check.table for check in checks}
    return {
        "plan": plan,
        "file": Path(plan.path).name,
        "glance": glance(results, checks),
        "tables": [
            display(sheet, checks)
            for name, sheet in results.measured.items()
            if results.listed(name) or name in checked
        ],
        "claims": [check for check in checks if check.claim is not None],
        "audit": results.audit(),
        "figures": _pictures(plan, declared_charts(results), pdfs),
        "curves": _pictures(plan, learning_curves(results), pdfs),
        "fronts": _pictures(plan, pareto_charts(results, root), pdfs),
        "provenance": trace_back(results),
    }


def _figure(value: float | bool | None) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return "" if value is None else f"{value:,.0f}" if whole else number(value)


def write_report(plans: Sequence[Plan], root: Path, out: Path, published: bool) -> list[Path]:
    """Write the page to `out` and the figures beside it. Returns the figures' paths."""
    pdfs: dict[str, bytes] = {}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("repro.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "figure": _figure}
    page = environment.get_template("report.html").render(
        chapters=[_chapter(plan, root, pdfs) for plan in plans],
        verdicts=list(Verdict),
        published=published,
        release=version("edge-ssl-repro"),
        today=f"{datetime.now(UTC):%Y-%m-%d}",
    )
    folder = out.with_name(f"{out.stem}-figures")
    for name, pdf in pdfs.items():
        with atomic(folder / name) as scratch:
            scratch.write_bytes(pdf)
    with atomic(out) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    return [folder / name for name in pdfs]
