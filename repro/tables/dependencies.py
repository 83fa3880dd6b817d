"""What each column of a SELECT depends on, worked out from its syntax tree.

Two things are traced: the stored columns that a value reads, and the rows that it reads them from. In

    SELECT method, accuracy - max(accuracy) OVER (PARTITION BY dataset) AS gap FROM results

`gap` reads `results.accuracy`, of every cell that has its row's `dataset`. Where the tree leaves a doubt, a
value is taken to depend on more, never on less.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Any

Node = dict[str, Any]
EQUALITIES = ("COMPARE_EQUAL", "COMPARE_NOT_DISTINCT_FROM")
ANY_NAME = "*"


@dataclass(frozen=True)
class Dependency:
    reads: frozenset[tuple[str, str]] = frozenset()
    """Each a view and one of its columns."""
    filters: frozenset[tuple[str, str]] = frozenset()
    """Each a column and a text that it is compared with, as in `metric = 'vci'`."""
    within: frozenset[str] | None = None
    """The keys in which every cell behind a value agrees with its row. None if no cell is behind it."""

    def __add__(self, other: "Dependency") -> "Dependency":
        within = other.within if self.within is None else self.kept_to(other.within, by_cell=False).within
        return Dependency(self.reads | other.reads, self.filters | other.filters, within)

    def kept_to(self, names: Collection[str] | None, by_cell: bool = True) -> "Dependency":
        """After mixing rows that agree only in these columns. Rows of one cell agree in every key."""
        if names is None or self.within is None:
            return self
        if by_cell and "cell_id" in names and "cell_id" in self.within:
            return self
        return replace(self, within=self.within.intersection(names))

    def columns_of(self, view: str) -> set[str]:
        return {column for name, column in self.reads if name == view}

    def texts(self, column: str) -> set[str]:
        return {text for name, text in self.filters if name == column}


def combined(dependencies: Iterable[Dependency]) -> Dependency:
    return reduce(add, dependencies, Dependency())


@dataclass(frozen=True)
class Relation:
    """A view, a table or a subquery."""

    rows: Dependency = Dependency()
    """What decides which rows it has. Every column depends on this too."""
    columns: list[tuple[str, str, Dependency]] = field(default_factory=list)
    """Each with its relation's alias and its own name."""

    def column(self, name: str) -> Dependency:
        """Of a column of a statement's answer, which DuckDB may have named itself."""
        named = [dependency for _, own, dependency in self.columns if own == name]
        return self.rows + combined(named or (dependency for _, _, dependency in self.columns))

    @property
    def aliases(self) -> set[str]:
        return {alias for alias, _, _ in self.columns}

    @property
    def whole(self) -> Dependency:
        return self.rows + combined(dependency for _, _, dependency in self.columns)

    def renamed(self, alias: str, names: Collection[str] = ()) -> "Relation":
        new = dict(enumerate(map(str.lower, names)))
        if new and any(name == ANY_NAME for _, name, _ in self.columns):
            whole = self.whole.kept_to(())
            named = [(alias.lower(), name, whole) for name in (*new.values(), ANY_NAME)]
            return Relation(Dependency(within=whole.within), named)
        columns = [(alias.lower(), new.get(i, name), d) for i, (_, name, d) in enumerate(self.columns)]
        same = {name for (_, name, _), (_, old, _) in zip(columns, self.columns, strict=True) if name == old}
        return Relation(self.rows.kept_to(same if new else None), columns)


def view(name: str, columns: Iterable[str], keys: Collection[str] | None) -> Relation:
    """A view with rows for each cell or, if `keys` is None, with none from any cell."""
    rows = Dependency(within=None if keys is None else frozenset({"cell_id", *keys}))
    return Relation(rows, [(name, column, Dependency(frozenset({(name, column)}))) for column in columns])


def _opaque(dependency: Dependency) -> Relation:
    return Relation(Dependency(within=dependency.within), [("", ANY_NAME, dependency)])


def trace_query(node: Node, relations: Mapping[str, Relation], outer: Relation | None = None) -> Relation:
    """`relations` are those that the query may name, and `outer` is the row that a subquery can see."""
    outer = outer or Relation()
    for entry in node.get("cte_map", {}).get("map", ()):
        name, cte = entry["key"].lower(), entry["value"]
        defined = trace_query(cte["query_node"], relations, outer).renamed(name, cte["aliases"])
        relations = {**relations, name: defined}
    if node["type"] == "SELECT_NODE":
        result = _select(node, relations, outer)
    elif node["type"] == "SET_OPERATION_NODE":
        result = _set_operation(node, [trace_query(child, relations, outer) for child in node["children"]])
    else:
        parts = [
            trace_query(part, relations, outer).whole for part in _outermost(list(node.values()), _is_query)
        ]
        result = _opaque(combined(parts).kept_to(()))
    for modifier in node["modifiers"]:
        if modifier["type"].startswith("LIMIT"):
            result = Relation(result.rows.kept_to(()), result.columns)
        elif targets := modifier.get("distinct_on_targets"):
            result = Relation(result.rows.kept_to(_names(targets)), result.columns)
    return result


