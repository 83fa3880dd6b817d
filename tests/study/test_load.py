import re
import unicodedata

import pytest

from repro.errors import InputError
from repro.study.bundled import bundled_studies, find_study
from repro.study.load import load_plan
from repro.validation import check_study
from tests.support import plan_of

STUDY = """\
name: mini
defaults:
  dataset: cifar10
  epochs: 2
  lr: 0.0005
experiments:
  main:
    set: {fraction: 0.2}
    grid:
      method: [simclr, moco]
      seed: [0, 1]
tables:
  accuracy:
    from: [main]
    sql: SELECT method, avg(accuracy) AS accuracy FROM results GROUP BY method
    keys: [method]
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs", "epocs", "study.yaml:4: unknown key 'epocs'. Did you mean 'epochs'?"),
        ("tables", "tabels", "study.yaml:12: unknown key 'tabels'. Did you mean 'tables'?"),
        ("grid", "gird", "study.yaml:9: unknown key 'gird'. Did you mean 'grid'?"),
        ("sql", "SQL", "study.yaml:15: unknown key 'SQL'. Did you mean 'sql'?"),
        ("lr: 0.0005", "epochs: 3", "study.yaml:5: the key 'epochs' is repeated from line 4"),
        ("fraction: 0.2", "fraction: 20", "study.yaml:8: fraction: 20 must be above 0 and at most 1"),
        ("fraction: 0.2", "seed: 3", "study.yaml:11: 'seed' is in both set and grid"),
        ("moco]", "mocco]", "study.yaml:10: unknown method 'mocco'. Did you mean 'moco'?"),
        ("cifar10", "cifar-10", "study.yaml:3: dataset: cifar-10 is not a data set. Did you mean 'cifar10'?"),
        ("epochs: 2", "epochs: true", "study.yaml:4: epochs: true must be a number"),
        ("epochs: 2", "epochs: -1", "study.yaml:4: epochs: -1 must be greater than or equal to 0"),
        ("0.0005", ".nan", "study.yaml:5: lr: nan must be"),
        ("0.0005", "0,0005", "study.yaml:5: lr: 0,0005 must be a valid number"),
        ("lr: 0.0005", "unlabelled_ratio: 2", "study.yaml:5: 'unlabelled_ratio' is a setting of ccssl"),
        ("lr: 0.0005", "milestones: [1]", "study.yaml:7: in experiment 'main', `schedule: step`"),
        (
            "tables:",
            "rules: [{when: {dataset: cifar}, set: {}}]\ntables:",
            "study.yaml:12: dataset: cifar is not",
        ),
        ("tables:", "rules: [{when: {fraction: 20}, set: {}}]\ntables:", "study.yaml:12: fraction: 20 must"),
        (
            "keys: [method]",
            "ignore: year",
            "study.yaml:16: `ignore` would change nothing without a `reference`",
        ),
        ("tables:", "rules: [{when: {seed: 1}, set: {lr: x}}]\ntables:", "study.yaml:12: lr: x must"),
        ("lr: 0.0005", "base_temperature: true", "study.yaml:5: base_temperature: true must be a number"),
        ("lr: 0.0005", "backbone: [resnet18]", "study.yaml:5: backbone takes one value here"),
        ("0.0005", "!!bool x", "not valid YAML"),
        ("[0, 1]", "[]", "study.yaml:11: seed"),
        ("[main]", "[mian]", "study.yaml:14: unknown experiment 'mian'. Did you mean 'main'?"),
        (
            "[method]",
            "[methods]",
            "'methods' is not a setting, so it cannot be a key. Did you mean 'method'?",
        ),
        ("keys: [method]", "reference: gone.csv", "study.yaml:16: There is no file"),
        (
            "keys: [method]",
            "reference: study.yaml",
            "study.yaml:16: 'study.yaml' must be a .csv, .tsv, .md or .tex file",
        ),
        ("  epochs", "\tepochs", "study.yaml:4: not valid YAML"),
        ("name: mini", "name: !!python/object/apply:os.getpid []", "study.yaml:1: not valid YAML"),
        ("name: mini", "", "'name' is missing"),
        (STUDY, "", "a study is a mapping"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        check_study(plan_of(tmp_path, STUDY.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("name", "\ufeffname"),
        ("0.0005", "5e-4"),
        ("0.2", "20%"),
        ("0.2", "20 %"),
        ("simclr, moco", "SimCLR, MoCo, moco"),
        ("cifar10", "CIFAR10"),
        ("epochs: 2", "epochs: '2'"),
        ("epochs: 2", "<<: {epochs: 2.0}"),
    ],
)
def test_a_study_as_people_type_it_has_the_same_cells(tmp_path, old, new):
    assert plan_of(tmp_path, STUDY.replace(old, new)).cells == plan_of(tmp_path, STUDY).cells


def test_a_file_that_is_not_utf8_says_so(tmp_path):
    (tmp_path / "study.yaml").write_text(STUDY, encoding="utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        load_plan(tmp_path / "study.yaml")


def test_alias_bombs_and_huge_grids_are_refused_before_expanding(tmp_path):
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
    for text in (bomb, "a: &a [*a]"):
        with pytest.raises(InputError, match="aliases"):
            plan_of(tmp_path, text)
    many = list(range(1, 1001))
    with pytest.raises(InputError, match="the limit is 100,000"):
        plan_of(tmp_path, STUDY.replace("[0, 1]", f"{many}\n      knn_k: {many}\n      workers: {many}"))
    with pytest.raises(InputError, match="nested too deeply"):
        plan_of(tmp_path, "[" * 2000)


def test_sql_may_live_in_a_file(tmp_path):
    (tmp_path / "table.sql").write_text("SELECT 1")
    plan = plan_of(tmp_path, re.sub("SELECT.*", "table.sql", STUDY))
    assert plan.study.tables["accuracy"].sql == "SELECT 1"


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_the_accent_may_be_spelt_either_way(form):
    path = bundled_studies()["fama2025"]
    assert find_study(unicodedata.normalize(form, str(path))).samefile(path)
    assert find_study(unicodedata.normalize(form, "famá2025")) == find_study("fama2025") == path


def test_an_unknown_study_offers_a_bundled_one():
    with pytest.raises(InputError, match="Did you mean 'smoke'"):
        find_study("smok")


@pytest.mark.parametrize("name", ["color", "temp_scale", "gpu"])
def test_only_a_near_name_is_offered(tmp_path, name):
    with pytest.raises(InputError, match=f"unknown key '{name}'. Choose from"):
        plan_of(tmp_path, STUDY.replace("lr:", f"{name}:"))


def test_an_unknown_key_lists_once_each_key_that_applies(tmp_path):
    def choices(old, new):
        with pytest.raises(InputError, match="Choose from") as error:
            plan_of(tmp_path, STUDY.replace(old, new))
        return str(error.value).partition("Choose from: ")[2].removesuffix(".").split(", ")

    settings = choices("lr:", "qqq:")
    assert "queue_size" in settings
    assert "unlabelled_ratio" not in settings
    keys = choices("tables:", "evaluations: {e: {kind: KNN, dataset: {folder: a, qqq: 1}}}\ntables:")
    assert keys.count("folder") == 1
