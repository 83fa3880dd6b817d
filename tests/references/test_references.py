import itertools
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro.cli.validate import validate
from repro.errors import InputError
from repro.references.reading import read_reference
from repro.study.tables import Table
from repro.tables.lineage import trace
from tests.tables.studies import MINI, write_study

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
        "method,remarks,fraction,accuracy\nsimclr,the best,0.2,６２.40\nmoco,,0.2,70\nSource: the paper\n",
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
        ("method,fraction,accuracy,vci\nsimclr,0.2,1,1\n", "'1' on line 2 under 'vci', which is none"),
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


PLANNED = {"method": ["simclr", "barlow_twins"], "fraction": [0.2, 1.0], "dataset": ["cifar10", "eurosat"]}


def read(text, keys=("method",), columns=("accuracy",), **declared):
    """Each printed value, by its keys and column."""
    table = Table.model_validate({"sql": "SELECT", "keys": keys} | declared)
    rows = list(itertools.product(*(PLANNED[key] for key in keys))) if table.sql else []
    return {
        (*record.key, name): value
        for record in read_reference(text, table, columns, rows)
        for name, value in record.values.items()
    }


def values(*arguments, **keywords):
    return {key: printed.value for key, printed in read(*arguments, **keywords).items()}


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("67.3 ± 0.2", (67.3, 1, 0.2)),
        ("67.30+/-0.25", (67.3, 2, 0.25)),
        ("67.3% (± 0.2%)", (67.3, 1, 0.2)),
        (r"$\mathbf{67.3}_{\pm 0.2}$", (67.3, 1, 0.2)),
        ("**67.3** ± 0.2", (67.3, 1, 0.2)),
        ("<b>67.3</b>", (67.3, 1, None)),
        ("__67.3__", (67.3, 1, None)),
        ("𝟔𝟕.𝟑", (67.3, 1, None)),
        ("67¹", (67, 0, None)),
        ("¹67", (67, 0, None)),
        ("67.3¹² ± 0.2³", (67.3, 1, 0.2)),
        ("67.3†", (67.3, 1, None)),
        ("67.3*", (67.3, 1, None)),
        ("67.3 :tada:", (67.3, 1, None)),
        ("67<sup>1</sup>", (67, 0, None)),
        ("$67^{1}$", (67, 0, None)),
        ("67.3 [12]", (67.3, 1, None)),
        ("−0.5", (-0.5, 1, None)),
        ("1.2×10³", (1200, -2, None)),
        ("11.5M", (11_500_000, -5, None)),
        ("11.5 ± 0.1 M", (11_500_000, -5, 100_000)),
    ],
)
def test_a_number_as_papers_print_it(cell, expected):
    (printed,) = read(f"method\taccuracy\nsimclr\t{cell}\n").values()
    assert (printed.value, printed.decimals, printed.spread) == expected


@pytest.mark.parametrize("cell", ["67₁", "67①", "6¹7", "67½", "10³", "67.3 (0.2)", "<1", "67 kJ", "6 7"])
def test_a_cell_with_another_meaning_is_refused(cell):
    with pytest.raises(InputError, match="on line 2"):
        read(f"method\taccuracy\nsimclr\t{cell}\n")


@pytest.mark.parametrize(
    ("heading", "cell", "column", "expected"),
    [
        ("Params", "11.5M", {"label": "Params (M)"}, 11.5),
        ("Params (M)", "11.5", {"label": "Params (M)"}, 11.5),
        ("Params (M)", "850K", {"label": "Params", "unit": "M"}, 0.85),
        ("# Params (M)", "11.5", {"label": "Params"}, 11_500_000),
        ("Size (↓)", "7.8 kJ", {"unit": "kJ"}, 7.8),
        ("Size ↓", "7.8", {}, 7.8),
    ],
)
def test_scales_and_units(heading, cell, column, expected):
    table = Table.model_validate({"sql": "SELECT", "keys": "method", "columns": {"size": column}})
    (record,) = read_reference(f"method,{heading}\nsimclr,{cell}", table, ["size"], [("simclr",)])
    assert record.values["size"].value == expected


def test_a_heading_in_another_unit_is_refused():
    table = {"columns": {"energy": {"unit": "Wh"}}, "tolerance": {"energy": {"rel": 0.2}}, "keys": "method"}
    with pytest.raises(InputError, match="in another unit"):
        read_reference(
            "method,Energy (kJ)\nsimclr,1", Table.model_validate(table | {"sql": "SELECT"}), ["energy"]
        )


