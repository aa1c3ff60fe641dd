"""Writes each group in one transaction, together with the sink's number."""

from collections.abc import Callable, Collection
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import psycopg

from anybolt.connectors.postgres.errors import SetupError, is_conflict, text_of
from anybolt.connectors.postgres.numbers import Number
from anybolt.connectors.postgres.plan import Plan
from anybolt.connectors.postgres.rows import Refusals, Rows
from anybolt.connectors.postgres.session import Session
from anybolt.connectors.postgres.spec import WriteOptions
from anybolt.connectors.postgres.table import check_durable, find_table, read_outline, read_table
from anybolt.connectors.sink import Group
from anybolt_client import Unavailable

Result = TypeVar("Result")
Fields = tuple[str, ...]

_TRIES = 5


class Part(NamedTuple):
    """Values stay as they came until the commit, since only then are the columns' types known."""

    fields: Fields
    columns: list[list[Any]]


class _Altered(Exception):
    """The table is no longer what the rows were converted for."""


class Writer:
    """One thread at a time uses it. Its methods raise Unavailable for an outage.

    They raise SetupError only until the table has once been found to fit. After that, a misfit may
    be one step of a migration, and so it is an outage.
    """

    def __init__(
        self,
        options: WriteOptions,
        inputs: Collection[Fields],
        number: Number | None,
        check_number: Callable[[int, str], None],
    ) -> None:
        self._options, self._inputs = options, inputs
        self._number, self._check_number = number, check_number
        self._session: Session | None = None
        self._has_fitted = False
        self._proven_types: dict[str, str] = {}  # those of the columns when a row last went in

    def check(self) -> None:
        self._persist(lambda session: None)

    def write(self, group: Group[Part]) -> Refusals:
        """Of numbered rows, it stores those before the first refused one, and skips past them."""
        return self._persist(lambda session: self._write(session, group))

    def cut_if_silent(self) -> None:
        """Any thread may call this."""
        if session := self._session:
            session.cut_if_silent()

    def close(self) -> None:
        if session := self._session:
            self._session = None
            session.close()

    def _persist(self, work: Callable[[Session], Result]) -> Result:
        """Each try after a failure has a new connection, which may reach a new primary."""
        for _ in range(_TRIES):
            old = self._session
            try:
                return work(old or self._open())
            except (psycopg.Error, SetupError, _Altered) as error:
                session, reason = self._session, text_of(error)
                was_cut = session and session.was_cut
                is_stale = old and old.is_broken and not was_cut
                self.close()
                if not self._has_fitted and isinstance(error, SetupError):
                    raise
                if was_cut:
                    reason = f"no answer in {self._options.timeout:g} s (the option `timeout`)"
                if not (is_stale or is_conflict(error) or isinstance(error, _Altered)):
                    break
        raise Unavailable(f"cannot write to PostgreSQL: {reason}")

    def _open(self) -> Session:
        options = self._options
        self._session = session = Session(options.url, options.timeout)
        try:
            with session.transaction():
                self._table = table = read_table(session, find_table(session, options.table_path))
                self._plans = {it: Plan(table, it, options.key_fields) for it in self._inputs}
                for fields, plan in self._plans.items():  # This checks the role's rights.
                    session.ask(f"EXPLAIN {plan.insert}", *["[]"] * len(fields))
                if self._number:
                    check_durable(session, table.name)
        except (psycopg.ProgrammingError, psycopg.NotSupportedError) as error:
            raise SetupError(f"cannot write to `{options.table}`: {text_of(error)}") from None
        if self._number:
            self._number.prepare(session, table.name.schema)
            with session.transaction():
                self._lock(session, self._number)
        self._has_fitted = True
        return session

    def _lock(self, session: Session, number: Number) -> int:
        stored = number.lock(session)
        self._check_number(stored, number.table)
        return stored

    def _write(self, session: Session, group: Group[Part]) -> Refusals:
        number, rows = self._number, Rows(session, in_order=self._number is not None)
        with session.transaction():
            if number:
                group.skip_to(self._lock(session, number))
            for fields, parts in groupby(group.items, attrgetter("fields")):
                columns = zip(*(it.columns for it in parts))
                rows.write(self._plans[fields], [list(chain.from_iterable(it)) for it in columns])
            # Asked last, since writing has locked the table against changes.
            if read_outline(session, self._table.name) != self._table.outline:
                raise _Altered("the table keeps changing")
            self._check_types(rows)
            rows.finish()
            kept = min(rows.refused, default=rows.count)
            if number:
                last = group.number_of(kept - 1) if kept else group.after
                number.store(session, last)
        if not number:
            return rows.refused
        number.committed(last)
        if rows.refused:
            group.skip_to(last)
        return {row - kept: error for row, error in rows.refused.items()}

    def _check_types(self, rows: Rows) -> None:
        """If a column is given a type that no row fits, the rows are not at fault."""
        types = {name: it.type.shown for name, it in self._table.columns.items()}
        errors = list(rows.refused.values())
        if len(errors) < rows.count:
            self._proven_types = types
        elif errors and all(isinstance(it, ValueError | psycopg.DataError) for it in errors):
            for name, old in self._proven_types.items():
                if types.get(name, old) != old:
                    raise SetupError(
                        f"the column `{name}` has changed from {old} to {types[name]}, and now:"
                        f" {text_of(errors[0])}. Change it back, or restart the run to make dead"
                        " letters of such rows"
                    )
