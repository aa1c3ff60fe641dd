"""A reload: the run goes on with new code, and with the topology as it is now written."""

import time
from pathlib import Path

from msgspec.structs import replace

from anybolt.cluster.errors import ControlError, RefusedError
from anybolt.cluster.supervisor.handover import Handover
from anybolt.cluster.supervisor.jobs import Job, JobContext, Seconds, Verb
from anybolt.cluster.supervisor.letters import waiting
from anybolt.cluster.supervisor.trial import has_new_code
from anybolt.state.dead_letters import dead_letter_path
from anybolt.topology.connector import RELOADED_KEY
from anybolt.topology.model import Topology
from anybolt.topology.problems import TopologyError
from anybolt.topology.resizing import with_sizes_of
from anybolt.topology.sources import discard_stale_bytecode, stamps_of
from anybolt.topology.traits import Traits, outside_the_promise


class Reload(Verb):
    topology: Topology | None = None
    file: str | None = None
    drop_state: bool = False
    trial: bool = True
    wait: Seconds | None = None

    def _steps(self, run: JobContext) -> Job:
        pool, began, read_at = run.pool, run.poller.now, time.time()
        if not pool.hosting.sees_new_code:
            raise RefusedError(
                "a topology on Ray runs from a copy of its folder, so it cannot be reloaded. "
                "Kill it and submit it again: with `state:` it goes on exactly where it was"
            )
        with run.changing("reloading"):
            try:
                written = yield from self._load(run)
                topology = with_sizes_of(pool.topology, pool.written, written)
                topology = replace(topology, config=topology.config | {RELOADED_KEY: True})
                said = _remarks(pool.topology)
                is_new = yield from has_new_code(run)
                handover = Handover(run, topology, self.drop_state, self.wait, is_new, self.trial)
                yield from handover.carry_out()
            except ControlError as error:
                run.log.write("error", f"the reload failed: {error}", kind="reload_failed")
                raise
        pool.note_written(written, read_at)
        for text in _remarks(topology):
            if text not in said:
                run.log.write("warning", text)
        seconds = round(run.poller.now - began, 3)
        run.log.write("info", f"reloaded in {seconds:.1f} s", kind="reloaded", seconds=seconds)

    def _load(self, run: JobContext) -> Job:
        """The file is read here, with the variables that the run was started with."""
        # Few runs are reloaded, and all start sooner without these.
        from anybolt.topology.loader import load_topology
        from anybolt.topology.syntax import check_syntax

        def load() -> Topology:
            file = self.file or old.file
            topology = self.topology or (load_topology(file) if file else old)
            if self.trial:
                check_syntax(topology)
            discard_stale_bytecode(stamps_of(topology))
            return topology

        old = run.pool.written
        try:
            topology = yield from run.aside(load)
        except TopologyError as error:
            raise RefusedError(f"nothing was changed:\n{error}") from None
        run.log.hide_too(topology.secrets)
        if why := _why_another_run(old, topology):
            raise RefusedError(f"nothing was changed: {why}. Stop the run, and start another")
        before, after = dead_letter_path(old), dead_letter_path(topology)
        if before != after and waiting(run):
            raise RefusedError(
                f"nothing was changed: dead letters wait in {before}, and the new topology would "
                f"look in {after}. Work them off, or move the file"
            )
        return topology


def _why_another_run(old: Topology, new: Topology) -> str | None:
    if new.name != old.name:
        return f"the topology is named {old.name!r}, and would become {new.name!r}"
    if _state_of(new) != _state_of(old):
        return f"its `state:` is {_state_of(old)}, and would become {_state_of(new)}"
    if _users_of_stdio(new) - _users_of_stdio(old):
        return "a component cannot take standard input or output while it runs"
    return None


def _state_of(topology: Topology) -> str:
    return str(Path(topology.directory, topology.state).resolve()) if topology.state else "none"


def _users_of_stdio(topology: Topology) -> set[str]:
    return {name for name, it in topology.components.items() if Traits(topology, it).uses_stdio}


def _remarks(topology: Topology) -> list[str]:
    return [*topology.warnings, *outside_the_promise(topology)]