@pytest.mark.parametrize(
    "text",
    [
        "| Method | Accuracy (%) |\n|---|:---:|\n| **SimCLR** | 67.3 |\n| Barlow Twins | 60.1 |\n",
        "# Results\n\nMethod | Accuracy ↑\n:- | -:\n[SimCLR](a.md) | 67.3\n"
        "BT (ours) | 60.1\n\n*Mean of 3, on 1 GPU.",
        'Framework,Accuracy\nSimCLR†,67.3\n"Barlow-Twins (Zbontar et al., 2021)",60.1\n'
        "† Ours, with 2 views\n",
        "\\begin{tabular}{l|r}\n\\toprule\nMethod & Accuracy (\\%) \\\\ \\midrule\n% old & 1 \\\\\n"
        "SimCLR~\\cite{chen} & \\textbf{67.3} \\\\\nBarlow Twins & $60.1$ \\\\\n\\bottomrule\n\\end{tabular}",
        'method,"Accuracy\n(%)",remarks\nsimclr,67.3,"two\nlines"\n'
        'method,"Accuracy\n(%)",remarks\nBT,60.1,a" mark',
        "method,accuracy\n,(%)\nsimclr,67.3\nbarlow_twins,60.1",
    ],
)
def test_a_table_as_it_is_pasted(text):
    expected = {("simclr", "accuracy"): 67.3, ("barlow_twins", "accuracy"): 60.1}
    assert values(text, labels={"barlow_twins": "BT"}) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Method,20%,100%\nSimCLR,1,2\nBarlow Twins,3,4",
        'Method,"Accuracy, 20%",Accuracy (100%)\nSimCLR,1,2\nBarlow Twins,3,4',
        "Method,Accuracy,\n,20% of the data,100% of the data\nSimCLR,1,2\nBarlow Twins,3,4",
        ",0.2,1.0\nMethod,Accuracy,Accuracy\nSimCLR,1,2\nBarlow Twins,3,4",
        "% Data,SimCLR,Barlow Twins\n20%,1,3\n100%,2,4",
        "Model,% Data,Accuracy\nSimCLR,20%,1\n,100%,2\nBarlow Twins,20%,3\n,100%,4",
        "Fraction,Accuracy\nSimCLR\n20%,1\n100%,2\nBarlow Twins,\n20%,3\n100%,4",
        "Method & \\multicolumn{2}{c}{Accuracy} \\\\\n & 20\\% & 100\\% \\\\\n"
        "SimCLR & 1 & 2 \\\\\nBarlow Twins & 3 & 4",
    ],
)
def test_every_layout_gives_the_same_values(text):
    found = values(text, ("method", "fraction"))
    rows = itertools.product(PLANNED["method"], ("0.2", "1.0"))
    assert found == {(*row, "accuracy"): value for value, row in enumerate(rows, 1)}


WIDE = (
    "Model\t% Data\t# Params\tCIFAR-10\t\tEuroSAT\t\n"
    "\t\t\tAcc (%)\tEnergy (kWh)\tAcc (%)\tEnergy (kWh)\n"
    "SimCLR\t20%\t11.5M\t1\t2 ± 0.1\t3\t4\n"
    "\t100%\t11.5M\t5\t6\t–\t8\n"
)


def test_groups_of_columns_under_two_rows_of_headings():
    table = {"sql": "SELECT", "keys": list(PLANNED), "columns": {"accuracy": {"label": "Acc"}}}
    rows = list(itertools.product(*PLANNED.values()))
    records = read_reference(WIDE, Table.model_validate(table), ["params", "accuracy", "energy_kwh"], rows)
    assert {r.key[1:]: {name: p.value for name, p in r.values.items()} for r in records} == {
        ("0.2", "cifar10"): {"params": 11.5e6, "accuracy": 1, "energy_kwh": 2},
        ("0.2", "eurosat"): {"params": 11.5e6, "accuracy": 3, "energy_kwh": 4},
        ("1.0", "cifar10"): {"params": 11.5e6, "accuracy": 5, "energy_kwh": 6},
        ("1.0", "eurosat"): {"params": 11.5e6, "energy_kwh": 8},
    }


