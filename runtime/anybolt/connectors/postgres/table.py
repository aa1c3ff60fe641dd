"""What the server's catalog says about the table."""

from collections.abc import Collection
from typing import Any, NamedTuple

from anybolt.connectors.postgres.errors import SetupError
from anybolt.connectors.postgres.session import Session, quoted
from anybolt.connectors.postgres.spec import Identifier
from anybolt.connectors.postgres.values import Type, money
from anybolt.topology.problems import suggest

_TABLES = """
    SELECT nspname, relname, pg_table_is_visible(c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'f') AND NOT relname = 'anybolt_sinks'
        AND nspname NOT IN ('pg_catalog', 'information_schema') AND relpersistence <> 't'
"""
_OUTLINE = """
    SELECT attname, atttypid, atttypmod, attnotnull, atthasdef OR attidentity <> '',
        attidentity = 'a' OR attgenerated <> '', relkind, relhasrules OR relrowsecurity
    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
    WHERE c.oid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_TYPE = """
    SELECT typname, format_type(oid, -1), format_type(oid, $2), typbasetype, typtypmod,
        CASE WHEN typlen = -1 THEN typelem ELSE 0 END, typdelim, typnotnull, typdefault IS NOT NULL
    FROM pg_type WHERE oid = $1
"""
# Only a recent server has the column indnullsnotdistinct.
_UNIQUE_INDEXES = """
    SELECT array(
            SELECT attname::text FROM pg_attribute
            WHERE attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])
        ), coalesce((to_jsonb(i) ->> 'indnullsnotdistinct')::bool, false)
    FROM pg_index i WHERE indrelid = to_regclass($1)
        AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL AND indexprs IS NULL
"""
_WEAK_PARTS = """
    SELECT oid::regclass::text, relkind = 'f' FROM pg_class
    WHERE oid IN (SELECT to_regclass($1) UNION SELECT relid FROM pg_partition_tree(to_regclass($1)))
        AND (relkind = 'f' OR relkind = 'r' AND relpersistence = 'u')
"""
# Bits of tgtype: 1 is FOR EACH ROW, 2 is BEFORE and 4 is INSERT.
_FILLS_ROWS = "SELECT 1 FROM pg_trigger WHERE tgrelid = to_regclass($1) AND tgtype & 7 = 7"
_REFERS_TO_ITSELF = """
    SELECT 1 FROM pg_constraint WHERE conrelid = to_regclass($1) AND confrelid = conrelid
"""

Outline = list[Any]  # It is quick to read, and differs once the columns have been altered.


class TableName(NamedTuple):
    schema: str
    name: str

    def __str__(self) -> str:
        return quoted(*self)


class Column(NamedTuple):
    name: str
    type: Type
    is_required: bool  # A row that leaves it out is refused.
    is_generated: bool


class Table(NamedTuple):
    name: TableName
    outline: Outline
    columns: dict[str, Column]
    # The columns of each index that an upsert can use, and whether null equals null in it.
    unique: dict[frozenset[str], bool]
    takes_copy: bool  # COPY refuses views and row security, and ignores rules.
    refers_to_itself: bool  # by a foreign key


def meant_by(name: str, choices: Collection[str]) -> str | None:
    """The choice that is spelt so, or else the only one that differs just in letter case."""
    if name in choices:
        return name
    alike = {it for it in choices if it.lower() == name.lower()}
    return alike.pop() if len(alike) == 1 else None


def find_table(session: Session, path: list[Identifier]) -> TableName:
    def pick(wanted: Identifier, choices: set[str]) -> str | None:
        return wanted.text if wanted.is_quoted else meant_by(wanted.text, choices)

    tables = session.ask(_TABLES)
    schema = pick(path[0], {it[0] for it in tables}) if path[1:] else None
    near = {name: its for its, name, seen in tables if (its == schema if path[1:] else seen)}
    if (name := pick(path[-1], set(near))) and name in near:
        return TableName(near[name], name)
    written = ".".join(it.text for it in path)
    known = [name if seen and not path[1:] else f"{its}.{name}" for its, name, seen in tables]
    elsewhere = [f"{its}.{name}" for its, name, _ in tables if name == path[-1].text]
    hint = f" {suggest(written, elsewhere or known)}" if known else ""
    [(database,)] = session.ask("SELECT current_database()")
    raise SetupError(f"the database `{database}` has no table `{written}`: create it first.{hint}")


def read_outline(session: Session, name: TableName) -> Outline:
    return session.ask(_OUTLINE, str(name))


def read_table(session: Session, name: TableName) -> Table:
    if not (outline := read_outline(session, name)):
        raise SetupError(f"the table {name} is gone, or has no columns")
    kind, has_rules = outline[0][-2:]
    may_be_filled = session.ask(_FILLS_ROWS, str(name))
    columns = {}
    for column, oid, modifier, not_null, has_default, is_generated, *_ in outline:
        type_, type_not_null, type_has_default = _read_type(session, oid, modifier)
        is_filled = has_default or type_has_default or may_be_filled or kind == "v"
        is_required = (not_null or type_not_null) and not is_filled
        columns[column] = Column(column, type_, is_required, is_generated)
    unique = {frozenset(names): nulls for names, nulls in session.ask(_UNIQUE_INDEXES, str(name))}
    refers_to_itself = bool(session.ask(_REFERS_TO_ITSELF, str(name)))
    return Table(name, outline, columns, unique, not has_rules, refers_to_itself)


def check_durable(session: Session, name: TableName) -> None:
    """Raises SetupError if its rows and a number in another table may not stay together."""
    for part, is_foreign in session.ask(_WEAK_PARTS, str(name)):
        weakness = (
            "is a foreign table, which commits apart. Write to its own server"
            if is_foreign
            else f"is unlogged, so a crash empties it. Run `ALTER TABLE {part} SET LOGGED`"
        )
        raise SetupError(f"{part} {weakness}, or set `exact: false`")


def _read_type(session: Session, oid: int, modifier: int) -> tuple[Type, bool, bool]:
    """The type beneath any domains, whether they forbid null, and whether they give a default."""
    [row] = session.ask(_TYPE, oid, modifier)
    name, cast, shown, base, base_modifier, element, delimiter, not_null, has_default = row
    if base:
        type_, base_not_null, _ = _read_type(session, base, base_modifier)
        return type_, not_null or base_not_null, has_default
    if name == "money":
        [(scale,)] = session.ask("SELECT scale(0::money::numeric)")
        return money(shown, scale), False, False
    inner = _read_type(session, element, modifier)[0] if element else None
    if inner and inner.needs_cast:
        return Type(name, f"{inner.cast}[]", shown, modifier, inner, delimiter, True), False, False
    return Type(name, cast, shown, modifier, inner, delimiter), False, False
