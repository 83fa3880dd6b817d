"""An in-memory DuckDB that is safe to run a stranger's SELECT in."""

import json
import re
import resource
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import duckdb
import psutil
import pyarrow as pa

from repro.errors import InputError
from repro.study.values import nearest
from repro.tables.statement import Statement, from_tree

MAX_SECONDS = 30
MAX_BYTES = 2 * 2**30
MAX_ROWS = 1_000_000
ROWS_IN_A_BATCH = 122_880  # one of DuckDB's row groups
ANY_CASE = " COLLATE NOCASE"
SAMPLE = "_sample"

SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",  # or a large query spills into the working directory
    "threads": 1,  # sums in a fixed order give the same digits every time
}

Sources = Mapping[str, str]

_as_json = json.JSONEncoder(default=str).encode


@dataclass(frozen=True)
class QueryResult:
    columns: list[str]
    types: list[str]
    rows: list[tuple[Any, ...]]


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def no_rows(types: Mapping[str, str]) -> str:
    """SQL for an empty source with these columns."""
    return (
        f"SELECT {', '.join(f'NULL::{kind} AS {identifier(name)}' for name, kind in types.items())} LIMIT 0"
    )


def is_numeric(sql_type: str) -> bool:
    return bool(re.fullmatch(r"DOUBLE|FLOAT|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER", sql_type))


def plain(value: Any) -> Any:
    """A value that can be hashed, and that compares alike whether it came from SQL or from a study."""
    if type(value) in (float, int, str):
        return value
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    if isinstance(value, dict):
        return json.dumps(value, sort_keys=True, default=str)
    return float(value) if isinstance(value, Decimal) else value