def _set_operation(node: Node, parts: list[Relation]) -> Relation:
    layouts = {tuple(name for _, name, _ in part.columns) for part in parts}
    if len(layouts) > 1 and node["setop_type"] != "UNION_BY_NAME":
        first = [name for _, name, _ in parts[0].columns]
        if any(ANY_NAME in layout for layout in layouts):
            return _opaque(combined(part.whole for part in parts).kept_to(()))
        parts = [part.renamed("", first) for part in parts]
    names = dict.fromkeys(name for part in parts for _, name, _ in part.columns)
    columns = [
        ("", name, combined(d for part in parts for _, own, d in part.columns if own in (name, ANY_NAME)))
        for name in names
    ]
    return Relation(combined(part.rows for part in parts), columns)


def _select(node: Node, relations: Mapping[str, Relation], outer: Relation) -> Relation:
    source = _source(node["from_table"], relations, outer, node["where_clause"])
    scope = Relation(source.rows, [*source.columns, *outer.columns])
    columns: list[tuple[str, str, Dependency]] = []
    unchanged = set()
    for item in node["select_list"]:
        if item["class"] == "STAR" and not (item["columns"] or item["rename_list"]):
            excluded = set(map(str.lower, item["exclude_list"]))
            replaced = {entry["key"].lower(): entry["value"] for entry in item["replace_list"]}
            for alias, name, dependency in source.columns:
                if name in replaced:
                    columns.append(("", name, _expression(replaced[name], scope, relations)))
                elif item["relation_name"].lower() in ("", alias) and name not in excluded:
                    columns.append(("", name, dependency))
                    unchanged |= set(source.rows.within or ()) if name == ANY_NAME else {name}
            continue
        own = _name(item)
        name = item["alias"].lower() or own or ANY_NAME
        if name == own:
            unchanged.add(name)
        # An expression may use the alias of an earlier one.
        visible = Relation(scope.rows, [*scope.columns, *(c for c in columns if c[1] != ANY_NAME)])
        columns.append(("", name, _expression(item, visible, relations)))
    scope = Relation(scope.rows, [*scope.columns, *(c for c in columns if c[1] != ANY_NAME)])
    rows = source.rows + _expression(
        [node["where_clause"], node["having"], node["qualify"]], scope, relations
    )
    if any(modifier["type"].startswith("LIMIT") for modifier in node["modifiers"]):
        rows += _expression(node["modifiers"], scope, relations)
    if node["sample"]:
        unchanged.clear()
    # A column that comes through unchanged is one that any grouping was by.
    return Relation(rows.kept_to(unchanged), columns)


def _source(node: Node, relations: Mapping[str, Relation], outer: Relation, where: Node | None) -> Relation:
    """Of a FROM clause. An equality in `where` may be what joins its parts."""
    kind = node["type"]
    if kind == "JOIN":
        left = _source(node["left"], relations, outer, where)
        right = _source(node["right"], relations, Relation(columns=[*left.columns, *outer.columns]), where)
        joined = Relation(left.rows + right.rows, [*left.columns, *right.columns])
        rows = joined.rows + _expression(node["condition"], joined, relations)
        equal = set(map(str.lower, node["using_columns"]))
        if node["ref_type"] == "NATURAL":
            equal = {name for _, name, _ in left.columns} & {name for _, name, _ in right.columns}
        equal |= _equated([node["condition"], where], left.aliases, right.aliases)
        if left.rows.within is not None and right.rows.within is not None:
            rows = rows.kept_to(equal)
        elif rows.within is not None:  # a list of VALUES may have a column that is named like a key
            listed = left if left.rows.within is None else right
            rows = rows.kept_to(
                rows.within - ({name for _, name, _ in listed.columns} - equal), by_cell=False
            )
        return Relation(rows, joined.columns)
    alias, names = node.get("alias", ""), node.get("column_name_alias", ())
    if kind == "BASE_TABLE":
        name = node["table_name"].lower()
        return relations.get(name, Relation()).renamed(alias or name, names)
    if kind == "SUBQUERY":
        return trace_query(node["subquery"]["node"], relations, outer).renamed(alias, names)
    if kind == "PIVOT":
        source = _source(node["source"], relations, outer, None)
        spread = {
            _name(c) for c in _outermost(node["pivots"], lambda part: part.get("class") == "COLUMN_REF")
        }
        groups = set(map(str.lower, node["groups"])) or {name for _, name, _ in source.columns} - spread
        values = _expression([node["pivots"], node["aggregates"]], source, relations)
        kept = [(alias, name, dependency) for _, name, dependency in source.columns if name in groups]
        return Relation(source.rows.kept_to(groups), [*kept, (alias, ANY_NAME, values)])
    return _opaque(_expression(list(node.values()), outer, relations).kept_to(())).renamed(alias, names)


