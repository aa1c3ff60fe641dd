"""Files in the state directory that exact built-in sinks write themselves, one for each task."""

from collections.abc import Iterable
from pathlib import Path

FOLDER = "journals"  # each name in it starts with the id of a sink's task
FOLDER_KEY = "anybolt.journals"  # where a sink finds the folder's path in the handshake's `conf`


def discard_stale(state_directory: Path, component_ids: Iterable[str]) -> None:
    """A component gets a new id when its state is replaced, and never reads its old files."""
    live = tuple(component_ids)
    for path in (state_directory / FOLDER).glob("*"):
        if not path.name.startswith(live):
            path.unlink()
