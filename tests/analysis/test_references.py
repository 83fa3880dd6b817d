import pytest

from repro.analysis.tables.lineage import trace
from repro.errors import InputError
from tests.analysis.studies import MINI, write_study

STUDY = MINI.replace("SELECT method,", "SELECT method, fraction,").replace("BY method", "BY ALL")
STUDY = STUDY.replace("keys: [method]", "keys: [method, fraction]")


def printed(folder, text):
    column = trace(write_study(folder, STUDY, accuracy=text)).tables["accuracy"].columns["accuracy"]
    return {key: str(value) for key, value in column.printed.items()}


@pytest.mark.parametrize(
    "text",
    [
        "method,fraction,accuracy\nsimclr,0.2,62.40\nmoco,0.2,70\n",
        "\ufeffmethod,fraction,accuracy\r\nsimclr,0.2,62.40\r\nmoco,0.2,70",
        "method;fraction;accuracy\nsimclr;0,2;62,40\nmoco;0,2;70\n",
        'method,fraction,accuracy\nsimclr,"0,2","62,40"\nmoco,"0,2",70\n',
        "Table 1, as printed\n\n Accuracy \tMETHOD\tFraction\t\n62.40%\tSimCLR\t20%\n\t\t\n70\t MoCo\t20 %\n",
        "method,remarks,fraction,accuracy\nsimclr,best of 3,0.2,６２.40\nmoco,,0.2,70\nSource: the paper\n",
        "sep=;\nmethod;fraction;accuracy\nsimclr;.2;62.40\nmoco;0.20;70\nbyol;0.2;-\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert printed(tmp_path, text) == {("simclr", 0.2): "62.40", ("moco", 0.2): "70"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row"),
        ("method,accuracy\nsimclr,1\n", "no header row that names method, fraction"),
        ("method,fraction,accuracy\n", "no rows"),
        ("method,fraction,accuracy,vci\nsimclr,0.2,1,1\n", "'vci', which the SQL does not give"),
        ("method,fraction,accuracy,Accuracy\nsimclr,0.2,1,1\n", "'accuracy' twice"),
        ("method,fraction,accuracy\nsimclr,0.2,1\nSimCLR,20%,1\n", "row method=simclr fraction=0.2 twice"),
        ("method,fraction,accuracy\nsimclr,0.2,62,4\n", "under no heading"),
        ("method,fraction,accuracy\nsimclr,0.2,NaN\n", "not a number"),
        ('method,fraction,accuracy\nsimclr,1,"1,234"\n', "a decimal or thousands"),
        ("method;fraction;accuracy\nsimclr;1;1.234\n", "a decimal or thousands"),
        ("method;fraction;accuracy\nsimclr;0.2;62,4\n", "mixes decimal points"),
    ],
)
def test_an_unclear_file_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"study\.yaml:\d+: table 'accuracy': accuracy\.csv .*{message}"):
        printed(tmp_path, text)
