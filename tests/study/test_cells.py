from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro.errors import InputError
from repro.study.datasets import Folder
from repro.study.methods import METHODS, SimCLRSettings
from repro.study.settings import NEUTRAL
from tests.support import cell_id, plan_of

STUDY = """\
name: layers
params: {watts: 30}
defaults: {epochs: 800, lr: 0.1, temperature: 0.3, keep_weights: false}
rules:
  - when: {method: [MoCo, supervised], fraction: 20%}
    set: {lr: 0.2}
experiments:
  main:
    grid: {method: [simclr, moco, supervised], fraction: [0.2, 1], seed: [3, 4]}
  energy:
    exclusive: true
    set: {method: simclr, seed: 3, keep_weights: true}
  extra:
    optional: true
    set: {method: moco, fraction: 0.2, lr: 0.3}
"""


def test_the_hash_is_of_what_a_cell_is():
    class Later(SimCLRSettings):
        new_option: Annotated[int, NEUTRAL] = 0

    plain = cell_id(SimCLRSettings())
    assert plain == cell_id(SimCLRSettings(checkpoint_seconds=1, keep_weights=False)) == cell_id(Later())
    assert plain != cell_id(Later(new_option=1))
    here, there = (SimCLRSettings(dataset=Folder(folder=path)) for path in ("a/cifar10", "../b/cifar10/"))
    assert cell_id(here) == cell_id(there) != plain


def test_only_a_request_to_compile_makes_another_cell():
    left_out, refused, asked = (cell_id(SimCLRSettings(torch_compile=one)) for one in (None, False, True))
    assert left_out == refused == cell_id(SimCLRSettings())
    assert asked.endswith("867e7e24406c")


@given(st.sampled_from(["seed", "epochs", "batch_size", "knn_k", "lr", "temperature"]), st.integers(600, 999))
def test_any_other_change_is_another_cell(key, value):
    assert cell_id(SimCLRSettings(**{key: value})) != cell_id(SimCLRSettings())


def test_stored_cells_keep_their_hash():
    """A change here orphans users' results. A new setting must be marked NEUTRAL."""
    hashes = {name: cell_id(model(method=name))[-12:] for name, model in METHODS.items()}
    assert hashes == hashes | {
        "simclr": "b43d47ae6276",
        "moco": "52469f03efbc",
        "simsiam": "13680f056930",
        "barlow_twins": "7b63328e77d4",
        "byol": "b91a3e4f25b5",
        "supervised": "0deb802a7577",
        "supcon": "75994e61f8cf",
        "ccssl": "53b45bb7cb86",
    }


@given(st.text(max_size=300))
def test_any_name_gives_a_safe_folder(name):
    identifier = cell_id(SimCLRSettings(dataset=Folder(folder="x", name=name)))
    assert (
        identifier.isascii() and "/" not in identifier and identifier[0].isalnum() and len(identifier) < 100
    )


def test_layers_override_in_order(tmp_path):
    cells = plan_of(tmp_path, STUDY).cells
    rates = {
        (c.experiments[0], c.settings["method"], c.settings["fraction"]): c.settings["lr"] for c in cells
    }
    assert {key: rate for key, rate in rates.items() if rate != 0.1} == {
        ("main", "moco", 0.2): 0.2,
        ("main", "supervised", 0.2): 0.2,
        ("extra", "moco", 0.2): 0.3,
    }
    assert {c.settings["lr"] for c in plan_of(tmp_path, STUDY, ["lr=4e-1"]).cells} == {0.4}


def test_a_cell_of_two_experiments_is_one_cell(tmp_path):
    (cell,) = plan_of(tmp_path, STUDY).select(["experiment=energy"])
    assert (cell.experiments, cell.exclusive) == (("main", "energy"), True)
    assert cell.settings["keep_weights"]


def test_only_real_changes_count_as_overrides(tmp_path):
    plan = plan_of(
        tmp_path, STUDY, ["epochs=800", "checkpoint_seconds=1", "pipeline=reference", "params.watts=5"]
    )
    assert all(cell.overrides == {"pipeline": "reference"} for cell in plan.cells)
    assert plan.study.params == {"watts": 5}


