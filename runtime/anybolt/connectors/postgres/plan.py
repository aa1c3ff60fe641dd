"""How tuples with certain fields become rows of the table: the columns, and the SQL. No I/O."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import json

from anybolt.connectors.postgres.errors import SetupError
from anybolt.connectors.postgres.session import literal, quoted
from anybolt.connectors.postgres.table import Column, Table, meant_by
from anybolt.connectors.postgres.values import Converter, Texts
from anybolt.topology.problems import listing, suggest

_COPY_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
# It tries each row alone, and stops at an error that is no violation. A block has no parameters and
# no result, so a setting of the transaction carries the columns in and the outcome out.
_SIFT = """
    #variable_conflict use_column
    DECLARE
        arrays json[] := ARRAY(SELECT json_array_elements(current_setting('anybolt.sift')::json));
        given record; detail text; refused json[] := ARRAY[]::json[]; tried integer := 0;
    BEGIN
        FOR given IN SELECT * FROM {source} LOOP
            BEGIN
                SET CONSTRAINTS ALL DEFERRED; {insert}; SET CONSTRAINTS ALL IMMEDIATE;
            EXCEPTION
                WHEN integrity_constraint_violation OR raise_exception THEN
                    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
                    refused := array_append(refused, json_build_array(tried, SQLERRM, detail));
                WHEN OTHERS THEN EXIT;
            END;
            tried := tried + 1;
        END LOOP;
        PERFORM set_config('anybolt.sift', json_build_array(tried, refused)::text, true);
    END
"""


class Plan:
    """Raises SetupError if the fields do not fit the table."""

    def __init__(self, table: Table, fields: Sequence[str], key: Sequence[str]) -> None:
        self._columns = columns = _match(table, fields)
        self._converters = [Converter(it.type) for it in columns.values()]
        key_names = [columns[it].name for it in key]
        if key and frozenset(key_names) not in table.unique:
            index = f"CREATE UNIQUE INDEX ON {table.name} ({_list(key_names)})"
            raise SetupError(
                f"`key` needs a unique index on just those columns, which is neither partial nor"
                f" deferrable. Run: {index}"
            )
        # Unless the index says that nulls are equal, each row with one would be added anew.
        self._never_null = () if not key or table.unique[frozenset(key_names)] else key
        names = f"({_list([it.name for it in columns.values()])})"
        # `insert` takes `as_json`, and `copy`, if the rows can go that way, takes `as_lines`.
        target = f"{table.name} AS target {names}"
        self.insert, sift = _statements(target, list(columns.values()), key_names)
        # Tried alone, each row that comes before the one it refers to would be refused.
        self.sift = None if table.refers_to_itself else sift
        needs_insert = (
            key or not table.takes_copy or any(it.type.needs_cast for it in columns.values())
        )
        self.copy = None if needs_insert else f"COPY {table.name} {names} FROM STDIN"

    def convert(self, values: Sequence[list[Any]]) -> tuple[list[Texts], dict[int, ValueError]]:
        """A column of text for each field, and the reason for each row that cannot be written."""
        columns, mistakes = [], dict[int, ValueError]()
        for (field, column), converter, its in zip(self._columns.items(), self._converters, values):
            texts, errors = converter.sift(its)
            for row, error in errors.items():
                what = (
                    f"the {column.type.shown} column `{column.name}` cannot take {its[row]!r:.80}"
                )
                mistakes.setdefault(row, ValueError(f"{what}: {error}"))
            if field in self._never_null and None in texts:
                null = ValueError(f"the field `{field}` is null, and so cannot be a row's key")
                mistakes = {row: null for row, it in enumerate(texts) if it is None} | mistakes
            columns.append(texts)
        return columns, mistakes


def as_json(columns: Sequence[Texts]) -> list[str]:
    return [json.encode(it).decode() for it in columns]


def as_lines(columns: Sequence[Texts]) -> bytes:
    """In the text format of COPY."""
    return ("\n".join(map("\t".join, zip(*map(_escaped, columns)))) + "\n").encode()


def _escaped(texts: list[Any]) -> list[str]:
    try:
        joined = "\0".join(texts)  # No text has a NUL.
    except TypeError:
        given = iter(_escaped([it for it in texts if it is not None]))
        return ["\\N" if it is None else next(given) for it in texts]
    escaped = joined
    for character, escape in _COPY_ESCAPES.items():
        escaped = escaped.replace(character, escape)
    return texts if len(escaped) == len(joined) else escaped.split("\0")


def _match(table: Table, fields: Sequence[str]) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    leave_out = "To leave a field out, list the others in the option `fields`."
    for field in fields:
        if (name := meant_by(field, table.columns)) is None:
            fix = suggest(field, [it for it in table.columns if it not in fields] or table.columns)
            raise SetupError(
                f"{table.name} has no column for the field `{field}`. {fix} {leave_out}"
            )
        column = table.columns[name]
        if column.is_generated:
            raise SetupError(f"the database generates the column `{name}` itself. {leave_out}")
        if twins := [other for other, its in columns.items() if its is column]:
            both = f"the fields `{twins[0]}` and `{field}` both match the column `{name}`"
            raise SetupError(f"{both}. {leave_out}")
        columns[field] = column
    written = {it.name for it in columns.values()}
    if lacking := [
        name for name, it in table.columns.items() if it.is_required and name not in written
    ]:
        raise SetupError(
            f"{table.name} needs a value for {listing(lacking)}, but the fields to write are"
            f" {listing(fields)}. Add a field, or give the column a default."
        )
    return columns


def _list(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names))


def _statements(target: str, columns: Sequence[Column], key: Sequence[str]) -> tuple[str, str]:
    """To insert all rows, and to sift them. Neither needs the right to make a table."""
    places = range(1, len(columns) + 1)
    aliases = ", ".join(f"c{at}" for at in places)

    def source(arrays: Iterable[str]) -> str:
        elements = ", ".join(f"json_array_elements_text({it})" for it in arrays)
        return f"ROWS FROM ({elements}) WITH ORDINALITY AS given ({aliases}, place)"

    casts = {it.name: f"given.c{at}::{it.type.cast}" for at, it in zip(places, columns)}
    values = ", ".join(f"{cast} AS v{at}" for at, cast in zip(places, casts.values()))
    rows, conflict = f"{values} FROM {source(f'${at}::json' for at in places)}", ""
    if key:
        # One statement may not change a row twice, so only the last row of each key goes in. Tasks
        # that take their locks in the same order seldom deadlock.
        by = ", ".join(casts[it] for it in key)
        rows = f"DISTINCT ON ({by}) {rows} ORDER BY {by}, place DESC"
        others = [quoted(it) for it in casts if it not in key]
        changes = ", ".join(f"{it} = excluded.{it}" for it in others)
        conflict = (
            f"ON CONFLICT ({_list(key)}) DO {f'UPDATE SET {changes}' if others else 'NOTHING'}"
        )
    block = _SIFT.format(
        source=source(f"arrays[{at}]" for at in places),
        insert=f"INSERT INTO {target} SELECT {values} {conflict}",
    )
    return f"INSERT INTO {target} SELECT {rows} {conflict}", f"DO {literal(block)}"
