import json
import re

import pytest

from repro.errors import InputError
from repro.tables import database
from repro.validation import check_study
from tests.tables.studies import AS_SQL, EXPERIMENTS, write_study


def check_sql(folder, sql):
    check_study(write_study(folder, f"{EXPERIMENTS}tables:\n  t:\n    sql: {json.dumps(sql)}\n"))


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT acuracy FROM results", '"acuracy" not found'),
        ("SELECT 1 FROM result", "Did you mean 'results'"),
        ("SELEC 1", "not valid"),
        ("SELECT 1 AS a, 2 AS A", "same name"),
        ("SELECT 1; SELECT 2", "exactly one SELECT"),
        ("COPY results TO 'out.csv'", "exactly one SELECT"),
        ("SET threads = 4", "exactly one SELECT"),
        ("LOAD json", "exactly one SELECT"),
        ("WITH gone AS (DELETE FROM params RETURNING *) FROM gone", "exactly one SELECT"),
        ("FROM read_csv('accuracy.csv')", "read_csv() is not allowed"),
        ("FROM query('SELECT 1')", "query() is not allowed"),
        ("FROM 'accuracy.csv'", "not a view or table"),
        ("FROM stored.results", "not a view or table"),
    ],
)
def test_sql_is_one_select_over_the_views(tmp_path, monkeypatch, sql, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=rf"study\.yaml:9: table 't': .*{re.escape(message)}"):
        check_sql(tmp_path, sql)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["accuracy.csv", "study.yaml"]


def test_the_database_itself_reaches_no_file(tmp_path):
    (tmp_path / "own.csv").write_text("a\n1\n")
    with pytest.raises(database.duckdb.PermissionException):
        database.Database().run("FROM read_csv(?)", str(tmp_path / "own.csv"))


@pytest.mark.parametrize(
    ("limit", "value", "sql", "message"),
    [
        ("MAX_SECONDS", 0.5, "SELECT sum(range % 7) FROM range(100000000000)", "did not finish"),
        ("MAX_BYTES", 2**27, "SELECT length(repeat('x', 1000000000))", "memory"),
        ("MAX_ROWS", 10, "FROM range(100000000000)", "more than 10 rows"),
    ],
)
def test_sql_is_bounded(tmp_path, monkeypatch, limit, value, sql, message):
    monkeypatch.setattr(database, limit, value)
    with pytest.raises(InputError, match=message):
        check_sql(tmp_path, sql)


def test_comments_a_semicolon_and_with_are_fine(tmp_path):
    check_sql(
        tmp_path, "-- why\nWITH mine AS (FROM results) SELECT label_fraction, milestones FROM mine; -- end"
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("SELECT method, avg", "SELECT avg", "'method' is not given by the SQL"),
        ("accuracy: {abs", "acuracy: {abs", "Did you mean 'accuracy'"),
        ("{abs: 2.0}", "{}", "give abs, rel, digits or rank"),
        ("{abs: 2.0}", "{rel: 20}", "less than or equal to 1"),
        ("{abs: 2.0}", "{rel: 0.2, ratio_to: {method: byol}}", "names 0"),
        ("tolerance:\n      accuracy: {abs: 2.0}", "", "needs a tolerance"),
        ("avg(accuracy) AS", "any_value(status) AS", "of the type VARCHAR"),
        ("AS holds FROM accuracy", "AS holds FROM results", "a claim reads tables"),
        ("AS holds", "AS hold", "must give `holds`"),
        ("    text:", "    claimed: 2\n    text:", "a number named `value`"),
        ("    text:", "    where: {method: mocco}\n    text:", "Did you mean 'moco'"),
        ("    text:", "    where: {seed: 0}\n    text:", "no key of the tables"),
    ],
)
def test_a_faulty_table_or_claim_is_located(tmp_path, old, new, message):
    with pytest.raises(InputError, match=rf"study\.yaml:\d+: .*{re.escape(message)}"):
        check_study(write_study(tmp_path, AS_SQL.replace(old, new)))
