"""The options of `read_http`, and the mistakes that can be made in them."""

from typing import Annotated

from msgspec import Meta, Struct

from anybolt.connectors.json_fields import check_fields
from anybolt.connectors.listening import LOOPBACK, Host, Port, check_access
from anybolt.topology.connector import Connector, Mistakes, Streams, Surroundings

LARGEST_REQUEST_BYTES = 16 << 20


class ReadHttpOptions(Struct, frozen=True, forbid_unknown_fields=True):
    port: Port
    host: Host = LOOPBACK
    token: str | None = None
    into: Annotated[str, Meta(min_length=1)] | None = None  # the field for each whole event
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 60  # for a request's head, and for its body
    max_request_bytes: Annotated[int, Meta(ge=1, le=LARGEST_REQUEST_BYTES)] = 4 << 20
    max_connections: Annotated[int, Meta(ge=1, le=100_000)] = 2000
    keep_keys_secs: Annotated[float, Meta(gt=0, le=1e9)] = 86_400
    max_keys: Annotated[int, Meta(ge=1)] = 10_000_000


def _streams(options: ReadHttpOptions, around: Surroundings) -> Streams:
    whole = (options.into,) if options.into else ()
    return {"default": around.component.streams.get("default") or whole}


def _check(options: ReadHttpOptions, around: Surroundings) -> Mistakes:
    component = around.component
    yield from check_access(options.host, options.token)
    if component.streams.keys() - {"default"}:
        yield "fields", "read_http emits only on the default stream; name its columns with `fields`"
    else:
        for message in check_fields(
            component.streams.get("default", ()), options.into, "read_http"
        ):
            yield "fields", message
    if component.tasks > 1:
        key = "parallelism" if component.parallelism > 1 else "tasks"
        yield key, "one task has the port and the keys; give the parallelism to the bolts"


READ_HTTP = Connector(
    modules={"spout": "anybolt.connectors.read_http.spout"},
    options=ReadHttpOptions,
    streams=_streams,
    check=_check,
    stateless=lambda options: True,
    secret_options="token",
    pinned=True,
)
