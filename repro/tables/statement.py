"""One SELECT from a study or the command line: what it may contain, and the names that it mentions."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from repro.errors import InputError

# Others read files, change settings, or run a string as SQL.
TABLE_FUNCTIONS = ("range", "generate_series", "unnest")
QUERY_NODES = ("SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE")


@dataclass(frozen=True)
class Statement:
    text: str
    place: str
    """What an error in it is prefixed with."""
    relations: frozenset[str]
    own_relations: frozenset[str]
    """Those that its WITH clauses define."""
    names: frozenset[str]
    aliases: frozenset[tuple[str, str]]
    bare_names: frozenset[str]
    own_names: frozenset[str]
    """Those that it defines with AS."""
    reads_unnamed: bool
    """It can reach a column without naming it, as `*` does."""
    ordered: bool
    literals: frozenset[str]
    """The numbers and texts that it holds."""
    tree: str = field(compare=False, repr=False)
    """What DuckDB's `json_serialize_sql` makes of it."""

    def error(self, message: str) -> InputError:
        return InputError(f"{self.place}: {message}")

    def columns_read(self, relation: str, columns: Iterable[str]) -> list[str]:
        """Those of a relation's columns that it can possibly read."""
        if (relation := relation.lower()) not in self.relations:
            return []
        columns = list(columns)
        spellings = {relation, *(alias for name, alias in self.aliases if name == relation)}
        whole_row = (spellings & self.bare_names) - set(map(str.lower, columns))
        return [name for name in columns if self.reads_unnamed or whole_row or name.lower() in self.names]


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict):
            yield node
            waiting += node.values()
        elif isinstance(node, list):
            waiting += node


def from_tree(text: str, place: str, serialised: str) -> Statement:
    """`serialised` is what DuckDB's `json_serialize_sql` makes of `text`."""
    tree = json.loads(serialised)
    one_select = InputError(f"{place}: the SQL must be exactly one SELECT.")
    if tree["error"] and tree["error_type"] == "parser":
        raise InputError(f"{place}: the SQL is not valid: {tree['error_message']}")
    if tree["error"] or len(tree["statements"]) != 1:
        raise one_select
    aliases, names, unnamed = set(), set(), False
    own: set[str] = set()
    bare: set[str] = set()
    defined: set[str] = set()
    literals: set[str] = set()
    for node in _nodes(tree["statements"]):
        kind = str(node.get("type"))
        if kind.endswith("_NODE") and kind not in QUERY_NODES:
            raise one_select
        if kind == "TABLE_FUNCTION" and (name := node["function"]["function_name"]) not in TABLE_FUNCTIONS:
            raise InputError(
                f"{place}: {name}() is not allowed. SQL here reads the views and tables, "
                "and can reach no file, network or setting."
            )
        if kind == "BASE_TABLE":
            aliases.add((".".join(node["qualified_name"]["path"]).lower(), node["alias"].lower()))
        if kind == "VALUE_CONSTANT":
            literals.add(str(node["literal"].get("text")))
        if kind == "COLUMN_REF":
            names.update(node["column_names"])
            bare.update(node["column_names"] if len(node["column_names"]) == 1 else ())
        defined.add(node.get("alias", "").lower())
        names.update(node.get("using_columns", ()))
        own.update(entry["key"].lower() for entry in node.get("cte_map", {}).get("map", ()))
        renamed = kind == "BASE_TABLE" and node["column_name_alias"]
        if renamed or kind in ("STAR", "POSITIONAL_REFERENCE", "PIVOT") or node.get("ref_type") == "NATURAL":
            unnamed = True
    return Statement(
        text=text,
        place=place,
        relations=frozenset(name for name, _ in aliases),
        own_relations=frozenset(own),
        names=frozenset(map(str.lower, names)),
        aliases=frozenset(aliases),
        bare_names=frozenset(map(str.lower, bare)),
        own_names=frozenset(defined),
        reads_unnamed=unnamed,
        ordered=any(m["type"] == "ORDER_MODIFIER" for m in tree["statements"][0]["node"]["modifiers"]),
        literals=frozenset(literals),
        tree=serialised,
    )
