"""The options of `write_postgres`, and the mistakes that can be made in them.

No message here shows any part of `url`, since it may hold a password.
"""

import re
from importlib.util import find_spec
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from anybolt.connectors.keyed import regrouping
from anybolt.topology.connector import Connector, Mistakes, Surroundings
from anybolt.topology.problems import suggest

URL_FORMS = (
    "write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with %40 for an @, %2F for a / and %25"
    " for a % in a name or password, or else host=HOST dbname=DATABASE user=USER password='TEXT'"
)

# With a stray @ or /, libpq would take part of the password for the host, and show it in errors.
_URL = r"postgres(ql)?://(?![^@/]*\?\w+=[^@/]*@)([^@/]*@)?[^@/?]*(/[^@?]*)?(\?.*)?"
_SETTINGS = r"(\s*\w+\s*=.*)?"
_NAME = r'"(?:[^"\0]|"")+"|[^."\0][^.\0]*'

Name = Annotated[str, Meta(min_length=1)]
Names = Annotated[list[Name], Meta(min_length=1)]


class Identifier(NamedTuple):
    text: str
    is_quoted: bool  # so its letter case counts


class WriteOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    url: str = ""  # libpq takes what this leaves out from PGHOST and the like
    table: Name
    key: Name | Names | None = None
    fields: Names | None = None
    exact: bool = True  # only with `state:`
    timeout: Annotated[float, Meta(ge=0.1, le=86_400)] = 60.0

    @property
    def key_fields(self) -> list[str]:
        return [self.key] if isinstance(self.key, str) else self.key or []

    @property
    def table_path(self) -> list[Identifier]:
        """The schema, if there is one, and the table. Empty if `table` is neither."""
        found = re.fullmatch(rf"(?:({_NAME})\.)?({_NAME})", self.table)
        return [
            Identifier(it[1:-1].replace('""', '"'), True) if it[0] == '"' else Identifier(it, False)
            for it in (found.groups() if found else ())
            if it
        ]


def _check_fields(options: WriteOptions, around: Surroundings) -> Mistakes:
    for option, names in (("fields", options.fields or []), ("key", options.key_fields)):
        for name in names:
            if names.count(name) > 1:
                yield option, f"has `{name}` twice."
            for (source, _), available in around.input_fields.items():
                if name not in available:
                    yield option, f"`{source}` has no field `{name}`. {suggest(name, available)}"
    for name in options.key_fields:
        if options.fields and name not in options.fields:
            yield "fields", f"must include `{name}`, which is in `key`."
    for (source, _), available in around.input_fields.items():
        if not available:
            yield "inputs", f"`{source}` has no fields, so there is nothing to write."


def _check(options: WriteOptions, around: Surroundings) -> Mistakes:
    if find_spec("psycopg") is None:
        how = "install it with: pip install 'anybolt[postgres]'"
        yield "use", f"this needs the `postgres` extra; {how}"
    if not re.fullmatch(f"{_URL}|{_SETTINGS}", options.url, re.DOTALL):
        yield "url", f"is malformed: {URL_FORMS}"
    if not options.table_path:
        yield "table", 'write TABLE or SCHEMA.TABLE, with "double quotes" around a name with a dot.'
    yield from _check_fields(options, around)
    if options.key and (fix := regrouping(around.component, options.key_fields)):
        tasks = around.component.tasks
        yield "inputs", f"with {tasks} tasks, an older row could replace a newer one. {fix}"


WRITE_POSTGRES = Connector(
    modules={"bolt": "anybolt.connectors.postgres.bolt"},
    options=WriteOptions,
    check=_check,
    stateless=lambda options: True,
    uses_numpy=True,
    is_sink=True,
    inexact=lambda options: None if options.exact else "it has `exact: false`",
    secret_options=r"^url$",
)
