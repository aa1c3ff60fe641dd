"""An exact sink's number: a row of the table `anybolt_sinks`, beside the table that it writes."""

import psycopg
from psycopg.sql import Literal

from anybolt.connectors.postgres.errors import NumberError, SetupError, text_of
from anybolt.connectors.postgres.session import Session, quoted
from anybolt_client import SinkRecord

_COLUMNS = (
    "sink text PRIMARY KEY, number bigint NOT NULL,"
    " topology text, component text, written_at timestamptz"
)
_LOCK = """
    INSERT INTO {table} VALUES ($1, 0, $2, $3, now()) ON CONFLICT (sink)
    DO UPDATE SET topology = $2, component = $3, written_at = now() RETURNING number
"""
_STORE = "UPDATE {table} SET number = $2 WHERE sink = $1"
# A row's xmax is the transaction that is changing it.
_HOLDERS = """
    SELECT pid FROM pg_stat_activity JOIN {table} AS numbers ON backend_xid = numbers.xmax
    WHERE sink = $1 AND usename = session_user
        AND application_name = current_setting('application_name')
"""
_CREATION_LOCK = int.from_bytes(b"anybolt")


class Number:
    def __init__(self, sink: SinkRecord, topology: str, component: str) -> None:
        self._sink, self._labels = sink, (topology, component)
        self._committed = 0  # the highest that this process has seen in a committed row
        self.table = ""

    def prepare(self, session: Session, schema: str) -> None:
        """Call this on each new connection."""
        self.table = quoted(schema, "anybolt_sinks")
        create = f"CREATE TABLE IF NOT EXISTS {self.table} ({_COLUMNS})"
        [(role,)] = session.ask("SELECT current_user")
        try:
            with session.transaction():
                if session.ask("SELECT 1 WHERE to_regclass($1) IS NULL", self.table):
                    # IF NOT EXISTS alone fails when two create it at once.
                    session.ask("SELECT pg_advisory_xact_lock($1)", _CREATION_LOCK)
                    session.ask(create)
                session.ask("EXPLAIN " + _LOCK.format(table=self.table), "", "", "")
                holders = session.ask(_HOLDERS.format(table=self.table), self._sink.id)
        except psycopg.errors.InsufficientPrivilege as error:
            raise SetupError(
                f"to write each row exactly once, it keeps a count in {self.table}, but:"
                f" {text_of(error)}. Set `exact: false`, or have an administrator run: {create};"
                f" GRANT SELECT, INSERT, UPDATE ON {self.table} TO {quoted(role)}"
            ) from None
        # The server may take hours to notice that an earlier connection of this task is dead.
        session.end_sessions([it for (it,) in holders])

    def lock(self, session: Session) -> int:
        """The stored number, which nobody else can change until the transaction ends.

        This writes, so that the commit also puts on disk an earlier one whose answer was lost.
        """
        [(number,)] = session.ask(_LOCK.format(table=self.table), self._sink.id, *self._labels)
        if number < self._committed:
            raise NumberError(
                f"PostgreSQL had committed this task's tuples up to {self._committed}, but"
                f" {self.table} is back at {number}, as after a restore or a failover. Run again to"
                " write those that the state directory still has, and to hear if any are lost"
            )
        if number < (written := self._sink.written):
            row = f"{Literal(self._sink.id).as_string()}, {written}"
            raise NumberError(
                f"this task has written its tuples up to {written}, but {self.table} is back at"
                f" {number}. So the others went elsewhere, or were lost in a restore or a failover."
                " To write all again, empty the table and run with --fresh. To go on without those"
                f" rows, run: INSERT INTO {self.table} VALUES ({row}) ON CONFLICT (sink)"
                " DO UPDATE SET number = excluded.number"
            )
        self._committed = number
        return int(number)

    def store(self, session: Session, number: int) -> None:
        session.ask(_STORE.format(table=self.table), self._sink.id, number)

    def committed(self, number: int) -> None:
        self._committed = number
