import json
import re
from collections import Counter

from repro.store.attempts import read_attempts, stored_cells
from repro.study.bundled import find_study, published_folder
from repro.study.load import load_plan
from repro.study.methods import METHODS
from tests.support import CHECKOUT, repro


def test_the_readmes_counts_are_what_verify_finds():
    checks = json.loads(repro("verify", "--published", "--json").stdout)["checks"]
    pattern = r"(\d+) checks pass, (\d+) fail and (\d+) are not run"
    counts = re.search(pattern, " ".join((CHECKOUT / "README.md").read_text().split())).groups()
    stated = Counter(dict(zip(("pass", "fail", "not_run"), map(int, counts), strict=True)))
    assert Counter(check["verdict"] for check in checks) == +stated


def test_published_cells_are_the_studies_own_by_todays_mathematics_from_a_commit():
    planned = {cell.id for name in ("fama2025", "pereira2025") for cell in load_plan(find_study(name)).cells}
    cells = stored_cells(published_folder())
    assert cells and set(cells) <= planned
    for cell in cells:
        for attempt in read_attempts(published_folder(), cell):
            assert attempt.finished
            assert attempt.method_revision == str(METHODS[json.loads(attempt.settings)["method"]].revision)
            assert re.fullmatch(r"[0-9a-f]{40}(; [0-9a-f]{40})*", attempt.code_version)
            assert {path.suffix for path in attempt.folder.iterdir()} == {".parquet"}
