"""A reload: try the new components, and then let them go on from where the old ones stop."""

from anybolt.cluster.supervisor.jobs import Seconds, Verb
from anybolt.topology.model import Topology


class Reload(Verb):
    topology: Topology | None = None
    file: str | None = None
    drop_state: bool = False
    wait: Seconds | None = None