class _Stream:
    """Hides a table's class from DuckDB, which would import pyarrow.dataset and pandas for it."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__()


@contextmanager
def _bounded_memory() -> Iterator[None]:
    """DuckDB's own limit does not cover what a function such as repeat() allocates."""
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    limit = psutil.Process().memory_info().vms + MAX_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (limit if soft < 0 else min(limit, soft), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


def _check_length(statement: Statement, rows: int) -> None:
    if rows > MAX_ROWS:
        raise statement.error(f"the SQL gives more than {MAX_ROWS:,} rows. Aggregate, or add a LIMIT.")


class Database:
    """Everything but the view `params` is kept in the schema `stored`, which no statement may name.

    A statement is run with *sources*: for each relation that it reads, the SQL that gives its rows.
    """

    def __init__(self, params: Mapping[str, float] | None = None) -> None:
        self._connection = duckdb.connect(config=SEALED)
        self.run(f"SET max_execution_time = {round(MAX_SECONDS * 1000)}")
        self.run("SET enable_progress_bar = false")
        self.run("ATTACH ':memory:' AS study (COMPRESS)")
        self.run("USE study")
        self.run("SET lock_configuration = true")
        self.run("CREATE SCHEMA stored")
        self.run("CREATE MACRO strict_sum(x) AS CASE WHEN count(x) = count(*) THEN sum(x) END")
        row: Mapping[str, float | None] = params or {"none": None}  # a table needs a column
        self.run(f"CREATE VIEW params AS FROM {self.put('params', dict.fromkeys(row, 'DOUBLE'), [row])}")

    def run(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        """For this package's own SQL."""
        return self._connection.execute(sql, values).fetchall()

    def put(self, name: str, types: Mapping[str, str], rows: Sequence[Mapping[str, Any]]) -> str:
        """Create or replace a stored table, and return the name by which SQL reads it."""
        columns = ", ".join(f"{identifier(column)} {kind}" for column, kind in types.items())
        self.run(f"CREATE OR REPLACE TABLE stored.{identifier(name)} ({columns})")
        self.append(name, types, rows)
        return f"stored.{identifier(name)}"

    def append(self, name: str, types: Mapping[str, str], rows: Sequence[Mapping[str, Any]]) -> None:
        """Add rows to a stored table. A column that a row lacks is NULL."""
        if rows:
            # A line for each row. As one JSON array, 3,000 wide rows would take 2 GB.
            self.run(
                f"INSERT INTO stored.{identifier(name)} SELECT unnest(from_json(line, ?)) "
                "FROM (SELECT unnest(string_split(?, chr(10))) AS line)",
                json.dumps({column: kind.removesuffix(ANY_CASE) for column, kind in types.items()}),
                "\n".join(map(_as_json, rows)),
            )

    def run_on(self, table: pa.Table, sql: str) -> list[tuple[Any, ...]]:
        """Run SQL that reads `table` under the name `incoming`."""
        self._connection.register("incoming", _Stream(table))
        try:
            return self.run(sql)
        finally:
            self._connection.unregister("incoming")

    def parse(self, text: str, place: str, relations: Collection[str]) -> Statement:
        ((tree,),) = self.run("SELECT json_serialize_sql(?::VARCHAR)", text)
        statement = from_tree(text, place, tree)
        own = {name for name in statement.own_relations if "." not in name}
        for name in sorted(statement.relations - own - set(relations)):
            raise statement.error(
                f"the SQL reads '{name}', which is not a view or table open to it. {nearest(name, relations)}"
            )
        return statement

    @contextmanager
    def _limited(self, statement: Statement, sources: Sources) -> Iterator[None]:
        """Run a stranger's statement on its sources, within the limits. Any failure is an InputError."""
        self.run("BEGIN")
        try:
            for name, source in sources.items():
                self.run(f"CREATE VIEW {identifier(name)} AS {source}")
            with _bounded_memory():
                yield
        except (duckdb.OutOfMemoryException, MemoryError):
            raise statement.error(f"the SQL needs more than {MAX_BYTES / 2**30:g} GiB of memory.") from None
        except duckdb.InterruptException:
            raise statement.error(f"the SQL did not finish in {MAX_SECONDS:g} seconds.") from None
        except (duckdb.Error, OSError) as error:  # Arrow reports a failed stream as an OSError
            raise statement.error(" ".join(str(error).split("\n\nLINE ")[0].split())) from None
        finally:
            self.run("ROLLBACK")

    def select(self, statement: Statement, sources: Sources) -> QueryResult:
        with self._limited(statement, sources):
            cursor = self._connection.execute(statement.text)
            described = cursor.description or []
            rows = cursor.fetchmany(MAX_ROWS + 1)
            cursor.abort()
        _check_length(statement, len(rows))
        types = [str(column[1]) for column in described]
        return QueryResult(
            columns=[column[0] for column in described],
            # A DECIMAL comes back as a float, and an untyped NULL must be storable.
            types=["DOUBLE" if t.startswith(("DECIMAL", '"NULL"')) and t[-1] != "]" else t for t in types],
            rows=rows,
        )

    def select_arrow(self, statement: Statement, sources: Sources) -> pa.Table:
        batches, rows = [], 0
        with self._limited(statement, sources):
            reader = self._connection.sql(statement.text).to_arrow_reader(ROWS_IN_A_BATCH)
            for batch in reader:
                batches.append(batch)
                rows += len(batch)
                _check_length(statement, rows)
        table = pa.Table.from_batches(batches, reader.schema)
        # A sum of integers or a literal 1.5 is a decimal, which pandas would hold as Python objects.
        fields = [f.with_type(pa.float64()) if pa.types.is_decimal(f.type) else f for f in table.schema]
        return table if fields == list(table.schema) else table.cast(pa.schema(fields))

    def select_each(
        self,
        statement: Statement,
        sources: Sources,
        samples: int,
        only: str = "*",
        on_error: Callable[[int, InputError], None] | None = None,
    ) -> list[list[tuple[Any, ...]]]:
        """A statement's rows in each of several samples of its sources, such as each seed or each cell.

        Each source numbers its rows' samples in the column SAMPLE. `only` names one column to give.
        """
        ((text,),) = self.run("SELECT json_deserialize_sql(?::JSON)", statement.tree)

        def in_sample(number: str) -> str:
            relations = ", ".join(
                f"{identifier(name)} AS NOT MATERIALIZED "
                f"(SELECT * EXCLUDE ({SAMPLE}) FROM ({source}) WHERE {SAMPLE} = {number})"
                for name, source in sources.items()
            )
            return f"WITH {relations} SELECT {only} FROM ({text})"

        def rows(sql: str) -> list[tuple[Any, ...]]:
            return self.select(replace(statement, text=sql), {}).rows

        answers: list[list[tuple[Any, ...]]] = [[] for _ in range(samples)]
        try:
            for row in rows(f"FROM range({samples}) _samples(_number), LATERAL ({in_sample('_number')})"):
                answers[row[0]].append(row[1:])
        except InputError:
            # One query is a hundred times quicker, but not all SQL can be correlated, and SQL may fail on
            # one sample alone, as the logarithm of a negative number does. Such a sample has no rows.
            deadline = time.monotonic() + MAX_SECONDS
            for number in range(samples):
                if time.monotonic() > deadline:
                    raise statement.error(f"the SQL did not finish in {MAX_SECONDS:g} seconds.") from None
                try:
                    answers[number] = rows(in_sample(str(number)))
                except InputError as error:
                    if on_error:
                        on_error(number, error)
        return answers
