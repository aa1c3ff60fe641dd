"""Write spouts and bolts in Python."""

from anybolt_client._mutables import canonical_key
from anybolt_client._transport import claim_stdio_if_hosted
from anybolt_client.batching import BatchingBolt, TicklessBatchingBolt
from anybolt_client.bolt import Bolt
from anybolt_client.cell import Cell
from anybolt_client.component import Component, StateDirectory
from anybolt_client.durable import DurableBolt
from anybolt_client.errors import EmitError, NeverRetry, OutOfOrder, StateError, Unavailable
from anybolt_client.grid import Grid
from anybolt_client.origins import Origins
from anybolt_client.sink import ExactSink, SinkRecord
from anybolt_client.spout import ReliableSpout, Spout
from anybolt_client.state import State
from anybolt_client.timed import TimedBolt, late_reason
from anybolt_client.times import as_time
from anybolt_client.tuples import Batch, Tuple
from anybolt_client.values import ExtType, register_type
from anybolt_client.windows import Window, WindowBolt

__all__ = [
    "Batch",
    "BatchingBolt",
    "Bolt",
    "Cell",
    "Component",
    "DurableBolt",
    "EmitError",
    "ExactSink",
    "ExtType",
    "Grid",
    "NeverRetry",
    "Origins",
    "OutOfOrder",
    "ReliableSpout",
    "SinkRecord",
    "Spout",
    "State",
    "StateDirectory",
    "StateError",
    "TicklessBatchingBolt",
    "TimedBolt",
    "Tuple",
    "Unavailable",
    "Window",
    "WindowBolt",
    "as_time",
    "canonical_key",
    "late_reason",
    "register_type",
]

claim_stdio_if_hosted()
