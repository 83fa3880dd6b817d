import re

import pytest

from repro.errors import InputError
from tests.support import plan_of

STUDY = """\
name: mini
defaults: {dataset: {folder: leaves}}
experiments:
  main:
    set: {fraction: 0.2}
    grid: {method: [simclr, moco], seed: [0, 1]}
  other:
    optional: true
    set: {method: supervised, lr: 0.3}
  script:
    command: [python, train.py, "{size}", "{width}"]
    set: {size: big, width: 1}
    smoke: {width: 1}
rules:
"""
OVERRIDDEN = "never takes effect"


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (["{when: {method: byol}, set: {lr: 1}}"], "15: no cell has method=byol"),
        (
            ["{when: {seed: 7}, set: {lr: 1}}"],
            "no cell has seed=7. Choose from: 0, 1.",
        ),
        (["{when: {size: bog}, set: {lr: 1}}"], "no cell has size=bog"),
        (["{when: {method: [moco, mocco]}, set: {lr: 1}}"], "unknown method 'mocco'"),
        (["{when: {method: supervised, seed: 1}, set: {epochs: 1}}"], "15: no cell meets all"),
        (["{when: {}, set: {epochs: 5}}", "{when: {epochs: 5}, set: {lr: 1}}"], "16: no cell has epochs=5"),
        (["{when: {method: moco}, set: {}}"], "sets nothing"),
        (["{when: {method: moco}, set: {lr: 1, fraction: 0.5}}"], f"15: this 'fraction' {OVERRIDDEN}"),
        (["{when: {method: moco}, set: {seed: 5}}"], OVERRIDDEN),
        (["{when: {method: supervised}, set: {lr: 1}}"], OVERRIDDEN),
        (["{when: {size: big}, set: {width: 2}}"], OVERRIDDEN),
        (["{when: {method: moco}, set: {lr: 1}}", "{when: {fraction: 20%}, set: {lr: 2}}"], "15: this 'lr'"),
        (
            ["{when: {}, set: {queue_size: 512}}", "{when: {method: moco}, set: {queue_size: 600}}"],
            OVERRIDDEN,
        ),
        (["{when: {method: simclr, seed: 1}, set: {queue_size: 512}}"], "is a setting of moco"),
    ],
)
@pytest.mark.parametrize("smoke", [False, True])
def test_a_rule_that_can_never_take_effect_is_refused(tmp_path, rules, message, smoke):
    with pytest.raises(InputError, match=re.escape(message)):
        plan_of(tmp_path, STUDY + "".join(f"  - {rule}\n" for rule in rules), smoke=smoke)


@pytest.mark.parametrize("smoke", [False, True])
@pytest.mark.parametrize("overrides", [[], ["lr=0.5"], ["method=byol", "seed=1"], ["dataset=digits"]])
def test_no_option_makes_a_valid_rule_a_mistake(tmp_path, overrides, smoke):
    rules = """\
  - {when: {method: [moco, supervised, byol]}, set: {lr: 1}}
  - {when: {method: moco, seed: 1}, set: {lr: 2}}
  - {when: {seed: 1}, set: {queue_size: 512}}
  - {when: {dataset: leaves}, set: {epochs: 3}}
"""
    assert plan_of(tmp_path, STUDY + rules, overrides, smoke=smoke).cells
