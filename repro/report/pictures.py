"""A report's charts, drawn in other processes while this one computes the rest."""

import base64
from collections.abc import Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass, field

from repro.redaction import without_home
from repro.render.formats import latex
from repro.report.chart import Chart
from repro.report.drawing import draw
from repro.study.cells import slug
from repro.study.plan import Plan


@dataclass(frozen=True)
class Picture:
    chart: Chart
    file: str | None = None
    drawing: Future[tuple[bytes, bytes]] | None = None
    """The SVG and the PDF. None if nothing was run."""

    @property
    def address(self) -> str | None:
        """The SVG, as a data address."""
        if not self.drawing:
            return None
        return f"data:image/svg+xml;base64,{base64.b64encode(self.drawing.result()[0]).decode()}"


@dataclass
class Pictures:
    pool: ProcessPoolExecutor
    drawn: dict[str, Picture] = field(default_factory=dict)  # by the PDF's name

    def add(self, plan: Plan, charts: Sequence[Chart]) -> list[Picture]:
        """Start to draw each chart, and give its PDF a name of its own."""
        pictures = []
        for chart in charts:
            if not chart.panels:
                pictures.append(Picture(chart))
                continue
            if plan.smoke or plan.overrides:
                chart.notes.append("These runs were shortened." if plan.smoke else f"From {plan.heading}.")
            stem = "-".join([slug(plan.heading), *map(slug, chart.name.split()[:4])])
            names = [f"{stem}.pdf", *(f"{stem}-{number}.pdf" for number in range(2, len(self.drawn) + 2))]
            file = next(name for name in names if name not in self.drawn)
            self.drawn[file] = Picture(chart, file, self.pool.submit(draw, chart))
            pictures.append(self.drawn[file])
        return pictures

    def files(self) -> dict[str, bytes]:
        """Each PDF, and beside it its caption as text and as LaTeX."""
        files = {}
        for name, picture in self.drawn.items():
            assert picture.drawing
            stem, caption = name.removesuffix(".pdf"), without_home(picture.chart.caption)
            files[name] = picture.drawing.result()[1]
            files[f"{stem}.txt"] = f"{caption}\n".encode(errors="replace")
            files[f"{stem}.tex"] = f"\\caption{{{latex(caption)}}}\n".encode(errors="replace")
        return files