def _expression(tree: Any, scope: Relation, relations: Mapping[str, Relation]) -> Dependency:
    return combined(_term(node, scope, relations) for node in _outermost(tree, lambda node: "class" in node))


def _term(node: Node, scope: Relation, relations: Mapping[str, Relation]) -> Dependency:
    kind = node["class"]
    if kind == "STAR":
        return scope.whole
    if kind == "COLUMN_REF":
        return _column(node, scope)
    if kind == "SUBQUERY":
        query = node["subquery"]["node"]
        answer = trace_query(query, relations, Relation(columns=scope.columns))
        equal, rows = set[str](), answer.rows
        if query["type"] == "SELECT_NODE" and not query["cte_map"]["map"]:
            source = _source(query["from_table"], relations, scope, query["where_clause"])
            equal = _equated([query["where_clause"]], source.aliases | {""}, scope.aliases - source.aliases)
            if equal:
                rows = replace(rows, within=source.rows.within)
        if (sought := _name(node["child"])) and [name for _, name, _ in answer.columns] == [sought]:
            equal.add(sought)
        inner = Relation(rows, answer.columns).whole.kept_to(equal)
        return inner + _expression(node["child"], scope, relations)
    dependency = _expression(list(node.values()), scope, relations) + Dependency(filters=_filters(node))
    if kind == "WINDOW":
        return (dependency + scope.rows).kept_to(_names(node["partitions"]))
    return dependency


def _column(node: Node, scope: Relation) -> Dependency:
    first, *rest = map(str.lower, node["column_names"])
    if rest and first in scope.aliases:
        candidates = [(name, dependency) for alias, name, dependency in scope.columns if alias == first]
        first = rest[0]
    else:
        candidates = [(name, dependency) for _, name, dependency in scope.columns]
    found = [dependency for name, dependency in candidates if name == first]
    whole_row = [dependency for alias, _, dependency in scope.columns if alias == first]
    return combined(found or whole_row or (d for name, d in candidates if name == ANY_NAME))


def _filters(node: Node) -> frozenset[tuple[str, str]]:
    if node["type"] == "COMPARE_EQUAL":
        operands = [node["left"], node["right"]]
    elif node["type"] == "COMPARE_IN":
        operands = node["children"]
    else:
        return frozenset()
    literals = [operand["literal"] for operand in operands if operand["class"] == "CONSTANT"]
    texts = [literal.get("text", "") for literal in literals if literal["kind"] == "STRING"]
    return frozenset((name, text) for name in _names(operands) for text in texts)


def _equated(conditions: Iterable[Node | None], left: Collection[str], right: Collection[str]) -> set[str]:
    """The names for which a condition demands `a.name = b.name`, with one alias from each side."""
    names = set()
    for condition in filter(None, conditions):
        if condition["type"] == "CONJUNCTION_AND":
            names |= _equated(condition["children"], left, right)
        elif condition["type"] in EQUALITIES:
            sides = condition["left"], condition["right"]
            if (name := _name(sides[0])) and name == _name(sides[1]):
                one, other = (["", *side["column_names"]][-2].lower() for side in sides)
                if one != other and ((one in left and other in right) or (one in right and other in left)):
                    names.add(name)
    return names


def _name(node: Node | None) -> str | None:
    """The column that an expression is, if it is nothing more."""
    return node["column_names"][-1].lower() if node and node["class"] == "COLUMN_REF" else None


def _names(nodes: Iterable[Node]) -> set[str]:
    return {name for node in nodes if (name := _name(node))}


def _is_query(node: Node) -> bool:
    return str(node.get("type")).endswith("_NODE")


def _outermost(tree: Any, wanted: Any) -> Iterator[Node]:
    if isinstance(tree, dict) and wanted(tree):
        yield tree
    elif isinstance(tree, dict | list):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from _outermost(part, wanted)
