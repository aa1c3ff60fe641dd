"""Loads a topology file."""

import os
from pathlib import Path

from anybolt.topology.document import read_document
from anybolt.topology.model import Topology
from anybolt.topology.validation import validate
from anybolt.topology.variables import Variables


def load_topology(path: str | os.PathLike[str]) -> Topology:
    """Read anybolt's YAML or Storm's Flux. Raises TopologyError with all that is wrong."""
    path = Path(path)
    written, report = read_document(path)
    variables = Variables(os.environ, report)
    written = variables.substitute(written)
    return validate(written, report, path.parent.resolve(), variables, path.stem)
