"""Recognises a failed connection or a network time-out, without importing any library."""

import errno

_UNREACHABLE = {errno.EHOSTUNREACH, errno.EHOSTDOWN, errno.ENETUNREACH, errno.ENETDOWN}
# A class, or any base of it, by its package and its name.
_CLASSES = {
    "builtins": {"ConnectionError", "TimeoutError"},
    "socket": {"gaierror"},
    "ssl": {"SSLEOFError"},
    "http": {"IncompleteRead"},
    "requests": {"ConnectionError", "Timeout"},
    "urllib3": {"TimeoutError", "ProtocolError"},
    "httpx": {"NetworkError", "TimeoutException", "RemoteProtocolError"},
    "aiohttp": {"ClientConnectionError"},
    "redis": {"ConnectionError", "TimeoutError"},
}
# PostgreSQL's codes for a lost connection, too many of them, and a server that stops or starts.
_SQL_STATES = ("08", "53300", "57P01", "57P02", "57P03")


def looks_like_outage(error: BaseException) -> bool:
    """Whether this error is one, or was raised because of one."""
    pending, seen = [error], set()
    while pending:
        if id(error := pending.pop()) not in seen:
            seen.add(id(error))
            if _is_outage(error):
                return True
            pending += _behind(error)
    return False


def _behind(error: BaseException) -> list[BaseException]:
    found = [error.__cause__ if error.__suppress_context__ else error.__context__]
    found.append(vars(error).get("reason"))  # as urllib's URLError and urllib3's MaxRetryError have
    if isinstance(error, BaseExceptionGroup):
        found += error.exceptions
    return [one for one in found if isinstance(one, BaseException)]


def _is_outage(error: BaseException) -> bool:
    if isinstance(error, OSError) and type(error.errno) is int and error.errno in _UNREACHABLE:
        return True
    for cls in type(error).__mro__:
        package = cls.__module__.partition(".")[0]
        if cls.__name__ in _CLASSES.get(package, ()):
            return True
        if cls.__name__ == "OperationalError" and package in ("psycopg", "psycopg2"):
            # An error with no code never reached the server.
            code = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
            return not code or code.startswith(_SQL_STATES)
    return False
