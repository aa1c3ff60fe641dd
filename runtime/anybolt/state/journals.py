"""Files in the state directory that exact built-in sinks write themselves, one for each task."""

import re
from collections.abc import Iterable
from pathlib import Path

FOLDER = "sink-journals"
FOLDER_KEY = "anybolt.journals"  # where a sink finds the folder's path in the handshake's `conf`

_NAME = re.compile(r"([0-9a-f]{24})-\d+\.sqlite(-wal|-shm)?")  # by the id of a sink's task


def discard_stale(state_directory: Path, component_ids: Iterable[str]) -> None:
    """A component gets a new id when its state is replaced, and never reads its old files."""
    live = set(component_ids)
    for path in (state_directory / FOLDER).glob("*"):
        if (name := _NAME.fullmatch(path.name)) and name[1] not in live:
            path.unlink()
