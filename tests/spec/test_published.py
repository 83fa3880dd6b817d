import json
import re
from collections import Counter

from repro.store.attempts import read_attempts, stored_cells
from repro.study.bundled import find_study, published_folder
from repro.study.load import load_plan
from repro.study.methods import METHODS
from tests.support import CHECKOUT, repro


def test_the_readme_gives_the_scorecard_that_verify_finds():
    scorecard = json.loads(repro("verify", "--published", "--json").stdout)["scorecard"]
    readme = (CHECKOUT / "README.md").read_text(encoding="utf-8")
    table = re.search(r"^\| Evidence \|.*?\n\n", readme, re.DOTALL | re.MULTILINE)[0].strip().lower()
    headings, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    verdicts = [heading.replace(" ", "_") for heading in headings[1:]]
    stated = {
        kind.replace("parameter counts", "parameters"): dict(zip(verdicts, map(int, counts), strict=True))
        for kind, *counts in rows
    }
    found = scorecard["kinds"] | {"all": scorecard["total"]}
    # A Counter takes a verdict that the README has no column for as zero.
    assert {kind: Counter(counts) for kind, counts in stated.items()} == {
        kind: Counter(counts) for kind, counts in found.items()
    }
    energy_judged = any(found["energy"][verdict] for verdict in ("pass", "fail", "inconclusive"))
    assert ("No energy value has been checked" in readme) == (not energy_judged)


def test_the_readme_gives_the_counts_that_the_audit_finds():
    total = json.loads(repro("audit", "--published", "--json").stdout)["scorecard"]["total"]
    readme = " ".join((CHECKOUT / "README.md").read_text(encoding="utf-8").split())
    stated = re.search(r"(\d+) claims, (\d+) follow .*? (\d+) are contradicted .*? (\d+) cannot", readme)
    found = [sum(total.values()), total["pass"], total["fail"], total["not_run"]]
    assert list(map(int, stated.groups())) == found


def test_published_cells_are_the_studies_own_by_todays_mathematics_from_a_commit():
    planned = {cell.id for name in ("fama2025", "pereira2025") for cell in load_plan(find_study(name)).cells}
    cells = stored_cells(published_folder())
    assert cells and set(cells) <= planned
    for cell in cells:
        for attempt in read_attempts(published_folder(), cell):
            assert attempt.finished
            assert attempt.method_revision == str(METHODS[json.loads(attempt.settings)["method"]].revision)
            assert re.fullmatch(r"[0-9a-f]{40}(; [0-9a-f]{40})*", attempt.code_version)
            assert {path.suffix for path in attempt.folder.rglob("*") if path.is_file()} == {".parquet"}
