"""What the runtime knows of `log`."""

from msgspec import Struct

from anybolt.topology.connector import Connector


class LogOptions(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


LOG = Connector(
    modules={"bolt": "anybolt.connectors.log.bolt"},
    options=LogOptions,
    stateless=lambda options: True,
    inexact=lambda options: "after a crash, it may log a tuple again",
    is_sink=True,
)
