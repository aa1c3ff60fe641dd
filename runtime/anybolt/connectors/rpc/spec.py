"""The options of `rpc_calls` and `rpc_results`, and the mistakes that can be made in them."""

import re
from typing import Annotated

from msgspec import Meta, Struct

from anybolt.connectors.listening import LOOPBACK, Host, Port, check_access
from anybolt.topology.connector import Connector, Mistakes, Surroundings
from anybolt.topology.model import Component, config_key

CALL_FIELDS = ("request", "args")
ANSWERS = "__answers"  # the worker carries this stream back to the rpc_calls spout

_FUNCTION = re.compile(r"(?!__)\w[\w.-]{0,99}")


class CallsOptions(Struct, frozen=True, forbid_unknown_fields=True):
    functions: Annotated[list[str], Meta(min_length=1)]
    port: Port | None = None  # with none, there is no HTTP
    host: Host = LOOPBACK
    token: str | None = None
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 600
    max_request_bytes: Annotated[int, Meta(ge=1, le=32 << 20)] = 1 << 20


class ResultsOptions(Struct, frozen=True, forbid_unknown_fields=True):
    field: str | None = None  # the answer; by default the second of two


def _check_common(name: str, component: Component) -> Mistakes:
    if component.streams:
        yield "fields", f"{name} declares its own streams; remove `fields` and `streams`"
    if component.dialect not in (None, "batch"):
        yield "dialect", f"{name} speaks the batch dialect; remove `dialect`"


def _check_calls(options: CallsOptions, around: Surroundings) -> Mistakes:
    component = around.component
    yield from _check_common("rpc_calls", component)
    for function in options.functions:
        if not _FUNCTION.fullmatch(function):
            yield "functions", f"{function!r} cannot name a function; use letters, digits and _ . -"
    if component.tasks > 1:
        key = "parallelism" if component.parallelism > 1 else "tasks"
        yield key, "one task takes all calls; give the parallelism to the bolts"
    if config_key("max_retries") in component.config:
        yield "config", "a failed call is its caller's to retry; remove `topology.max.retries`"
    yield from check_access(options.host, options.token)
    if options.port is None and (options.token or options.host != LOOPBACK):
        yield "token" if options.token else "host", "is for HTTP; add a `port`, such as 3774"


def _check_results(options: ResultsOptions, around: Surroundings) -> Mistakes:
    yield from _check_common("rpc_results", around.component)
    spouts = [it for it, _ in around.upstream if it.role == "spout"]
    if spouts and not any(spout.use == "rpc_calls" for spout in spouts):
        yield "use", "has no calls to answer; its tuples must come from an `rpc_calls` spout"
    for (source, _), fields in around.input_fields.items():
        has = f"{source} has the fields [{', '.join(fields)}]"
        if options.field is None and len(fields) != 2:
            yield "inputs", f"{has}; emit [request, answer], or name the answer's `field`"
        elif options.field is not None and options.field not in fields[1:]:
            yield "field", f"{has}; the first is the request, and the answer one of the others"


RPC_CALLS = Connector(
    modules={"spout": "anybolt.connectors.rpc.spout"},
    options=CallsOptions,
    streams=lambda options, around: dict.fromkeys(options.functions, CALL_FIELDS),
    check=_check_calls,
    stateless=lambda options: True,
    max_retries=None,
    secret_options="token",
    pinned=True,
)
RPC_RESULTS = Connector(
    modules={"bolt": "anybolt.connectors.rpc.bolt"},
    options=ResultsOptions,
    streams=lambda options, around: {ANSWERS: ("request", "answer")},
    check=_check_results,
    stateless=lambda options: True,
    is_sink=True,
    answers_to="rpc_calls",
    pinned=True,
)