def test_smoke_shrinks_all_but_the_keys(tmp_path):
    cells = plan_of(tmp_path, STUDY, smoke=True).select(["experiment=main"])
    assert len(cells) == 6
    assert {(c.settings["epochs"], c.settings["seed"], c.settings["max_images"]) for c in cells} == {
        (2, 3, 40)
    }
    keyed = STUDY + "tables: {t: {sql: SELECT 1, keys: [seed, batch_size]}}"
    cells = plan_of(tmp_path, keyed, ["epochs=5"], smoke=True).select(["method=moco"])
    sizes = {tuple(c.settings[key] for key in ("seed", "batch_size", "epochs")) for c in cells}
    assert sizes == {(3, 512, 5), (4, 512, 5)}
    assert all(c.settings["max_images"] >= 512 for c in cells)


@pytest.mark.parametrize(
    ("only", "count"),
    [
        ([], 12),
        (["method=SimCLR,moco"], 8),
        (["method=moco", "fraction=20%"], 2),
        (["fraction=1"], 6),
        (["experiment=extra"], 1),
    ],
)
def test_only(tmp_path, only, count):
    assert len(plan_of(tmp_path, STUDY).select(only)) == count


@pytest.mark.parametrize(
    ("only", "message"),
    [
        (["methd=moco"], "Did you mean 'method'"),
        (["method=moco,mocco"], "no cell has method=mocco"),
        (["method=moco", "method=simclr"], "No cell"),
        (["moco"], "KEY=VALUE"),
    ],
)
def test_a_bad_filter_is_an_error(tmp_path, only, message):
    with pytest.raises(InputError, match=message):
        plan_of(tmp_path, STUDY).select(only)


@pytest.mark.parametrize(
    ("text", "message"),
    [("epocs=1", "--set: unknown key"), ("fraction=20", "--set: fraction"), ("params.wats=1", "'watts'")],
)
def test_a_bad_override_is_an_error(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        plan_of(tmp_path, STUDY, [text])


def test_two_folders_of_one_name_are_refused(tmp_path):
    text = "name: x\nexperiments: {a: {grid: {dataset: [{folder: a/images}, {folder: b/images}]}}}"
    with pytest.raises(InputError, match="two data sets are called 'images'"):
        plan_of(tmp_path, text)
    assert len(plan_of(tmp_path, text.replace("b/images", "b/images, name: b")).cells) == 2


def test_a_label_fraction_beside_ccssl_must_say_whom_it_is_for(tmp_path):
    text = "name: x\nexperiments: {a: {grid: {method: [supervised, ccssl]}}}\n"
    with pytest.raises(InputError, match="3: this label_fraction reaches both ccssl and supervised"):
        plan_of(tmp_path, text + "defaults: {label_fraction: 0.1}")
    for methods, expected in (("ccssl", [None, 0.1]), ("[ccssl, supervised]", [0.1, 0.1])):
        rule = f"rules: [{{when: {{method: {methods}}}, set: {{label_fraction: 0.1}}}}]"
        assert [cell.settings["label_fraction"] for cell in plan_of(tmp_path, text + rule).cells] == expected


def test_a_further_seed_is_the_cell_that_it_would_be_alone(tmp_path):
    def cells(methods, seeds):
        return plan_of(
            tmp_path, f"{{name: n, experiments: {{main: {{grid: {{method: {methods}, seed: {seeds}}}}}}}}}"
        ).cells

    assert cells("[simclr, moco]", "[0, '7']")[-1] == cells("moco", "7")[0]


def test_a_cell_with_no_epochs_is_not_named_after_its_method(tmp_path):
    text = "{name: n, experiments: {main: {grid: {epochs: [0, 1], weights: [null, a.safetensors]}}}}"
    plan = plan_of(tmp_path, text)
    assert [cell.name.split("-")[1] for cell in plan.cells] == ["untrained", "pretrained", "simclr", "simclr"]
    for cell in plan.cells:
        assert cell.id.startswith("cifar10-simclr-")
        assert plan.select([f"cell_id={cell.name}"]) == plan.select([f"cell_id={cell.id}"]) == [cell]
