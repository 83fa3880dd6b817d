"""A small study with every kind of figure, and a report read back."""

import base64
from dataclasses import dataclass, field
from html.parser import HTMLParser
from xml.etree import ElementTree

from repro.report import curves, spending

STUDY = """
name: mini
defaults: {dataset: cifar10, epochs: 2, meter_warmup_epochs: 0}
experiments:
  main:
    grid: {method: [simclr, moco], fraction: [0.2, 0.5, 1.0]}
tables:
  scores:
    columns: {accuracy: accuracy, train: train_joules, eval: eval_joules}
    keys: [method, fraction]
    across: [fraction]
    labels: {simclr: SimCLR, moco: MoCo}
    reference: accuracy.csv
    tolerance:
      accuracy: {abs: 2.0}
      train: {ratio_to: {method: simclr, fraction: 1.0}, rel: 0.2}
claims:
  moco_leads:
    text: MoCo is the more accurate.
    where: {fraction: 1.0}
    sql: SELECT arg_max(method, accuracy) = 'moco' AS holds FROM scores
figures:
  lines: {table: scores, x: fraction, y: [accuracy, train], series: method}
  bars: {table: scores, kind: bar, x: [method, fraction], y: [train, eval]}
"""
PRINTED = (
    "method,fraction,accuracy,train\nsimclr,0.2,61.5,1\nsimclr,1.0,75.0,5\nmoco,0.2,63,2\nmoco,1.0,81,5\n"
)


def by_share(cell, outcome):
    """At 200 W for two epochs, training takes 40 kJ on all the data."""
    fraction = cell.settings["fraction"]
    outcome.record["accuracy"] = 55 + 25 * fraction + 2 * (cell.settings["method"] == "moco")
    outcome.train_seconds, outcome.eval_seconds = 100 * fraction, 6


@dataclass
class Page(HTMLParser):
    tags: list = field(default_factory=list)
    text: str = ""
    rows: list = field(default_factory=list)
    in_field: bool = False

    def __post_init__(self):
        super().__init__()

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])
        if tag == "td":
            self.rows[-1].append("")
            self.in_field = True

    def handle_endtag(self, tag):
        self.in_field &= tag != "td"

    def handle_data(self, data):
        self.text += data
        if self.in_field:
            self.rows[-1][-1] += data

    @property
    def drawings(self):
        """The text in each figure."""
        sources = [attributes["src"].partition(",")[2] for tag, attributes in self.tags if tag == "img"]
        return [" ".join(ElementTree.fromstring(base64.b64decode(s)).itertext()) for s in sources]


def read_page(path):
    page = Page()
    page.feed(path.read_text(encoding="utf-8"))
    return page


def learning_curves(results):
    return curves.learning_curves(results, curves.stored_curves(results))


def energy_curves(results):
    return spending.energy_curves(results, curves.stored_curves(results))
