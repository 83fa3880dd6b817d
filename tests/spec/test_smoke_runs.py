"""Every cell of both papers, shortened by --smoke, through the real loop and into every table and claim."""

import functools

import pytest

from repro.data import catalog
from repro.execution import tasks
from repro.execution.preflight import prepare_jobs
from repro.execution.worker import Request
from repro.results import Results
from repro.study.bundled import find_study
from repro.study.load import load_plan
from repro.study.registry import Registry
from repro.training import backbones, selection
from repro.training.pipelines import reference
from tests.data.standins import eurosat_standin
from tests.tiny_plugin import tiny


@pytest.fixture
def quick(monkeypatch):
    """One tiny network stands in for every backbone, and work that is the same for each cell is done once."""
    orders, order = {}, selection.stratified_order

    def remembered(labels, seed):
        if (key := (len(labels), seed)) not in orders:
            orders[key] = order(labels, seed)
        return orders[key]

    for name in backbones.BACKBONES:
        monkeypatch.setitem(backbones.BACKBONES, name, tiny)
    monkeypatch.setattr(selection, "stratified_order", remembered)
    monkeypatch.setattr(catalog, "load", functools.cache(catalog.load))
    monkeypatch.setattr(reference, "allowed_cores", lambda: 0)
    monkeypatch.setattr(tasks.gc, "collect", lambda: None)


@pytest.mark.real_data
@pytest.mark.parametrize("study", ["fama2025", "pereira2025"])
def test_a_smoke_run_fills_every_table_and_claim(study, quick, real_data, tmp_path):
    data = real_data
    if study == "pereira2025":
        data = tmp_path / "data"
        eurosat_standin(data)
        (data / "cifar10").symlink_to(real_data / "cifar10")
    narrow = ["projector_hidden=32", "projector_dim=32", "lr=0.001"]
    plan = load_plan(find_study(study), narrow, smoke=True)
    plan, jobs = prepare_jobs(plan, plan.cells, tmp_path, data, (), Registry())
    with tasks.Tasks("cpu", None, lambda: False, lambda _: None) as worker:
        assert {worker.perform(Request("train", job)).kind for job in jobs} == {"done"}

    results = Results(plan, tmp_path)
    for values in map(results.tables.get, plan.study.tables):
        assert values.rows
        withheld = {name for row in values.rows for name, e in row.entries.items() if e.evidence.withholds}
        assert withheld <= {"energy_std"}  # one metered epoch has no spread
    checks = results.verify()
    assert {check.verdict for check in checks} == {"not_comparable"}
    unevaluated = {check.claim or check.column for check in checks if check.measured is None}
    # Every data share is cut to the same images, so one ratio is 0 / 0. And one seed has no spread.
    assert unevaluated <= {"double_loss_without_negatives", "energy_is_steady_over_seeds"}
