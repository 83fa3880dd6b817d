"""The report put together and written."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from repro.analysis.figures import check_figures
from repro.analysis.results import Results
from repro.analysis.verdicts.scorecard import COUNTED, scorecard
from repro.english import count
from repro.files import atomic
from repro.render import listing
from repro.render.wording import noise
from repro.report.chart import Chart
from repro.report.curves import learning_curves, running_curves
from repro.report.declared import declared_charts
from repro.report.drawing import draw
from repro.report.evaluations import evaluations_grid
from repro.report.glance import glance
from repro.report.pareto import pareto_charts
from repro.report.provenance import trace_back
from repro.report.spending import energy_curves
from repro.report.tables import report_table
from repro.study.bundled import published_folder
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
    stamp = f"From the study {plan.heading}."
    if plan.smoke:
        stamp += " These runs were shortened."
    pictures = []
    for chart in charts:
        if not chart.panels:
            pictures.append(Picture(chart))
            continue
        svg, pdf = draw(chart, stamp)
        stem = "-".join([slug(plan.heading), *map(slug, chart.name.split()[:4])])
        names = [f"{stem}.pdf", *(f"{stem}-{number}.pdf" for number in range(2, len(pdfs) + 2))]
        file = next(name for name in names if name not in pdfs)
        pdfs[file] = pdf
        pictures.append(Picture(chart, f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}", file))
    return pictures


def _chapter(results: Results, pdfs: dict[str, bytes]) -> dict[str, Any]:
    plan = results.plan
    check_figures(results.lineage)
    checks, audit = results.verify(), results.audit()
    checked = {check.table for check in checks}
    return {
        "plan": plan,
        "file": Path(plan.path).name,
        # A report gets passed on, so it names a file and not where that lies.
        "notices": [re.sub(r"(?<!\S)/.*/", "", notice) for notice in plan.notices],
        "published": results.root == published_folder(),
        "checks": checks,
        "glance": glance(results, checks, audit),
        "tables": [
            report_table(values, checks, printed_only=not plan.cells)
            for name, values in (results.measured if plan.cells else results.printed).items()
            if results.listed(name) or name in checked
        ],
        "unchecked": results.unchecked() if plan.cells else [],
        "claims": [check for check in checks if check.claim is not None and plan.cells],
        "audit": audit,
        "audit_card": scorecard(audit),
        "evaluations": evaluations_grid(results),
        "figures": _pictures(plan, declared_charts(results) if plan.cells else [], pdfs),
        "curves": _pictures(plan, learning_curves(results), pdfs),
        "running": _pictures(plan, running_curves(results), pdfs),
        "spending": _pictures(plan, energy_curves(results), pdfs),
        "fronts": _pictures(plan, pareto_charts(results), pdfs),
        "provenance": trace_back(results),
    }


def write_report(studies: Sequence[Results], out: Path) -> list[Path]:
    """Write the page to `out` and the figures beside it. Returns the figures' paths."""
    pdfs: dict[str, bytes] = {}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("repro.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": count, "figure": listing.figure, "headline": listing.headline}
    environment.globals |= {"noise": noise, "uncounted": listing.uncounted, "Footnotes": listing.Footnotes}
    chapters = [_chapter(results, pdfs) for results in studies]
    page = environment.get_template("report.html").render(
        chapters=chapters,
        card=scorecard(check for chapter in chapters for check in chapter["checks"]),
        verdicts=COUNTED,
        kind_names=listing.KIND_NAMES,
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
