"""Testing components in any language, and whole topologies, from Python."""

from anybolt.testing._harnesses import BoltHarness, SpoutHarness, TopologyHarness
from anybolt.testing._rig import ComponentError
from anybolt.testing._step import Row, Step

__all__ = ["BoltHarness", "ComponentError", "Row", "SpoutHarness", "Step", "TopologyHarness"]
