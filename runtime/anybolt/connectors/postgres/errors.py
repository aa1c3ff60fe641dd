"""Whose fault an error is: a row's, the set-up's, or the server's for the time being. No I/O."""

import re

import psycopg

# The classes of SQLSTATE that no row's values cause. A trigger may raise any code of its own.
_NOT_A_ROWS_FAULT = {
    *("08", "0A", "25", "26", "28", "3D", "3F", "40", "42"),
    *("53", "55", "57", "58", "72", "F0", "HV", "XX"),
}
# libpq gives no SQLSTATE for a failed connection. In another language these count as an outage.
_WRONG_LOGIN = re.compile(
    r"authentication failed|no password supplied|does not exist|pg_hba\.conf|permission denied"
    r"|not permitted to log in|invalid .*(value|port number)|does not support SSL"
    r"|certificate verify failed|does not match host name"
)
_COLUMN = re.compile(r'^COPY .*, line \d+, column (.*?): "')


class SetupError(Exception):
    """The options do not fit the database. The message says what to change."""


class NumberError(Exception):
    """The database and the state directory disagree on what has been written."""


class Violation(Exception):
    """A constraint or a trigger refused a row that the server was trying alone."""

    def __init__(self, message: str, detail: str) -> None:
        super().__init__(_joined(message, detail))


def is_violation(error: Exception) -> bool:
    """Whether the server, trying that row alone, would report it as a Violation."""
    return isinstance(error, psycopg.IntegrityError | psycopg.errors.RaiseException)


def is_refusal(error: psycopg.Error) -> bool:
    """Whether other rows might have been taken."""
    if isinstance(error, psycopg.errors.InsufficientPrivilege):
        return error.diag.source_function == "ExecWithCheckOptions"  # a row security policy
    if isinstance(error, psycopg.errors.SyntaxError):
        return not error.diag.internal_query  # in a value, as for tsquery, and not in a trigger
    if isinstance(error, psycopg.errors.InternalError_):
        return True  # the code of an error that was given none, as by hstore for a bad value
    if isinstance(error, psycopg.errors.SequenceGeneratorLimitExceeded):
        return False
    return error.sqlstate is not None and error.sqlstate[:2] not in _NOT_A_ROWS_FAULT


def is_conflict(error: Exception) -> bool:
    """Whether the transaction gave way to another, and may simply be tried again."""
    return isinstance(error, psycopg.errors.DeadlockDetected | psycopg.errors.SerializationFailure)


def is_wrong_login(error: psycopg.Error) -> bool:
    return bool(_WRONG_LOGIN.search(str(error)))


def text_of(error: Exception) -> str:
    """The reason on one line, in the database's words if it has any."""
    if not isinstance(error, psycopg.Error) or not error.diag.message_primary:
        return " ".join(str(error).split())
    column = _COLUMN.match(error.diag.context or "")
    text = _joined(error.diag.message_primary, error.diag.message_detail)
    return " ".join((f"column `{column[1]}`: {text}" if column else text).split())


def _joined(message: str, detail: str | None) -> str:
    return f"{message}. {detail}" if detail else message
