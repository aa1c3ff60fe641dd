"""Write spouts and bolts in Python.

The public names load on first use, so that a component starts without the kinds that it is not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from anybolt_bridge.memory import tune_for_imports
from anybolt_client._transport import claim_stdio_if_hosted

if TYPE_CHECKING:
    from anybolt_client._mutables import canonical_key as canonical_key
    from anybolt_client.batching import BatchingBolt as BatchingBolt
    from anybolt_client.batching import TicklessBatchingBolt as TicklessBatchingBolt
    from anybolt_client.bolt import Bolt as Bolt
    from anybolt_client.cell import Cell as Cell
    from anybolt_client.component import Component as Component
    from anybolt_client.component import StateDirectory as StateDirectory
    from anybolt_client.durable import DurableBolt as DurableBolt
    from anybolt_client.errors import EmitError as EmitError
    from anybolt_client.errors import NeverRetry as NeverRetry
    from anybolt_client.errors import OutOfOrder as OutOfOrder
    from anybolt_client.errors import StateError as StateError
    from anybolt_client.errors import Unavailable as Unavailable
    from anybolt_client.grid import Grid as Grid
    from anybolt_client.origins import Origins as Origins
    from anybolt_client.sink import ExactSink as ExactSink
    from anybolt_client.sink import SinkRecord as SinkRecord
    from anybolt_client.spout import ReliableSpout as ReliableSpout
    from anybolt_client.spout import Spout as Spout
    from anybolt_client.state import State as State
    from anybolt_client.timed import TimedBolt as TimedBolt
    from anybolt_client.timed import late_reason as late_reason
    from anybolt_client.times import as_time as as_time
    from anybolt_client.tuples import Batch as Batch
    from anybolt_client.tuples import Tuple as Tuple
    from anybolt_client.values import ExtType as ExtType
    from anybolt_client.values import register_type as register_type
    from anybolt_client.windows import Window as Window
    from anybolt_client.windows import WindowBolt as WindowBolt
else:  # hidden from type checkers, which would let any misspelt name pass
    _MODULES = {
        "Batch": "tuples",
        "BatchingBolt": "batching",
        "Bolt": "bolt",
        "Cell": "cell",
        "Component": "component",
        "DurableBolt": "durable",
        "EmitError": "errors",
        "ExactSink": "sink",
        "ExtType": "values",
        "Grid": "grid",
        "NeverRetry": "errors",
        "Origins": "origins",
        "OutOfOrder": "errors",
        "ReliableSpout": "spout",
        "SinkRecord": "sink",
        "Spout": "spout",
        "State": "state",
        "StateDirectory": "component",
        "StateError": "errors",
        "TicklessBatchingBolt": "batching",
        "TimedBolt": "timed",
        "Tuple": "tuples",
        "Unavailable": "errors",
        "Window": "windows",
        "WindowBolt": "windows",
        "as_time": "times",
        "canonical_key": "_mutables",
        "late_reason": "timed",
        "register_type": "values",
    }

    __all__ = list(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'anybolt_client' has no attribute {name!r}")
        globals()[name] = found = getattr(import_module(f"anybolt_client.{_MODULES[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES})


tune_for_imports()
claim_stdio_if_hosted()
