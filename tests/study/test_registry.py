import pytest

from repro.errors import InputError
from repro.study.load import load_with_plugins
from repro.study.manual import settings_page
from repro.study.registry import PluginRecord, Registry, load_registry
from repro.study.schema import study_schema
from tests.support import CHECKOUT, VICREG, write_study

BACKBONE = "BACKBONES = {'mine': lambda: None}\n"


def test_a_plugins_options_are_validated(tmp_path):
    study = write_study(tmp_path, method="vicreg", variance_weight=-1)
    with pytest.raises(InputError, match="variance_weight: -1 must be greater"):
        load_with_plugins(study, (), False, [VICREG])
    with pytest.raises(InputError, match="unknown key 'variance_weight'"):
        load_with_plugins(study, (), False, [])
    assert len(VICREG.read_text().splitlines()) < 60


@pytest.mark.parametrize("smoke", [False, True])
def test_a_recorded_plugin_gives_the_same_cells_without_its_code(tmp_path, smoke):
    study = write_study(
        tmp_path, {"variance_weight": [1, 2.5]}, method="vicreg", fraction="20%", transforms="EA"
    )
    plan, _ = load_with_plugins(study, (), smoke, [VICREG])
    record = PluginRecord.model_validate_json(plan.plugins.model_dump_json())
    recalled, registry = load_with_plugins(study, (), smoke, [], [record])
    assert recalled.cells == plan.cells
    assert not registry.method_plugins


def test_a_recorded_share_may_be_typed_in_per_cent(tmp_path):
    plugin = tmp_path / "plugin.py"
    plugin.write_text(VICREG.read_text().replace("NonNegative", "Share").replace("25.0", "0.5"))
    study = write_study(tmp_path, method="vicreg", variance_weight="20%")
    plan, _ = load_with_plugins(study, (), False, [plugin])
    assert load_with_plugins(study, (), False, [], [plan.plugins])[0].cells == plan.cells


def test_an_entry_point_needs_no_option(tmp_path, monkeypatch):
    (tmp_path / "my_nets.py").write_text(BACKBONE)
    info = tmp_path / "my_nets-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-nets\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[repro.plugins]\nnets = my_nets\n")
    monkeypatch.syspath_prepend(tmp_path)
    _, registry = load_with_plugins(write_study(tmp_path, backbone="mine"), (), False, [])
    assert registry.plugin_digest("simclr", "mine") != registry.plugin_digest("simclr", "resnet18") == ""


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1", "neither METHODS nor BACKBONES"),
        ("x = 1\n1 / 0", r"plugin.py:2: the plugin raised ZeroDivisionError"),
        ("METHODS = {'mine': int}", "must be a Method"),
        (BACKBONE.replace("mine", "resnet18"), "is taken"),
    ],
)
def test_a_broken_plugin_is_explained(tmp_path, code, message):
    (tmp_path / "plugin.py").write_text(code)
    with pytest.raises(InputError, match=message):
        load_registry([tmp_path / "plugin.py"])


def test_the_schema_and_the_manual_describe_every_setting():
    settings = study_schema(Registry())["$defs"]["Settings"]["properties"]
    assert set(settings) == Registry().setting_names()
    assert all(setting["description"] for setting in settings.values())
    assert "ccssl" in settings["method"]["enum"]
    page = (CHECKOUT / "docs" / "settings.md").read_text(encoding="utf-8")
    assert all(f"| `{name}` |" in page for name in settings)
    assert page == settings_page(Registry()), "Run: repro schema --markdown > docs/settings.md"
