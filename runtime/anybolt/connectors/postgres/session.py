"""One connection to the server, which is never waited on for ever."""

import math
import os
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from anybolt.connectors.postgres.errors import SetupError, is_wrong_login, text_of
from anybolt.connectors.postgres.spec import URL_FORMS

_CONNECT_SECS = 10
_GRACE_SECS = 1.0  # A server that is alive has this long to report a time-out itself.
# Each setting lasts for one transaction, so a pooler may share the connection. An ack must not come
# before the rows are on disk. A stricter level of isolation would only add failures.
_BEGIN = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT set_config(name, wanted, true) FROM (VALUES
        ('synchronous_commit', 'off', 'on'),
        ('lock_timeout', '0', '{half}'),
        ('statement_timeout', '0', '{whole}'),
        ('idle_in_transaction_session_timeout', '0', '{whole}')
    ) AS settings (name, unsafe, wanted) WHERE current_setting(name) = unsafe
"""


def quoted(*names: str) -> str:
    return psycopg.sql.Identifier(*names).as_string()


def literal(text: str) -> str:
    return psycopg.sql.Literal(text).as_string()


def _settings(url: str, timeout: float) -> dict[str, Any]:
    try:
        given = conninfo_to_dict(url)
    except (psycopg.Error, ValueError):  # Its message would quote the password.
        raise SetupError(f"`url` is malformed, or has an unknown setting: {URL_FORMS}") from None
    if str(given.get("port", "")).strip("0123456789,"):  # It may be a password that lacks its @.
        raise SetupError(f"the port in `url` is not a number: {URL_FORMS}")
    patience = os.environ.get("PGCONNECT_TIMEOUT") or min(math.ceil(timeout), _CONNECT_SECS)
    defaults = {"connect_timeout": patience, "fallback_application_name": "anybolt"}
    return defaults | given | {"client_encoding": "UTF8"}


class Session:
    """One thread uses it, and another calls `cut_if_silent`. Values go in as $1, $2 and so on."""

    def __init__(self, url: str, timeout: float) -> None:
        try:
            self._connection = psycopg.connect(
                autocommit=True,
                prepare_threshold=None,  # which not every pooler can follow
                cursor_factory=psycopg.RawCursor,  # to which a % in a name means nothing
                **_settings(url, timeout),
            )
        except psycopg.Error as error:
            if is_wrong_login(error) or isinstance(error, psycopg.ProgrammingError):
                raise SetupError(f"cannot log in to PostgreSQL: {text_of(error)}") from None
            raise
        self._cursor = self._connection.cursor()
        self._socket = socket.socket(fileno=os.dup(self._connection.fileno()))
        self._timeout, self._deadline = timeout, math.inf
        self._begin = _BEGIN.format(half=int(timeout * 500), whole=int(timeout * 1000))
        self.was_cut = False

    @property
    def is_broken(self) -> bool:
        return self._connection.broken

    def ask(self, statement: str, *values: object) -> list[Any]:
        with self._timed():
            self._cursor.execute(statement, values or None)
        return self._cursor.fetchall() if self._cursor.description else []

    def copy(self, statement: str, data: bytes) -> None:
        with self._timed(), self._cursor.copy(statement) as copy:
            copy.write(data)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """After an error, close the session. That rolls back."""
        self.ask(self._begin)
        yield
        self.ask("COMMIT")

    def end_sessions(self, process_ids: Sequence[int]) -> None:
        with suppress(psycopg.errors.InsufficientPrivilege):
            for each in process_ids:
                self.ask("SELECT pg_terminate_backend($1)", each)

    def cut_if_silent(self) -> None:
        """This makes the call that waits raise."""
        if time.monotonic() > self._deadline:
            self.was_cut = True
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._connection.close()
        self._socket.close()

    @contextmanager
    def _timed(self) -> Iterator[None]:
        self._deadline = time.monotonic() + self._timeout + _GRACE_SECS
        try:
            yield
        finally:
            self._deadline = math.inf