def test_a_table_with_no_sql_takes_its_columns_and_values_from_the_file():
    table = Table.model_validate(
        {"keys": ["model", "data", "dataset"], "across": "dataset", "labels": {"eurosat": "EuroSAT"}}
    )
    assert list(read_reference(WIDE, table)[0].values) == ["params", "acc", "energy_kwh"]
    assert [record.key for record in read_reference(WIDE, table)][:2] == [
        ("SimCLR", "20%", "CIFAR-10"),
        ("SimCLR", "20%", "eurosat"),
    ]
    assert values("Method,Top-1,Venue\nDINO,77.0%,ICCV", sql="") == {("DINO", "top_1"): 77}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('simclr,68.0,Table 1\nmoco,90.0,"\nbyol,95.0,"\n', "a quote on line 3"),
        ('simclr,68.0,"as in Table 1\nmoco,90.0,Table 1\n', "a quote on line 2"),
        ('simclr,68.0,a\n"moco,90.0,b', "a quote on line 3"),
        ("simclr,68.0,a\nbarlow_twins;90.0\n", "in one cell on line 3"),
        ("simclr,68.0,a\nbarlow_twins,,90.0\n", "under 'source'"),
        (",68.0,a\n", "no rows|gives no method"),
    ],
)
def test_no_row_is_lost_in_silence(text, message):
    with pytest.raises(InputError, match=message):
        read(f"method,accuracy,source\n{text}")


def test_a_row_that_slipped_left_is_refused():
    with pytest.raises(InputError, match="too few cells on line 3"):
        read("method,fraction,accuracy\nsimclr,0.2,60\nbarlow_twins,70", ("method", "fraction"))


@given(
    st.lists(st.decimals(0, 999, places=2), min_size=2, max_size=2),
    st.sampled_from(["{}", "**{}**", "{}¹", "{} ± 1.25", "{}%", "\\textbf{{{}}}"]),
    st.sampled_from(",;\t|&"),
    st.text('"a ,', max_size=3),
)
def test_each_number_is_read_right_or_the_file_is_refused(numbers, style, delimiter, remark):
    rows = [(method, style.format(n), remark) for method, n in zip(PLANNED["method"], numbers, strict=True)]
    text = "\n".join(map(delimiter.join, [("method", "accuracy", "remarks"), *rows]))
    try:
        assert list(values(text).values()) == list(map(float, numbers))
    except InputError:
        assert '"' in remark or delimiter in remark


def values_of(text):
    table = Table.model_validate({"sql": "SELECT 1", "keys": "method"})
    records = read_reference(text, table, ["accuracy", "parameters"], [("simclr",), ("moco",)])
    return [printed.value for record in records for printed in record.values.values()]


@pytest.mark.parametrize("cell", ["67<sub>2</sub>", r"67\tiny{2}", r"67.3\small{2}", "**67**1", "67↑ 200"])
def test_a_number_in_other_type_is_never_joined_to_the_one_before(cell):
    with pytest.raises(InputError, match="not a number"):
        values_of(f"| Method | Accuracy |\n|-|-|\n| SimCLR | {cell} |")


@pytest.mark.parametrize(
    ("row", "values"),
    [
        (r"67.3$^*$ & 1\,200", [67.3, 1200]),
        (r"\cellcolor[HTML]{EFEFEF}67.3 & 9", [67.3, 9]),
        (r"67.3% & 9", [67.3, 9]),
        (r"67.3 & 9 \\" + "\n" + r"\label{ours} MoCo & 60.1 & 8", [67.3, 9, 60.1, 8]),
    ],
)
def test_latex_hides_no_printed_value(row, values):
    assert values_of("Method & Accuracy & Parameters \\\\\n" + f"SimCLR & {row} \\\\") == values


@pytest.mark.parametrize("scale", ["×10⁶", r"$\times 10^{6}$", "M"])
def test_a_headings_power_of_ten_scales_its_values(scale):
    assert values_of(f"Method,Parameters ({scale})\nSimCLR,11.5") == [11_500_000]


@pytest.mark.parametrize("cell", ["88.1 (0.2)", "88.1 / 92.0", "<0.1"])
def test_a_column_of_unreadable_results_is_not_taken_for_remarks(cell):
    with pytest.raises(InputError, match="on line 2 under 'Top-5'"):
        values_of(f"Method,Accuracy,Top-5\nSimCLR,67.3,{cell}")


MARKDOWN = "| Method | Top-1 |\n|-|-|\n| Alder | 70.2 |\n"
LATEX = "\\begin{tabular}{lc}\nMethod & Top-1 \\\\\nAlder & 70.2 \\\\\n%s\n\\end{tabular}\n"


