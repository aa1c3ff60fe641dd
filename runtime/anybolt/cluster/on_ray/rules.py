"""What may run on a cluster, and where. Any node but the head may be lost, with its disk."""

import os

from anybolt.cluster.errors import RefusedError
from anybolt.cluster.needs import options_of
from anybolt.topology.model import Topology

_ON_THE_HEAD = ("read_file", "write_file", "rpc_calls", "rpc_results")


def pinned(topology: Topology) -> list[str]:
    """Those with files to keep, or an address at which others have to find them."""
    return [it.name for it in topology.components.values() if it.attach or it.use in _ON_THE_HEAD]


def check(topology: Topology) -> None:
    copy = "Ray's copy of the topology's folder"
    for it in topology.components.values():
        if os.path.normpath(it.cwd).split(os.sep)[0] == os.pardir:
            raise RefusedError(
                f"{it.name!r} has its `cwd` outside the topology's folder, and only that folder "
                "travels. Move it inside, or give an absolute path that every node has"
            )
        if it.use == "write_file" and not _is_absolute(it.cwd, options_of(it).target):
            raise RefusedError(
                f"{it.name!r} would write into {copy}, which Ray deletes. "
                "Give it an absolute `path`, on the head node"
            )
        followed = (
            options_of(it).patterns if it.use == "read_file" and options_of(it).follow else ()
        )
        if not all(_is_absolute(it.cwd, pattern) for pattern in followed):
            raise RefusedError(
                f"{it.name!r} would follow a file in {copy}, and miss what is added to yours. "
                "Give it an absolute `path`, on the head node"
            )


def travelling_inputs(topology: Topology) -> list[str]:
    """The files that `read_file` will look for in the copy, relative to the folder."""
    return [
        os.path.join(it.cwd, path)
        for it in topology.components.values()
        if it.use == "read_file"
        for pattern in options_of(it).patterns
        if not _is_absolute(it.cwd, pattern)
        for path in options_of(it).matches(pattern, os.path.join(topology.directory, it.cwd))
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
        " read_file an absolute `path`, on the head node"
    )


def _is_absolute(cwd: str, path: str) -> bool:
    return os.path.isabs(os.path.join(cwd, path))
