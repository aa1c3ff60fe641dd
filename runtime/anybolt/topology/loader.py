"""Loads a topology file."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from anybolt.topology.document import is_flux, read_document
from anybolt.topology.flux_advice import followable
from anybolt.topology.model import Topology
from anybolt.topology.problems import TopologyError
from anybolt.topology.validation import validate
from anybolt.topology.variables import Variables


def load_topology(path: str | os.PathLike[str]) -> Topology:
    """Read anybolt's YAML or Storm's Flux. Raises TopologyError with all that is wrong."""
    return load_with(Path(path), os.environ)


def load_with(path: Path, environ: Mapping[str, str]) -> Topology:
    return replace(_read(path, environ), file=str(path.absolute()))


def _read(path: Path, environ: Mapping[str, str]) -> Topology:
    written, report = read_document(path)
    directory = path.parent.resolve()
    if is_flux(written):
        from anybolt.topology.flux import translate_flux  # other files load sooner without it

        written, report = translate_flux(written, report, directory, environ)
        try:
            topology = validate(written, report, directory, Variables({}, report), path.stem)
        except TopologyError as error:
            advised = [
                it._replace(message=followable(it.message, str(path))) for it in error.problems
            ]
            raise TopologyError(advised) from None
        return replace(topology, flux_file=str(path))
    variables = Variables(environ, report)
    return validate(variables.substitute(written), report, directory, variables, path.stem)