@pytest.mark.parametrize(
    "text",
    [
        MARKDOWN + "\nBirch | 74.9",
        MARKDOWN + "\n    | Birch | 74.9 |",
        MARKDOWN + "<hr>\n| Birch | 74.9 |",
        LATEX % "Birch % & 1.0 \\\\\n &\n 74.9",
        LATEX
        % "\\multicolumn1l{\\makecell[l]{Birch}} & \\href{https://example.org/a_1}{74.9}\\footnote{3 runs}",
    ],
)
def test_a_row_is_read_wherever_the_source_puts_it(text):
    assert values(text, sql="") == {("Alder", "top_1"): 70.2, ("Birch", "top_1"): 74.9}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MARKDOWN + "| Birch | 74.9 | 92.3 |", "'92.3' on line 4 under no heading"),
        ("Method,Result\nAlder,Acc 79.6 Recall: 84", "under 'Result' on line 2"),
        (MARKDOWN + "| Birch | 0.8↓ |", "'0.8↓' under 'Top-1' on line 4"),
        (MARKDOWN + "| Birch | 67<br>200 |", "'67 / 200' under 'Top-1' on line 4"),
        (MARKDOWN + "| Birch | F1: 74.9 |", "line 4, but the first number of that column has another label"),
        (MARKDOWN.replace("70.2", "5 h") + "| Birch | 30 min |", "line 4, but the column is not in min"),
        (MARKDOWN + "\n| Method | mAP |\n|-|-|\n| Birch | 40.1 |", "a second table, on line 5"),
        (MARKDOWN + "\n## On SVHN\n\n" + MARKDOWN.replace("Alder", "Birch"), "a second table, on line 7"),
        ("Method,Size\nAlder,224×224", "'224×224' under 'Size' on line 2"),
        ("Alder,70.2\nMethod,Top-1\nBirch,74.9", "'70.2' on line 1, above the header"),
        ("| Big | One |\n|-|-|\n| Big | 65.61 <br> 63.26 |\n| Alder | 64.92 |", "on line 3"),
        (LATEX % "\n\nBirch & \\drop{0.6}", r"'\\drop 0.6' under 'Top-1' on line 6"),
        (LATEX % "Birch & 74.9\nCedar & 72.0", "'72.0' on line 4 under no heading"),
        (LATEX % "Birch & \\textbf{74.9", "not valid LaTeX on line 5"),
        (LATEX % ("{" * 2000 + "}" * 2000), "nested too deeply"),
        (LATEX % "Birch & \\multicolumn{999}{c}{1}", "limit of 200 columns on line 4"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_number_that_is_not_read_is_refused_with_its_place(text, message):
    with pytest.raises(InputError, match=message):
        read(text, sql="")


def test_metrics_may_stand_above_the_values_of_a_key():
    text = "Method,Top-1,,Top-5,\n,1%,10%,1%,10%\nAlder,1,2,3,4"
    assert values(text, ("method", "labels"), sql="", across="labels") == {
        ("Alder", "1%", "top_1"): 1,
        ("Alder", "10%", "top_1"): 2,
        ("Alder", "1%", "top_5"): 3,
        ("Alder", "10%", "top_5"): 4,
    }


def test_a_corner_may_name_the_columns_of_a_measured_table():
    found = values("Fraction,20%,100%\nSimCLR,1,2", ("method", "fraction"))
    assert found == {("simclr", "0.2", "accuracy"): 1, ("simclr", "1.0", "accuracy"): 2}


def test_ignore_names_something_in_the_file():
    text = "Method,Year,Accuracy\nSimCLR,ICML 2020,67.3\nBarlow Twins,ICML 2021,OOM"
    assert values(text, ignore=["year", "OOM"]) == {("simclr", "accuracy"): 67.3}
    with pytest.raises(InputError, match=r"no 'Yaer' to ignore\. Did you mean 'Year'"):
        values(text, ignore=["Yaer"])


PIECES = [
    *'|&,;\n{}$^_*%"<',
    "\\\\",
    "\\multirow",
    "\\multicolumn{2}",
    "\\begin{tabular}{l}",
    "\\end{tabular}",
]
PIECES += ["\n|-|-|\n", "<table>", "<tr>", "<td rowspan=2>", "<sup>", "Method", "Alder", "67.3", "±", "\\pm"]


@given(
    st.lists(st.sampled_from([*PIECES, "<![", "\\sqrt"]), max_size=25),
    st.sampled_from(["%s", MARKDOWN + "%s", LATEX]),
)
def test_a_broken_file_gets_a_message_and_no_traceback(pieces, frame):
    with suppress(InputError):
        assert read(frame % "".join(pieces), sql="")


def test_validate_shows_the_grid_even_of_a_file_that_it_refuses(tmp_path, capsys):
    (tmp_path / "paper.tex").write_text(LATEX % "\\textbf{Birch}\n & 74.9 (0.2)")
    (tmp_path / "study.yaml").write_text("name: a\ntables:\n  t: {reference: paper.tex, keys: [method]}\n")
    with pytest.raises(InputError, match="on line 4"):
        validate([str(tmp_path / "study.yaml")], grid=True)
    assert "line 3 | Alder  | 70.2\nline 4 | Birch  | 74.9 (0.2)\n" in capsys.readouterr().out


def test_a_name_may_begin_with_a_digit():
    text = "Classifier,Top-1\n100 epochs\n1NN,70.2\n200 epochs\n1NN,74.9\n3NN,80.1"
    assert values(text, ("length", "method"), sql="", labels={"method": "Classifier"}, ignore="3NN") == {
        ("100 epochs", "1NN", "top_1"): 70.2,
        ("200 epochs", "1NN", "top_1"): 74.9,
    }


def test_an_empty_heading_in_latex_continues_nothing():
    text = " & Size (M) & \\\\ Method & in all & Top-1 \\\\ Alder & 11.5 & 70.2"
    assert values(text, sql="") == {("Alder", "size_m_in_all"): 11_500_000, ("Alder", "top_1"): 70.2}


def test_a_heading_picks_one_of_a_readmes_tables():
    text = f"We train on SVHN too.\n### CIFAR10\n{MARKDOWN}### SVHN\n{MARKDOWN.replace('70.2', '95.1')}"
    assert values(text, sql="", reference_heading="cifar10") == {("Alder", "top_1"): 70.2}
    table = Table.model_validate({"keys": "method", "reference_heading": "SVHN"})
    assert [(record.line, record.values["top_1"].value) for record in read_reference(text, table)] == [
        (9, 95.1)
    ]
    with pytest.raises(InputError, match="'STL-10' on one line of its own, and has it on 0"):
        read(text, sql="", reference_heading="STL-10")


def test_a_caption_picks_the_one_table_below_it():
    html = "<table><tr><th>Method<th>Top-1<tr><td>Birch<td>41.5</table>"
    text = f"## Scores\nOn leaves:\n{html}\n\nOn bark:\n{MARKDOWN}\nOn seeds:\n{MARKDOWN.replace('70', '8')}"
    assert values(text, sql="", reference_heading="On leaves") == {("Birch", "top_1"): 41.5}
    assert values(text, sql="", reference_heading="On bark") == {("Alder", "top_1"): 70.2}
    with pytest.raises(InputError, match="a second table, on line 6"):
        read(text, sql="", reference_heading="Scores")


def labelled(text, label, **declared):
    table = {"sql": "SELECT", "keys": "method", "columns": {"error": {"label": label}}} | declared
    records = read_reference(text, Table.model_validate(table), ["error"], [("simclr",)])
    return [record.values["error"].value for record in records]


def test_a_label_does_not_match_a_heading_with_other_brackets():
    text = "Method,Miss (quoted),Miss (rerun)\nSimCLR,12.5,\nMoCo,,14.5"
    with pytest.raises(InputError, match=r"under 'Miss \(quoted\)', which is none"):
        labelled(text, "Miss (rerun)")
    assert labelled(text, "Miss (rerun)", ignore="Miss (quoted)") == [14.5]


def test_two_headings_with_gaps_do_not_share_a_column():
    with pytest.raises(InputError, match=r"twice, as 'Miss \(quoted\)' and 'Miss \(rerun\)'"):
        labelled("Method,Miss (quoted),Miss (rerun)\nSimCLR,12.5,\nMoCo,,14.5", "Miss")


def test_the_point_of_an_abbreviation_does_not_matter():
    assert values("Method,Bal. acc.\nSimCLR,61.5", columns=["bal_acc"]) == {("simclr", "bal_acc"): 61.5}


def test_one_refusal_names_every_heading_to_ignore():
    text = "Method,Depth,Accuracy,Hours (GPU)\nSimCLR,18,61.5,7"
    with pytest.raises(InputError, match=r"adding \['Depth', 'Hours \(GPU\)'\] to"):
        read(text)
    assert values(text, ignore=["Depth", "Hours (GPU)"]) == {("simclr", "accuracy"): 61.5}


def test_a_key_goes_to_the_column_that_has_its_values_even_if_few_rows_are_run():
    text = "Task,Recipe,Accuracy\nleaves,Alder,50\nbark,SimCLR,60\nseeds,Birch,70"
    assert values(text) == {("Alder", "accuracy"): 50, ("simclr", "accuracy"): 60, ("Birch", "accuracy"): 70}


@pytest.mark.parametrize("across", [(), "fraction"])
def test_a_row_is_ignored_by_its_name_even_if_no_key_lists_it(across):
    text = "Fraction,20%,100%\nQuoted,55,75\nRerun,56,77"
    found = values(text, ("fraction",), ignore="Quoted", across=across)
    assert found == {("0.2", "accuracy"): 56, ("1.0", "accuracy"): 77}
