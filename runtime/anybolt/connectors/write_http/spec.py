"""The options of `write_http`, and the mistakes that can be made in them.

No message here shows the URL or a header's value, since either may be a secret.
"""

import os
import re
from typing import Annotated

from msgspec import Meta, Struct

from anybolt.topology.connector import Connector, Mistakes, Surroundings

KEY_HEADER = "Idempotency-Key"

_SECRET_OPTIONS = r"(?i)^url$|auth|cookie|credential|jwt|key|pass|secret|session|signature|token"
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_NO_SPACES = re.compile(r"[^\x00-\x20\x7f]+")
_RESERVED_HEADERS = {
    KEY_HEADER.lower(): "each request gets a key of its own",
    "content-length": "each request gets its own",
    "transfer-encoding": "each body is sent whole",
    "content-encoding": "bodies are not compressed",
}

Text = Annotated[str, Meta(min_length=1)]


class Options(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    url: Text
    token: Text | None = None
    headers: dict[str, str] = {}
    fields: Annotated[list[str], Meta(min_length=1)] | None = None
    batch: Annotated[int, Meta(ge=1, le=100_000)] = 1
    concurrency: Annotated[int, Meta(ge=1, le=1000)] = 1
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 30.0
    ca_file: Text | None = None
    refusals: list[Annotated[int, Meta(ge=400, le=599)]] = []  # these always blame the tuple


def _check_url(options: Options) -> Mistakes:
    from yarl import URL  # aiohttp's own parser, which most runs need not import

    try:
        url = URL(options.url)
        is_sound = (
            url.scheme in ("http", "https") and (url.raw_host or "").encode("idna") and url.port
        )
    except ValueError:
        is_sound = False
    if not is_sound or not _NO_SPACES.fullmatch(options.url):
        rule = "with no spaces, and with any sign in a password percent-encoded"
        yield "url", f"must be like https://HOST/PATH or http://HOST:PORT/PATH, {rule}"
        return
    if options.ca_file and url.scheme == "http":
        yield "ca_file", "is for a `url` that starts with https://"
    credentials = {
        "a user in `url`": url.user or url.password,
        "`token`": options.token,
        "an Authorization header": "authorization" in map(str.lower, options.headers),
    }
    if len(given := [name for name, is_given in credentials.items() if is_given]) > 1:
        yield "token" if options.token else "headers", f"keep just one of {' and '.join(given)}"


def _check_headers(options: Options) -> Mistakes:
    if options.token and not _NO_SPACES.fullmatch(options.token):
        yield "token", "has a space or a line break; give the token alone, without `Bearer`"
    for name, value in options.headers.items():
        if not _HEADER_NAME.fullmatch(name):
            yield "headers", "a name has a space, a colon or the like; write {X-Source: orders}"
        elif why := _RESERVED_HEADERS.get(name.lower()):
            yield "headers", f"remove {name}: {why}"
        elif _CONTROL.search(value):
            yield "headers", f"the value of {name} has a line break or another control character"


def _check(options: Options, around: Surroundings) -> Mistakes:
    yield from _check_url(options)
    yield from _check_headers(options)
    if options.ca_file and not os.path.isfile(os.path.join(around.directory, options.ca_file)):
        yield "ca_file", f"there is no file {options.ca_file} in {around.directory}"
    fields = options.fields or []
    if len(set(fields)) < len(fields):
        yield "fields", "names a field twice; keep one"
    for (source, _), available in around.input_fields.items():
        for field in (it for it in fields if it not in available):
            yield "fields", f"{source} has no field {field!r}; choose from {', '.join(available)}"


def _input_files(options: Options, directory: str) -> list[str]:
    path = options.ca_file
    return [os.path.join(directory, path)] if path and not os.path.isabs(path) else []


WRITE_HTTP = Connector(
    modules={"bolt": "anybolt.connectors.write_http.bolt"},
    options=Options,
    check=_check,
    stateless=lambda options: True,
    is_sink=True,
    secret_options=_SECRET_OPTIONS,
    pinned=True,  # its journal is in the state directory
    input_files=_input_files,
)
