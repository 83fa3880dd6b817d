"""Which rows and stored columns a table's SQL is found to read."""

import pytest

from repro.tables.lineage import trace
from tests.tables.studies import write_study

BOTH, SAME_DATA, EVERY_ROW = {"method", "fraction"}, {"fraction"}, set()
KEYS = "method, fraction"
MEANS = f"SELECT {KEYS}, avg(accuracy) AS a FROM results GROUP BY ALL"
REACH = {
    f"SELECT {KEYS}, avg(accuracy) AS x FROM results GROUP BY ALL": BOTH,
    f"SELECT {KEYS}, accuracy AS x, rank() OVER (ORDER BY accuracy) AS place FROM results": BOTH,
    f"SELECT {KEYS}, min(loss) AS x FROM results JOIN epochs USING (cell_id), params GROUP BY 1, 2": BOTH,
    f"SELECT {KEYS}, min(loss) AS x FROM results r, epochs e WHERE r.cell_id = e.cell_id GROUP BY ALL": BOTH,
    f"SELECT {KEYS}, (SELECT min(loss) FROM epochs WHERE cell_id = r.cell_id) AS x FROM results r": BOTH,
    f"SELECT {KEYS}, vci AS x FROM results WHERE cell_id IN (SELECT cell_id FROM epochs)": BOTH,
    f"SELECT {KEYS}, max(vci) AS x FROM results NATURAL JOIN (SELECT cell_id FROM epochs) GROUP BY ALL": BOTH,
    f"SELECT {KEYS}, p.f1 AS x FROM results JOIN "
    "(PIVOT metrics ON metric IN ('f1') USING first(value) GROUP BY cell_id) p USING (cell_id)": BOTH,
    f"SELECT {KEYS}, vci AS x FROM results UNION ALL SELECT {KEYS}, accuracy FROM results": BOTH,
    f"SELECT * EXCLUDE (a), a AS x FROM ({MEANS})": BOTH,
    f"SELECT {KEYS}, a - max(a) OVER (PARTITION BY fraction) AS x FROM ({MEANS})": SAME_DATA,
    f"WITH m AS ({MEANS}) "
    "SELECT m.method, fraction, m.a - b.a AS x FROM m JOIN m b USING (fraction)": SAME_DATA,
    f"SELECT {KEYS}, a - (SELECT max(a) FROM means b WHERE b.fraction = m.fraction) AS x "
    "FROM means m": SAME_DATA,
    f"SELECT {KEYS}, a AS x FROM means QUALIFY a = max(a) OVER (PARTITION BY fraction)": SAME_DATA,
    "SELECT arg_max(method, a) AS method, fraction, max(a) AS x FROM means GROUP BY fraction": SAME_DATA,
    f"SELECT {KEYS}, lag(a) OVER (ORDER BY method) AS before, a - before AS x FROM means": EVERY_ROW,
    f"SELECT {KEYS}, a / (SELECT max(accuracy) FROM results) AS x FROM means": EVERY_ROW,
    f"SELECT {KEYS}, a - best AS x FROM means, (SELECT max(a) AS best FROM means)": EVERY_ROW,
    "SELECT m.method, m.fraction, b.a AS x "
    "FROM means m JOIN means b ON m.method = b.method OR true": EVERY_ROW,
    f"SELECT {KEYS}, a AS x FROM means ORDER BY a LIMIT 1": EVERY_ROW,
    f"SELECT {KEYS}, place AS x FROM t1": EVERY_ROW,
}
METERED = {
    "SELECT avg(seconds) AS x FROM epochs": True,
    "SELECT avg(loss) AS x, avg(seconds) AS y FROM epochs": False,
    "SELECT avg(s) AS x FROM (SELECT seconds FROM epochs) _(s)": True,
    "SELECT max(e).seconds AS x FROM epochs e": True,
    "SELECT max(COLUMNS('^seconds$')) AS x FROM epochs": True,
    "SELECT max(accuracy) AS x FROM results WHERE total_seconds < 60": True,
    "SELECT max(joules_to_target) AS x FROM results": True,
    "SELECT max(checkpoint_seconds) AS x FROM results": False,
    "SELECT max(seconds) AS x FROM evaluations": True,
    "SELECT max(labels) AS x FROM evaluations": False,
    "SELECT max(value) AS x FROM metrics WHERE metric = 'train_time'": True,
}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    study = f"""
name: mini
defaults: {{dataset: digits, batch_size: 64}}
experiments: {{main: {{grid: {{method: [simclr, moco], fraction: [0.5, 1.0]}}}}}}
tables:
  means: {{sql: "{MEANS}", keys: [{KEYS}]}}
"""
    study += "".join(f'  t{n}: {{sql: "{sql}", keys: [{KEYS}]}}\n' for n, sql in enumerate(REACH))
    study += "".join(f'  m{n}: {{sql: "{sql}"}}\n' for n, sql in enumerate(METERED))
    lineage = trace(write_study(tmp_path_factory.mktemp("study"), study))
    return {table.declared.sql: table for table in lineage.tables.values()}


@pytest.mark.parametrize(("sql", "keys"), REACH.items())
def test_a_value_needs_the_rows_that_its_sql_reaches(tables, sql, keys):
    table = tables[sql]
    assert {table.keys[position] for position in table.columns["x"].reach} == keys
    assert len(table.columns["x"].needs(table.rows[0]).cells) == 4 // 2 ** len(keys)


@pytest.mark.parametrize(("sql", "metered"), METERED.items())
def test_time_and_energy_are_known_by_what_they_read(tables, sql, metered):
    assert tables[sql].columns["x"].energy == metered
