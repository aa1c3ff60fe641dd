"""What it costs a run to replace workers, and how that is said."""

from dataclasses import dataclass

from anybolt.core.lifecycle import Stage
from anybolt.topology.model import Topology
from anybolt.topology.traits import Traits


@dataclass(frozen=True)
class Loss:
    """With `state:`, all workers are replaced. Otherwise only the lost one is."""

    topology: Topology
    what: str  # has happened, as a sentence
    restarting: list[str]  # the component of each executor that goes and may have had input

    @property
    def rolls_back(self) -> bool:
        return self.topology.state is not None

    def failure(self, stage: Stage) -> str | None:
        """Why the run cannot go on, if it cannot."""
        for name in self.restarting:
            if why := Traits(self.topology, self.topology.components[name]).irreplaceable():
                if self.rolls_back:
                    return f"{self.what}, so the spout {name!r} would restart, and {why}"
                return f"{self.what}, with the spout {name!r} in it, and {why}"
        return f"{self.what} during the cleanup" if stage is Stage.CLEANING else None

    def log_lines(self, forgetful_bolts: list[str]) -> list[str]:
        remedy = "all workers from the last checkpoint" if self.rolls_back else "it"
        how = "restarts too" if self.rolls_back else "was in it"
        cost = "has lost what it held in memory; the run will end with status 3"
        return [
            f"{self.what}; restarting {remedy}",
            *(f"bolt {name!r} {how}, and {cost}" for name in forgetful_bolts),
        ]
