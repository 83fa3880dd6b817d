"""The report put together and written."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from repro.english import count
from repro.files import atomic
from repro.processes import forked_pool
from repro.redaction import without_home
from repro.render import listing
from repro.render.summary import alternatives_grids, withheld_logs
from repro.render.wording import noise
from repro.report.curves import learning_curves, running_curves, stored_curves
from repro.report.declared import declared_charts
from repro.report.evaluations import classifiers, evaluations_grid
from repro.report.overview import overview
from repro.report.pareto import pareto_charts
from repro.report.pictures import Pictures
from repro.report.provenance import trace_back
from repro.report.spending import energy_curves
from repro.report.statement import compute_statement
from repro.report.tables import report_table
from repro.results import Results
from repro.study.bundled import published_folder
from repro.tables.figures import check_figures
from repro.verdicts.scorecard import COUNTED, combined, scorecard


def _chapter(results: Results, pictures: Pictures) -> dict[str, Any]:
    plan = results.plan
    check_figures(results.lineage)
    checks, audit = results.verify(), results.audit()
    checked, curves = {check.table for check in checks}, stored_curves(results)
    return {
        "results": results,
        "plan": plan,
        "file": Path(plan.path).name,
        # A report gets passed on, so it names a file and not where that lies.
        "notices": [re.sub(r"(?<!\S)/.*/", "", notice) for notice in results.notices],
        "published": sum(a.folder.is_relative_to(published_folder()) for a in results.attempts.values()),
        "checks": checks,
        "overview": overview(results, checks, audit),
        "tables": [
            report_table(results.shown(name), checks)
            for name in results.lineage.tables
            if results.listed(name) or name in checked
        ],
        "alternatives": alternatives_grids(results),
        "unchecked": results.unchecked() if plan.cells else [],
        "claims": [check for check in checks if check.claim is not None and plan.cells],
        "audit": audit,
        "withheld": withheld_logs(results),
        "classifiers": classifiers(results),
        "statement": compute_statement(results),
        "audit_card": scorecard(audit),
        "evaluations": evaluations_grid(results),
        "figures": pictures.add(plan, declared_charts(results) if plan.cells else []),
        "curves": pictures.add(plan, learning_curves(results, curves)),
        "running": pictures.add(plan, running_curves(results)),
        "spending": pictures.add(plan, energy_curves(results, curves)),
        "fronts": pictures.add(plan, pareto_charts(results)),
        "provenance": trace_back(results),
    }


def write_report(studies: Sequence[Results], out: Path) -> list[Path]:
    """Write the page to `out` and the figures beside it. Returns the paths of the PDFs."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("repro.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": count, "figure": listing.figure, "headline": listing.headline}
    environment.globals |= {"noise": noise, "uncounted": listing.uncounted, "Footnotes": listing.Footnotes}
    environment.globals["likely_cause"] = listing.likely_cause
    with forked_pool() as pool:  # before the results fill this process's memory
        pictures = Pictures(pool)
        chapters = [_chapter(results, pictures) for results in studies]
        files = pictures.files()
    page = environment.get_template("report.html").render(
        chapters=chapters,
        card=combined(listing.verified_scorecard(one["results"], one["checks"]) for one in chapters),
        verdicts=COUNTED,
        kind_names=listing.KIND_NAMES,
        release=version("edge-ssl-repro"),
        today=f"{datetime.now(UTC):%Y-%m-%d}",
    )
    folder = out.with_name(f"{out.stem}-figures")
    for name, content in files.items():
        with atomic(folder / name) as scratch:
            scratch.write_bytes(content)
    with atomic(out) as scratch:
        scratch.write_text(without_home(page), encoding="utf-8", errors="replace")
    return [folder / name for name in pictures.drawn]
