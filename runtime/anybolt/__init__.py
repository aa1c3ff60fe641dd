"""Apache Storm's model with no JVM.

The public names load on first use, since every built-in component imports this package too.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anybolt.cluster.control.control import Control as Control
    from anybolt.cluster.control.result import Result as Result
    from anybolt.cluster.discovery import connect as connect
    from anybolt.cluster.discovery import list_topologies as list_topologies
    from anybolt.cluster.errors import ControlError as ControlError
    from anybolt.cluster.local import LocalCluster as LocalCluster
    from anybolt.cluster.local import RunningTopology as RunningTopology
    from anybolt.cluster.submission import submit as submit
    from anybolt.connectors.handshake import options_in as options_in
    from anybolt.topology.builder import TopologyBuilder as TopologyBuilder
    from anybolt.topology.connector import Connector as Connector
    from anybolt.topology.connector import Surroundings as Surroundings
    from anybolt.topology.loader import load_topology as load_topology
    from anybolt.topology.model import Topology as Topology
    from anybolt.topology.problems import TopologyError as TopologyError
    from anybolt.worker.errors import StartError as StartError

_MODULES = {
    "Connector": "topology.connector",
    "Control": "cluster.control.control",
    "ControlError": "cluster.errors",
    "LocalCluster": "cluster.local",
    "Result": "cluster.control.result",
    "RunningTopology": "cluster.local",
    "StartError": "worker.errors",
    "Surroundings": "topology.connector",
    "Topology": "topology.model",
    "TopologyBuilder": "topology.builder",
    "TopologyError": "topology.problems",
    "connect": "cluster.discovery",
    "list_topologies": "cluster.discovery",
    "load_topology": "topology.loader",
    "options_in": "connectors.handshake",
    "submit": "cluster.submission",
}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'anybolt' has no attribute {name!r}")
    return getattr(import_module(f"anybolt.{_MODULES[name]}"), name)
