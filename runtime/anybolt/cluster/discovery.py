"""Finding running topologies, on this machine or on a Ray cluster."""

import math
from contextlib import suppress

from anybolt.cluster.control.control import Control, connect_here
from anybolt.cluster.control.home import known_names
from anybolt.cluster.control.overview import Overview
from anybolt.cluster.errors import NotRunningError, SuspendedError

_LISTING_SECS = 10.0


def connect(name: str, ray: str | None = None) -> Control:
    """Reach a topology of this user's on this machine, or one on the Ray cluster at `ray`."""
    if ray:
        from anybolt.cluster.on_ray import client

        return client.connect(name, ray)
    return connect_here(name, math.inf)


def list_topologies(ray: str | None = None) -> list[Overview]:
    """Those that are suspended cannot answer, and are left out."""
    if ray:
        from anybolt.cluster.on_ray import client

        names = client.names(ray)
    else:
        names = known_names()
    found = []
    for name in names:
        with (
            suppress(NotRunningError, SuspendedError),
            connect(name, ray) if ray else connect_here(name, _LISTING_SECS) as control,
        ):
            found.append(control.overview())
    return found
