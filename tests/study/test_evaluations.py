import re

import pytest

from repro.errors import InputError
from repro.study.plan import Plan
from repro.study.values import show
from tests.support import plan_of

STUDY = """\
name: scored
evaluations:
  probe: {kind: linear, labels_per_class: 10}
  head: {kind: classifier}
experiments:
  main:
    grid: {method: [simclr, supervised]}
  tuned:
    set: {method: simclr}
    evaluations:
      tuned: {kind: finetune, epochs: 20}
  few:
    set: {method: moco}
    evaluations:
      probe: {kind: linear, labels_per_class: 2}
"""


def test_a_cell_has_the_evaluations_of_its_study_and_experiments(tmp_path):
    plan = plan_of(tmp_path, STUDY)
    simclr, supervised, moco = plan.cells
    assert (list(simclr.evaluations), list(supervised.evaluations)) == (["probe", "tuned"], ["probe", "head"])
    assert moco.evaluations["probe"].labels_per_class == 2
    assert Plan.model_validate_json(plan.model_dump_json()) == plan
    plain = plan_of(tmp_path, "name: plain\nexperiments: {main: {}}")
    assert simclr.id == plain.cells[0].id
    assert plan_of(tmp_path, STUDY, smoke=True).cells[0].evaluations["tuned"].epochs == 1


def test_a_target_is_shown_and_selected_as_it_is_typed(tmp_path):
    targets = ["{accuracy: 90}", "{accuracy: 90.5, energy: 100}"]
    study = f"name: targets\nexperiments: {{main: {{grid: {{stop_at: [{', '.join(targets)}]}}}}}}"
    plan = plan_of(tmp_path, study)
    for cell, typed in zip(plan.cells, targets, strict=True):
        assert show(cell.settings["stop_at"]) == typed
        assert plan.select([f"stop_at={typed}"]) == [cell]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "{method: moco}",
            "{method: simclr}",
            "15: 'main' and 'few' share a cell, but mean different things",
        ),
        ("simclr, supervised", "simclr", "4: the evaluation 'head' applies to no cell"),
        ("finetune, epochs: 20", "classifier", "11: the evaluation 'tuned' applies to no cell"),
        ("head:", "final:", "4: final"),
        ("{method: moco}", "{method: moco, keep_weights: false}", "15: the evaluation 'probe' cannot score"),
        (
            "finetune, epochs",
            "linear, epochs",
            "11: unknown key 'epochs'. Choose from: dataset, kind, label_fraction, labels_per_class, norm",
        ),
        ("finetune, epochs: 20", "linear, penalty: [1, true]", "11: penalty: "),
        ("epochs: 20", "epocs: 20", "11: unknown key 'epocs'. Did you mean 'epochs'?"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=re.escape(f"study.yaml:{message}")):
        plan_of(tmp_path, STUDY.replace(old, new))
