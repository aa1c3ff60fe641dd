"""What may run on a cluster, and where. Any node but the head may be lost, with its disk."""

import os

from anybolt.cluster.errors import RefusedError
from anybolt.topology.flux_advice import followable
from anybolt.topology.model import Topology
from anybolt.topology.registry import connector_of


def pinned(topology: Topology) -> list[str]:
    """Those with files to keep, or an address at which others have to find them."""
    components = topology.components.values()
    return [
        it.name for it in components if it.attach or ((spec := connector_of(it)) and spec.pinned)
    ]


def check(topology: Topology) -> None:
    for it in topology.components.values():
        if os.path.normpath(it.cwd).split(os.sep)[0] == os.pardir:
            message = (
                f"{it.name!r} has its `cwd` outside the topology's folder, and only that folder "
                "travels. Move it inside, or give an absolute path that every node has"
            )
            raise RefusedError(followable(message, topology.flux_file))
        spec = connector_of(it)
        for path, harm in spec.absolute_paths(spec.parse(it)).items() if spec else ():
            if not os.path.isabs(os.path.join(it.cwd, path)):
                harm = harm.format(copy="Ray's copy of the topology's folder")
                raise RefusedError(
                    f"{it.name!r} {harm}. Give it an absolute `path`, on the head node"
                )


def travelling_inputs(topology: Topology) -> list[str]:
    """The files that built-ins will look for in the copy, relative to the folder."""
    return [
        os.path.join(it.cwd, path)
        for it in topology.components.values()
        if (spec := connector_of(it)) and not os.path.isabs(it.cwd)
        for path in spec.input_files(spec.parse(it), os.path.join(topology.directory, it.cwd))
    ]


def left_behind(inputs: list[str], copy: str) -> str | None:
    """Ray leaves files out without a word, and a glob would then just match fewer."""
    missing = [path for path in inputs if not os.path.isfile(os.path.join(copy, path))]
    if not missing:
        return None
    more = f" and {len(missing) - 1:,} more" if missing[1:] else ""
    return (
        f"Ray's copy of the topology's folder lacks the input {os.path.normpath(missing[0])}{more}."
        " It has nothing from outside the folder, nor what .gitignore or .rayignore names. Give"
        " the spout an absolute `path`, on the head node"
    )
